"""A Triton driver that compiles for the chosen target, and launches on the simulated device."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

from ._kernel import Kernel
from ._runtime import CIRCUMSTANCES, Runtime
from ._targets import Target

# Triton keeps compiled kernels by device number, so each target has one of its own.
DEVICE_NUMBERS: dict[Target, int] = {}
# In a process that may use real devices too, those numbers lie above theirs.
FIRST_SPARE_DEVICE = 64
KERNELS: dict[str, Kernel] = {}


class Driver:
    """The part of Triton's driver interface that launches use. It is also its own `utils`."""

    def __init__(self, runtime: Runtime, first_device: int) -> None:
        self.runtime = runtime
        self.utils = self
        self._first_device = first_device

    @classmethod
    def is_active(cls) -> bool:
        return True

    def get_current_target(self) -> Any:
        target = self.runtime.target
        if target.is_amd:
            return GPUTarget("hip", target.arch, target.warp_size)
        return GPUTarget("cuda", int(target.arch.removeprefix("sm_")), target.warp_size)

    def get_current_device(self) -> int:
        number = self._first_device + len(DEVICE_NUMBERS)
        return DEVICE_NUMBERS.setdefault(self.runtime.target, number)

    def set_current_device(self, device: object) -> None:
        """There is one device."""

    def get_current_stream(self, device: object = None) -> int:
        return CIRCUMSTANCES.get().stream

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return self.runtime.target.capability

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
        """The device keeps more than a GPU does."""

    def cuOccupancyMaxActiveClusters(self, function: object, shared: int, ctas: int) -> int:
        """With one block on each processor."""
        return self.runtime.target.processors // ctas

    def get_device_properties(self, device: object = None) -> dict[str, Any]:
        target = self.runtime.target
        return {
            "arch": target.arch,
            "max_shared_mem": target.shared_bytes,
            "multiprocessor_count": target.processors,
            "warpSize": target.warp_size,
            "max_num_regs": 65536,
            "max_threads_per_sm": target.threads_per_processor,
            # In kHz and bits, for scripts that compute a peak rate. They are an H100's.
            "sm_clock_rate": 1_980_000,
            "mem_clock_rate": 2_619_000,
            "mem_bus_width": 5120,
            "cooperativeLaunch": True,
        }

    def load_binary(self, *_: object) -> tuple[None, int, int, int, int]:
        """No module, so that Triton never asks a later driver to unload one.

        Then a function, registers, spills and threads.
        """
        return None, 0, 32, 0, 1024

    def launcher_cls(self, source: Any, metadata: Any) -> Launcher:
        if metadata.hash not in KERNELS:
            kernel = KERNELS[metadata.hash] = Kernel(source, metadata)
            if metadata.shared > self.runtime.target.shared_bytes:
                print(
                    f"{kernel.name} [{kernel.label}] needs more shared memory than "
                    f"{kernel.arch} has, so it never launches and is not checked",
                    file=sys.stderr,
                )
        return Launcher(KERNELS[metadata.hash])


# Inductor would replace a driver that is not of the backend's own class.
for _backend in triton.backends.backends.values():
    _backend.driver.register(Driver)


class Launcher:
    """Triton keeps it for longer than one driver lasts."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def __call__(self, x: int, y: int, z: int, *rest: Any) -> None:
        _stream, _function, _packed, description, on_entry, on_exit, *values = rest
        if on_entry:
            on_entry(description)
        triton.runtime.driver.active.runtime.launch(self._kernel, (int(x), int(y), int(z)), values)
        if on_exit:
            on_exit(description)


def call_once(
    fn: Callable[[], object],
    *_: object,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "",
    **__: object,
) -> object:
    """Stands in for a benchmark. Every time is 1 ms."""
    fn()
    if quantiles and len(quantiles) > 1:
        return [1.0] * len(quantiles)
    return [1.0] if return_mode == "all" else 1.0
