"""What Dynamo needs to trace a program for the simulated GPU.

It traces with fake tensors of the CPU, since autograd cannot run on those of a GPU that is not
there. The traced code is still told that they are on the GPU.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.device_interface import register_interface_for_device
from torch._dynamo.variables import ConstantVariable

from .graphs import DEVICE

FUNCTIONS = (
    "current_device set_device device_count stream current_stream set_stream synchronize "
    "get_device_properties memory_allocated is_bf16_supported"
)


def interface_like(real: type) -> type:
    """`real` holds the functions that `torch.cuda` had when Dynamo was imported."""
    functions = {name: getattr(torch.cuda, name) for name in FUNCTIONS.split()} | {
        "get_raw_stream": torch._C._cuda_getCurrentRawStream,
        "exchange_device": torch.cuda._exchange_device,
        "maybe_exchange_device": torch.cuda._maybe_exchange_device,
    }
    members: dict[str, Any] = {name: staticmethod(it) for name, it in functions.items()}
    return type(
        real.__name__, (real,), members | {"Event": torch.cuda.Event, "Stream": torch.cuda.Stream}
    )


def register_interface(interface: type) -> None:
    for name in ("cuda", str(DEVICE)):
        register_interface_for_device(name, interface)


def as_on_device(getter: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Wraps what gives a traced tensor's `device` or `is_cuda`."""

    def get(variable: Any, translator: Any) -> Any:
        # Inside a higher-order operator no mode would take the GPU back out of a call.
        has_mode = translator.symbolic_torch_function_state.in_torch_function_mode()
        if not has_mode or variable.device is None or variable.device.type != "cpu":
            return getter(variable, translator)
        return ConstantVariable.create(DEVICE if getter.__name__.endswith("device") else True)

    return get
