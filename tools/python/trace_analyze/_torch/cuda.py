"""What stands in for the parts of `torch.cuda` and `torch.accelerator` that need a GPU."""

from __future__ import annotations

import os
import struct
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import torch

from .._runtime import CIRCUMSTANCES, Runtime
from .._targets import Target
from . import graphs
from .graphs import DEVICE

# Tests ask for it to skip what does not fit, and here tensors lie in the host's.
MEMORY_BYTES = min(80 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
REAL_GENERATOR = torch.Generator


def properties(target: Target) -> SimpleNamespace:
    """Where targets differ in a figure that chooses no code, it is an H100's."""
    reserved_bytes = 1024 if not target.is_amd and target.capability >= (8, 0) else 0
    return SimpleNamespace(
        name=target.product,
        gcnArchName=target.arch if target.is_amd else target.product,
        major=target.capability[0],
        minor=target.capability[1],
        multi_processor_count=target.processors,
        warp_size=target.warp_size,
        shared_memory_per_block=target.shared_bytes if target.is_amd else 48 << 10,
        shared_memory_per_block_optin=target.shared_bytes,
        shared_memory_per_multiprocessor=target.shared_bytes + reserved_bytes,
        max_threads_per_block=1024,
        max_threads_per_multi_processor=target.threads_per_processor,
        regs_per_multiprocessor=65536,
        total_memory=MEMORY_BYTES,
        L2_cache_size=50 << 20,
        clock_rate=1_980_000,
        memory_clock_rate=2_619_000,
        memory_bus_width=5120,
        is_integrated=0,
        is_multi_gpu_board=0,
        pci_bus_id=0,
        pci_device_id=0,
        pci_domain_id=0,
        uuid=uuid.UUID(int=0),
    )


class DeviceGenerator(REAL_GENERATOR):  # type: ignore[misc, valid-type]
    """A generator for the CPU with the state of a GPU's: a seed and an offset.

    Kernels draw their numbers from those two.
    """

    device = DEVICE
    _offset = 0

    def manual_seed(self, seed: int) -> Any:
        self._offset = 0
        return super().manual_seed(seed)

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> None:
        self._offset = offset

    def get_state(self) -> Any:
        state = struct.pack("<QQ", self.initial_seed(), self._offset)
        return torch.tensor(list(state), dtype=torch.uint8, device="cpu")

    def set_state(self, state: Any) -> None:
        seed, offset = struct.unpack("<QQ", bytes(state.view(torch.uint8).tolist()))
        super().manual_seed(seed)
        self._offset = offset


class GeneratorType(type(REAL_GENERATOR)):  # type: ignore[misc]
    """Makes `torch.Generator("cuda")` work, and keeps `isinstance` working."""

    def __call__(cls, device: object = "cpu") -> Any:
        return REAL_GENERATOR() if str(device) == "cpu" else DeviceGenerator()

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, REAL_GENERATOR)


def _giving(value: object) -> Callable[..., Any]:
    # PyTorch's compiler insists on a function of its own for each name.
    return lambda *_, **__: value


def _twin(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: function(*args, **kwargs)


def _all_giving(value: object, names: str) -> dict[str, Any]:
    return {name: _giving(value) for name in names.split()}


def _memory_functions() -> dict[str, Any]:
    """Tensors take none of the device's memory."""
    return {
        **_all_giving(0, "memory_allocated max_memory_allocated"),
        **_all_giving(0, "memory_reserved max_memory_reserved"),
        **_all_giving(None, "empty_cache reset_peak_memory_stats reset_accumulated_memory_stats"),
        "memory_stats": lambda *_, **__: defaultdict(int),
    }


def stand_ins(runtime: Runtime) -> list[tuple[object, dict[str, Any]]]:
    """For each module, the names to replace."""
    generator = DeviceGenerator()

    def seed(number: int) -> None:
        generator.manual_seed(int(number))
        # It fills the tensors of the device too.
        torch.default_generator.manual_seed(int(number))

    of_both: dict[str, Callable[..., Any]] = {
        "is_available": _giving(True),
        "device_count": _giving(1),
        "synchronize": _giving(None),
        "current_stream": _twin(graphs.current_stream),
        "set_stream": _twin(graphs.set_stream),
    }
    of_cuda = {
        **of_both,
        **_memory_functions(),
        **_all_giving(None, "init set_device ipc_collect _sleep set_sync_debug_mode"),
        **_all_giving(None, "reset_max_memory_allocated set_per_process_memory_fraction"),
        **_all_giving(0, "current_device _exchange_device _maybe_exchange_device"),
        "_initialized": True,
        "_get_device_properties": lambda _: properties(runtime.target),
        "get_arch_list": lambda: [runtime.target.arch],
        "is_bf16_supported": _giving(True),
        "mem_get_info": _giving((MEMORY_BYTES, MEMORY_BYTES)),
        "default_generators": (generator,),
        "manual_seed": _twin(seed),
        "manual_seed_all": _twin(seed),
        "Event": graphs.Event,
        "Stream": graphs.Stream,
        "ExternalStream": lambda handle, *_, **__: graphs.Stream(handle=handle),
        "stream": lambda stream: nullcontext() if stream is None else stream,
        "default_stream": lambda device=None: graphs.Stream(handle=0),
        "is_current_stream_capturing": graphs.is_capturing,
        "CUDAGraph": graphs.Graph,
        "graph": graphs.Capture,
        "graph_pool_handle": _giving((0, 1)),
    }
    of_accelerator = {
        **{name: _twin(function) for name, function in of_both.items()},
        **_memory_functions(),
        # The compiler traces with tensors of the CPU, and must not look for their streams.
        "is_available": lambda: not torch.compiler.is_compiling(),
        "current_accelerator": _giving(torch.device("cuda")),
        "current_device_index": _giving(0),
        "set_device_index": _giving(None),
        "device_index": lambda _: nullcontext(),
        "get_memory_info": _giving((MEMORY_BYTES, MEMORY_BYTES)),
    }
    of_bindings = {
        **_all_giving(None, "_cuda_setDevice _cuda_synchronize"),
        "_cuda_getDevice": _giving(0),
        "_cuda_getCurrentRawStream": lambda _: CIRCUMSTANCES.get().stream,
    }
    of_guards = {
        "_empty_strided_cuda": lambda size, stride, dtype: torch.empty_strided(
            size, stride, dtype=dtype, device=DEVICE
        ),
        "_empty_strided_cpu_pinned": torch._C._dynamo.guards._empty_strided_cpu,
    }
    ranges = _all_giving(0, "rangePushA rangePop rangeStartA rangeEnd markA")
    return [
        (torch, {"Generator": GeneratorType("Generator", (), {})}),
        (torch.cuda, of_cuda),
        (torch.cuda.memory, _memory_functions()),
        (torch.cuda.random, {"current_device": _giving(0), "device_count": _giving(1)}),
        (torch.cuda.nvtx, {"_nvtx": SimpleNamespace(**ranges)}),
        (torch.accelerator, of_accelerator),
        (torch._C, of_bindings),
        (torch._C._dynamo.guards, of_guards),
    ]
