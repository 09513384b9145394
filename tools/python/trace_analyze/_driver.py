"""A Triton driver with no device.

It compiles for a chosen target, and captures in place of launching.
"""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import triton
import triton.testing
from triton.backends.compiler import GPUTarget
from triton.runtime.autotuner import Autotuner

from ._capture import Capture, label
from ._targets import Target

# Triton keeps compiled kernels by device number. Each target gets its own, above those of real
# devices.
FIRST_DEVICE = 64
DEVICE_NUMBERS: dict[Target, int] = {}
# The grid's three sizes are followed by a stream, a function, metadata and hooks.
IGNORED_ARGUMENTS = 6


class Driver:
    """The part of Triton's driver interface that launches use. It is also its own `utils`."""

    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        self.utils = self

    def get_current_target(self) -> Any:
        target = self.capture.target
        if target.is_amd:
            return GPUTarget("hip", target.arch, target.warp_size)
        return GPUTarget("cuda", int(target.arch.removeprefix("sm_")), target.warp_size)

    def get_current_device(self) -> int:
        return DEVICE_NUMBERS.setdefault(self.capture.target, FIRST_DEVICE + len(DEVICE_NUMBERS))

    def set_current_device(self, device: object) -> None:
        """There is one device."""

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return self.capture.target.capability

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cuda", 0)

    def get_device_interface(self) -> Any:
        return importlib.import_module("torch").cuda

    def get_benchmarker(self) -> Callable[..., object]:
        return call_once

    def get_empty_cache_for_benchmark(self) -> Any:
        return importlib.import_module("torch").empty(0, device="cuda")

    def clear_cache(self, cache: object) -> None:
        """Nothing is timed, so no cache needs to be cold."""

    def set_printf_fifo_size(self, size: int) -> None:
        """Nothing is printed."""

    def cuOccupancyMaxActiveClusters(self, function: object, shared: int, ctas: int) -> int:
        """With one block on each processor."""
        return self.capture.target.processors // ctas

    def get_device_properties(self, device: object = None) -> dict[str, Any]:
        target = self.capture.target
        return {
            "arch": target.arch,
            "max_shared_mem": target.shared_bytes,
            "multiprocessor_count": target.processors,
            "warpSize": target.warp_size,
            "max_num_regs": 65536,
            "max_threads_per_sm": 2048,
            # In kHz and bits, for scripts that compute a peak rate. They are an H100's.
            "sm_clock_rate": 1_980_000,
            "mem_clock_rate": 2_619_000,
            "mem_bus_width": 5120,
            "cooperativeLaunch": True,
        }

    def load_binary(self, *_: object) -> tuple[None, None, int, int, int]:
        """No module, so that Triton never asks a later driver to unload one.

        Then registers, spills and threads.
        """
        return None, None, 32, 0, 1024

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        if metadata.shared > self.capture.target.shared_bytes:
            print(
                f"{metadata.name} [{label(source, metadata)}] needs more shared memory than "
                f"{self.capture.target.arch} has, so it never launches and is not checked",
                file=sys.stderr,
            )
        return _launch_into_active_driver(source, metadata)


def _launch_into_active_driver(source: Any, metadata: Any) -> Callable[..., None]:
    """Triton keeps a launcher for longer than one capture lasts."""

    def launch(x: int, y: int, z: int, *rest: object) -> None:
        triton.runtime.driver.active.capture.record(
            source, metadata, (int(x), int(y), int(z)), rest[IGNORED_ARGUMENTS:]
        )

    return launch


def call_once(
    function: Callable[[], object],
    *_: object,
    quantiles: Sequence[float] | None = None,
    **__: object,
) -> object:
    """Stands in for a benchmark. Every time is 1 ms."""
    function()
    return [1.0] * len(quantiles) if quantiles and len(quantiles) > 1 else 1.0


def _trying_every_config(run: Callable[..., object]) -> Callable[..., object]:
    """A remembered winner would hide the other configs, and a made-up one must not
    be remembered.
    """

    def run_all(tuner: Any, *args: object, **kwargs: object) -> object:
        with mock.patch.dict(vars(tuner), cache={}, cache_results=False, do_bench=call_once):
            result = run(tuner, *args, **kwargs)
            best = tuner.best_config
        tuner.best_config = best
        return result

    return run_all


@contextmanager
def capturing(target: Target, folder: Path, max_trips: int) -> Iterator[Capture]:
    """Captures every Triton launch in the block, and puts everything back afterwards."""
    if not hasattr(triton.runtime.driver, "_active"):
        raise SystemExit(f"Triton {triton.__version__} is too old; 3.5 to 3.9 work")
    if triton.knobs.runtime.interpret:
        raise SystemExit("TRITON_INTERPRET is set, so Triton would compile no kernel; unset it")
    capture = Capture(target, folder, max_trips)
    with ExitStack() as stack:
        # The check reads the assembly that Triton keeps beside a binary.
        stack.enter_context(triton.knobs.compilation.scope())
        triton.knobs.compilation.store_binary_only = False
        stack.enter_context(mock.patch.object(triton.runtime.driver, "_active", Driver(capture)))
        stack.enter_context(
            mock.patch.object(Autotuner, "run", _trying_every_config(Autotuner.run))
        )
        stack.enter_context(
            mock.patch.multiple(triton.testing, do_bench=call_once, do_bench_cudagraph=call_once)
        )
        if importlib.util.find_spec("torch"):
            from ._torch import on_the_cpu

            stack.enter_context(on_the_cpu(capture))
        yield capture
