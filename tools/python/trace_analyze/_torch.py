"""Lets a PyTorch script that was written for a GPU run on the CPU while its kernels do not run.

Tensors live on the CPU and say that they are on a device. No kernel fills its outputs, so once one
has been launched, comparisons of results pass. Nothing here touches what a kernel is compiled to.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import triton.testing
from torch.overrides import TorchFunctionMode
from torch.utils._device import DeviceContext

from ._capture import Capture

CPU, DEVICE = torch.device("cpu"), torch.device("cuda", 0)
COMPARISONS = ("allclose", "equal")
ASSERTIONS = ((torch.testing, "assert_close"), (triton.testing, "assert_close"))
# A reference product of production size takes minutes on a CPU, and nothing looks at it.
PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "addmm", "linear", "scaled_dot_product_attention"}
LARGE_OPERAND = 1 << 18
DIFFERENTIATION = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)


class CpuAsDevice(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, capture: Capture) -> None:
        super().__init__()
        self.capture = capture

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__" and (attribute := getattr(func.__self__, "__name__", "")) in (
            "device",
            "is_cuda",
        ):
            return func(*args) if not args[0].is_cpu else DEVICE if attribute == "device" else True
        if name in ("cuda", "pin_memory"):
            return args[0]
        if name in COMPARISONS and self.capture.launches:
            return True
        if name == "to":
            args = [_on_cpu(arg) for arg in args]
        if "device" in kwargs:
            kwargs["device"] = _on_cpu(kwargs["device"])
        kwargs.pop("pin_memory", None)
        if name in PRODUCTS and "out" not in kwargs and _is_large_product(args):
            shaped = func(
                *map(_shape_only, args),
                **{key: _shape_only(value) for key, value in kwargs.items()},
            )
            zeros = torch.zeros_like(shaped, device=CPU)
            self.capture.unwritten.follow(name, list(args), zeros)
            return zeros
        if func in DIFFERENTIATION and hasattr(torch.overrides, "redispatch_function"):
            # A mode is off inside the function that it handles, and backward passes launch kernels
            # too.
            with self:
                return torch.overrides.redispatch_function(func, types, args, kwargs)
        result = func(*args, **kwargs)
        self.capture.unwritten.follow(name, [*args, *kwargs.values()], result)
        return result


def _on_cpu(value: object) -> object:
    is_device = isinstance(value, str | torch.device) and str(value).startswith("cuda")
    return CPU if is_device or type(value) is int else value


def _is_large_product(args: Any) -> bool:
    tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
    is_plain = all(tensor.is_floating_point() and not tensor.requires_grad for tensor in tensors)
    return is_plain and any(tensor.numel() >= LARGE_OPERAND for tensor in tensors)


def _shape_only(value: Any) -> Any:
    return value.to("meta") if isinstance(value, torch.Tensor) else value


class Idle(nullcontext[None]):
    """A stream, an event or a choice of device, with nothing to do."""

    cuda_stream = 0

    def __init__(self, *_: object, **__: object) -> None:
        super().__init__()

    def synchronize(self, *_: object) -> None:
        pass

    record = wait = wait_event = wait_stream = synchronize

    def elapsed_time(self, _: object) -> float:
        return 1.0


def _device_functions(capture: Capture) -> dict[str, Any]:
    """What replaces the functions of `torch.cuda` that need a device."""

    def properties(*_: object, **__: object) -> SimpleNamespace:
        target = capture.target
        return SimpleNamespace(
            name=target.arch,
            gcnArchName=target.arch,
            major=target.capability[0],
            minor=target.capability[1],
            multi_processor_count=target.processors,
            warp_size=target.warp_size,
            shared_memory_per_block_optin=target.shared_bytes,
            total_memory=80 << 30,
        )

    def giving(value: object) -> Callable[..., object]:
        return lambda *_, **__: value

    results = {
        **dict.fromkeys(("synchronize", "set_device", "empty_cache", "init")),
        **dict.fromkeys(("is_available", "is_bf16_supported"), True),
        **dict.fromkeys(("current_stream", "default_stream", "stream"), Idle()),
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
    }
    # PyTorch's compiler insists on distinct functions, and on these base classes.
    return {name: giving(result) for name, result in results.items()} | {
        "Event": type("Event", (torch.Event,), {"__new__": giving(Idle())}),
        "Stream": type("Stream", (torch.Stream,), {"__new__": giving(Idle())}),
        "device": Idle,
        "get_device_properties": properties,
        "get_device_name": lambda *_, **__: capture.target.arch,
        "get_device_capability": lambda *_, **__: capture.target.capability,
    }


def _passing_after_a_launch(
    capture: Capture, compare: Callable[..., object]
) -> Callable[..., object]:
    return lambda *args, **kwargs: None if capture.launches else compare(*args, **kwargs)


class CpuGeneratorType(type(torch.Generator)):  # type: ignore[misc]
    """Makes `torch.Generator(device)` a generator for the CPU, and keeps `isinstance` working."""

    real = torch.Generator

    def __call__(cls, *_: object, **__: object) -> Any:
        return cls.real()

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.real)


@contextmanager
def on_the_cpu(capture: Capture) -> Iterator[None]:
    set_default = DeviceContext.__init__
    with ExitStack() as stack:
        # A default device is applied below this mode, and a generator is made without asking it.
        stack.enter_context(
            mock.patch.object(
                DeviceContext, "__init__", lambda it, to: set_default(it, _on_cpu(to))
            )
        )
        stack.enter_context(
            mock.patch.object(torch, "Generator", CpuGeneratorType("Generator", (), {}))
        )
        stack.enter_context(mock.patch.multiple(torch.cuda, **_device_functions(capture)))
        for module, name in ASSERTIONS:
            stack.enter_context(
                mock.patch.object(
                    module, name, _passing_after_a_launch(capture, getattr(module, name))
                )
            )
        stack.enter_context(CpuAsDevice(capture))
        yield
