"""Checks Triton kernels for races and hangs, with no GPU.

Each launch is compiled for the chosen targets and saved with its real grid and arguments in place
of being run. The `trace-analyze` command then checks what was saved.

`TraceWriter` lets a model or a simulator write a trace of its own.

Importing this package imports neither Triton nor PyTorch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ._command import Report, check_folders, discard_if_clean, new_folder
from ._loops import BY_BUDGET
from ._targets import Target
from ._writer import Agent, Declared, TraceWriter

__all__ = ["Agent", "Declared", "Report", "TraceWriter", "check"]


def check(
    launch: Callable[..., object],
    /,
    *args: Any,
    arch: str | Sequence[str],
    options: Sequence[str] = (),
    max_trips: int = BY_BUDGET,
    **kwargs: Any,
) -> Report:
    """Calls `launch(*args, **kwargs)` once for each `arch`, and checks each kernel it launches.

    `launch` is `kernel[grid]`, or any function that launches kernels. `options` go to the command.
    A loop is cut to `max_trips` trips, unless that is 0. By default a budget decides.

        report = trace_analyze.check(matmul[grid], a, b, c, m, n, k, arch="gfx942")
        assert report, report.text
    """
    from ._driver import capturing

    targets = Target.parse_all([arch] if isinstance(arch, str) else arch)
    root = new_folder()
    with capturing(targets[0], root, max_trips) as capture:
        for target in targets:
            capture.aim(target, root / target.arch)
            launch(*args, **kwargs)
    report = check_folders([root / target.arch for target in targets], options)
    discard_if_clean(root, report)
    return report
