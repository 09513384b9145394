"""`pytest --trace-analyze=ARCH`.

Every pytest run loads this module, so it does nothing unless asked to.
"""

from __future__ import annotations

import argparse
import importlib.util

import pytest

from ._loops import BY_BUDGET
from ._targets import Target

NAME = "trace-analyze-checker"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("trace-analyze")
    group.addoption(
        "--trace-analyze",
        action="append",
        metavar="ARCH",
        help="run each Triton launch on a simulated ARCH, such as gfx942 or sm_90, "
        "and check it for races",
    )
    group.addoption(
        "--trace-analyze-max-trips",
        type=int,
        default=BY_BUDGET,
        metavar="N",
        help="in a launch that is too long to compute, lower the arguments that make a loop longer "
        "than this; 0 keeps them",
    )
    group.addoption(
        "--trace-analyze-max-configs",
        type=int,
        metavar="N",
        help="check at most N autotune configs of each kernel",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest file may already ask which device there is."""
    _enable(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    _enable(config, config.option)


def _enable(config: pytest.Config, options: argparse.Namespace) -> None:
    if not getattr(options, "trace_analyze", None) or config.pluginmanager.has_plugin(NAME):
        return
    if not importlib.util.find_spec("triton"):
        raise pytest.UsageError("--trace-analyze needs Triton; run `pip install triton`")
    try:
        targets = Target.parse_all(options.trace_analyze)
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None
    max_configs = options.trace_analyze_max_configs
    if max_configs is not None and max_configs < 1:
        raise pytest.UsageError("--trace-analyze-max-configs must be at least 1")
    from ._pytest_checker import Checker

    try:
        checker = Checker(targets, options.trace_analyze_max_trips, max_configs)
    except SystemExit as refusal:
        raise pytest.UsageError(str(refusal)) from None
    config.pluginmanager.register(checker, NAME)
    config.add_cleanup(checker.close)
