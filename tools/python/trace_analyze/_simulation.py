"""Puts the simulated GPU in place of a real one, and takes it away again."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING
from unittest import mock

import triton

from . import _libraries
from ._session import Session
from ._targets import Target

if TYPE_CHECKING:
    from ._runtime import Runtime

OLDEST_TRITON = (3, 5)
CUDA_VERSION, ROCM_VERSION = "13.0", "7.0.0"


@contextmanager
def simulating(
    target: Target,
    session: Session,
    max_trips: int,
    max_configs: int | None,
    owns_process: bool = False,
) -> Iterator[Runtime]:
    """Sends every Triton launch in the block to `session`.

    Unless it `owns_process`, code before or after the block may use a real GPU.
    """
    _require_usable_triton()
    # These use parts of Triton that an older one lacks.
    from . import _patches
    from ._driver import FIRST_SPARE_DEVICE, Driver
    from ._runtime import Limits, Runtime

    limits = Limits(max_trips, max_configs)
    with ExitStack() as stack:
        if isinstance(outer := triton.runtime.driver._active, Driver):
            runtime = outer.runtime
            stack.callback(aim, runtime, runtime.target)
            stack.enter_context(mock.patch.multiple(runtime, session=session, limits=limits))
        else:
            runtime = Runtime(target, session, limits)
            driver = Driver(runtime, 0 if owns_process else FIRST_SPARE_DEVICE)
            _patches.patch_triton(stack, driver)
            _patches.patch_libraries(stack, runtime)
            if importlib.util.find_spec("torch"):
                _patches.patch_torch(stack, runtime)
        aim(runtime, target)
        yield runtime


def aim(runtime: Runtime, target: Target) -> None:
    """Changes the target of the launches that follow."""
    runtime.target = target
    os.environ.update(_libraries.variables(target))
    if torch := sys.modules.get("torch"):
        torch.version.cuda = None if target.is_amd else CUDA_VERSION
        torch.version.hip = torch.version.rocm = ROCM_VERSION if target.is_amd else None
    if inductor := sys.modules.get(f"{__package__}._torch.inductor"):
        inductor.forget_other_targets(target)


def _require_usable_triton() -> None:
    version = tuple(map(int, re.findall(r"\d+", triton.__version__)[:2]))
    if version < OLDEST_TRITON:
        raise SystemExit(f"Triton {triton.__version__} is too old; 3.5 to 3.9 work")
    if triton.knobs.runtime.interpret:
        raise SystemExit("TRITON_INTERPRET is set, so Triton would compile no kernel; unset it")
