"""Checks Triton kernels for races and hangs, with no GPU.

Each launch is compiled for the chosen targets and handed to the `trace-analyze` command, which
computes it on the memory of its tensors and checks it.

`TraceWriter` lets a model or a simulator write a trace of its own.

Importing this package imports neither Triton nor PyTorch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ._command import Report
from ._loops import BY_BUDGET
from ._session import OwnSession
from ._targets import Target
from ._unknown import storages
from ._writer import Agent, Declared, TraceWriter

__all__ = ["Agent", "Declared", "Report", "TraceWriter", "check"]


def check(
    launch: Callable[..., object],
    /,
    *args: Any,
    arch: str | Sequence[str],
    options: Sequence[str] = (),
    max_trips: int = BY_BUDGET,
    max_configs: int | None = None,
    **kwargs: Any,
) -> Report:
    """Calls `launch(*args, **kwargs)` once for each `arch`, and checks each kernel it launches.

    `launch` is `kernel[grid]`, or any function that launches kernels. Their results are written to
    their tensors, and each target starts from the tensors among the arguments as they were given.
    `options` go to the command. Of each autotuned kernel `max_configs` configs are checked, or all.
    In a launch that is too long to compute, a loop is cut to `max_trips` trips, unless that is 0.
    By default a budget decides.

        report = trace_analyze.check(matmul[grid], a, b, c, m, n, k, arch="gfx942")
        assert report, report.text
    """
    from ._simulation import simulating

    targets = Target.parse_all([arch] if isinstance(arch, str) else arch)
    if max_configs is not None and max_configs < 1:
        raise ValueError("max_configs must be at least 1")
    given = [(it, it.clone()) for it in storages([args, kwargs])] if len(targets) > 1 else []
    session = OwnSession(getattr(launch, "__name__", "check"), options)
    # The command may refuse its options, and does so before anything is launched.
    session.connection()
    try:
        for index, target in enumerate(targets):
            for storage, contents in given if index else []:
                storage.copy_(contents)
            launches = session.launches
            with simulating(target, session, max_trips, max_configs):
                launch(*args, **kwargs)
            if session.launches == launches:
                session.ask(no_launch=target.arch)
    finally:
        report = session.close()
    assert report is not None
    return report
