"""The function mode. It puts on the CPU what is asked for on the GPU, and says that it is there.

The storages of the host are marked, and all others count as the device's. So gradients, which
PyTorch makes where no mode sees it, and tensors from before the simulation can be launched on.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch._C._dynamo import eval_frame
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils import _device
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from .._runtime import Runtime
from .._unknown import storages
from . import autocast
from .graphs import DEVICE
from .operators import CPU, IS_FOR_HOST, Operators

ON_DEVICE = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
DIFFERENTIATION = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)
READS = ("tolist", "numpy", "__array__")
# What may hand back its operand's own memory.
CONVERSIONS = ("to", "type_as", "as_tensor", "asarray")


class Placement(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, call: Callable[..., Any]) -> None:
        super().__init__()
        self._call = call

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_compiling():
            return _traced(func, args, kwargs or {})
        return self._call(func, types, args, kwargs or {})


def _traced(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """What Dynamo sees of the mode. Its graphs are for the CPU until `inductor` moves them."""
    name = getattr(func, "__name__", "")
    if name in ("cuda", "pin_memory"):
        return args[0]
    if name in autocast.AFFECTED and torch.is_autocast_enabled("cuda"):
        args, kwargs = autocast.cast(name, args, kwargs)
    return _on_cpu(name, func, args, kwargs)


def _on_cpu(name: str, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if name == "to" and len(args) > 1 and _is_gpu(args[1]):
        args = (args[0], CPU, *args[2:])
    if "device" in kwargs and _is_gpu(kwargs["device"]):
        kwargs = {**kwargs, "device": CPU}
    if "pin_memory" in kwargs:
        kwargs = {**kwargs, "pin_memory": False}
    return func(*args, **kwargs)


def _is_gpu(device: object) -> bool:
    if isinstance(device, torch.device):
        return bool(device.type == "cuda")
    return type(device) is int or (isinstance(device, str) and device.startswith("cuda"))


class Modes:
    """Both modes, with the marks that they share."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.operators = Operators(runtime, self._is_of_host, self.entered)
        self._placement = Placement(self._call)
        self._of_host: weakref.WeakSet[Any] = weakref.WeakSet()
        for function in (
            Placement.__torch_function__,
            Operators.__torch_dispatch__,
            Runtime.launch,
        ):
            _hide_from_dynamo(function)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Turns on those that are off. Each is while it handles a call."""
        with ExitStack() as stack:
            if self._placement not in _get_current_function_mode_stack():
                stack.enter_context(self._placement)
            if self.operators not in _get_current_dispatch_mode_stack():
                stack.enter_context(self.operators)
            yield

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def with_modes(*args: Any, **kwargs: Any) -> Any:
            with self.entered():
                return function(*args, **kwargs)

        return with_modes

    def making_host_tensors(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def make(*args: Any, **kwargs: Any) -> Any:
            tensor = function(*args, **kwargs)
            if not torch.compiler.is_compiling():
                self._of_host.update(storages(tensor))
            return tensor

        return make

    def restoring(self, restore: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
        """Wraps what gives a storage its place in `torch.load`."""

        def place(storage: Any, location: str) -> Any:
            if location == "cpu":
                self._of_host.add(storage)
            return storage if _is_gpu(location) else restore(storage, location)

        return place

    def _is_of_host(self, operands: Any) -> bool:
        """Whether there are tensors among them, and all are the host's."""
        has_any = False
        for storage in storages(operands):
            if storage not in self._of_host:
                return False
            has_any = True
        return has_any

    def _is_on_device(self, tensor: Any) -> bool:
        return bool(tensor.is_cpu) and not self._is_of_host(tensor)

    def _call(self, func: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = getattr(func, "__name__", "")
        if name == "__get__":
            return self._get(func, args[0])
        if name == "untyped_storage" or func is torch.device:
            return func(*args, **kwargs)
        if _runs_user_code(func):
            with self._placement:
                return torch.overrides.redispatch_function(func, types, args, kwargs)
        # A subclass has its turn when `func` is called, and not at each look at its tensors.
        with torch._C.DisableTorchFunction():
            if special := getattr(self, f"_method_{name.strip('_')}", None):
                return special(func, *args, **kwargs)
            if name in READS and (cause := self.runtime.unknown.cause(args[0])):
                self.runtime.read(cause)
            is_for_host = self._is_for_host(name, func, args, kwargs)
        if not is_for_host and "device" not in kwargs and _takes_default_device(func):
            kwargs = {**kwargs, "device": CPU}
        if not is_for_host and name in autocast.AFFECTED and torch.is_autocast_enabled("cuda"):
            args, kwargs = autocast.cast(name, args, kwargs)
        token = IS_FOR_HOST.set(is_for_host)
        try:
            result = _on_cpu(name, func, args, kwargs)
        finally:
            IS_FOR_HOST.reset(token)
        with torch._C.DisableTorchFunction():
            if name in CONVERSIONS and args and self._needs_copy(args[0], result, is_for_host):
                result = result.clone()
            if is_for_host:
                self._of_host.update(storages(result))
        return result

    def _is_for_host(self, name: str, func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
        """Whether the results of a call belong there."""
        place = kwargs.get("device")
        if name in ("to", "type_as") and len(args) > 1 and not isinstance(args[1], torch.dtype):
            place = args[1] if args[1] is not None else place
        if isinstance(place, torch.Tensor):
            return self._is_of_host(place)
        if place is not None:
            return not _is_gpu(place)
        if _has_tensor(args) or _has_tensor(list(kwargs.values())):
            return self._is_of_host([args, kwargs])
        return not _takes_default_device(func)

    def _needs_copy(self, source: Any, result: Any, is_for_host: bool) -> bool:
        """Whether a conversion to the other side has left the data where it was."""
        if not isinstance(source, torch.Tensor):
            return not is_for_host and hasattr(source, "__array_interface__")
        is_shared = any(it is other for it in storages(source) for other in storages(result))
        return is_shared and source.is_cpu and self._is_of_host(source) != is_for_host

    def _get(self, getter: Any, tensor: Any) -> Any:
        attribute = getattr(getter.__self__, "__name__", "")
        if attribute in ON_DEVICE:
            with torch._C.DisableTorchFunction():
                if self._is_on_device(tensor):
                    return ON_DEVICE[attribute]
        value = getter(tensor)
        if attribute == "grad" and value is not None and self._is_of_host(tensor):
            self._of_host.update(storages(value))
        return value

    def _method_cuda(self, _: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        return tensor.clone() if self._is_of_host(tensor) else tensor

    def _method_cpu(self, cpu: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        result = tensor.clone() if self._is_on_device(tensor) else cpu(tensor, *args, **kwargs)
        self._of_host.update(storages(result))
        return result

    def _method_get_device(self, get_device: Any, tensor: Any) -> Any:
        return 0 if self._is_on_device(tensor) else get_device(tensor)

    def _method_pin_memory(self, _: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        return tensor

    def _method_is_pinned(self, _: Any, tensor: Any, *args: Any, **kwargs: Any) -> bool:
        """A kernel can reach any tensor of the host's."""
        return self._is_of_host(tensor)

    def _method_record_stream(self, _: Any, tensor: Any, stream: object) -> None:
        """No work is ever pending."""

    def _method_data_ptr(self, data_ptr: Any, tensor: Any) -> Any:
        address = data_ptr(tensor)
        for storage in storages(tensor) if address else []:
            self.runtime.memory.expose(storage)
        return address

    def _method_format(self, format: Any, *args: Any) -> Any:
        with mock.patch.object(self.operators, "is_printing", True):
            return format(*args)


def _has_tensor(values: Any) -> bool:
    return any(
        isinstance(it, torch.Tensor) or (type(it) in (list, tuple) and _has_tensor(it[:1]))
        for it in values
    )


def _takes_default_device(func: Any) -> bool:
    """Whether `torch.device("cuda")` or `set_default_device` puts its result on the GPU."""
    return _is_gpu(_device.CURRENT_DEVICE) and func in _device._device_constructors()


def _runs_user_code(func: Any) -> bool:
    """Whether the mode must stay on inside it. Only newer releases of PyTorch allow that."""
    return func in DIFFERENTIATION and hasattr(torch.overrides, "redispatch_function")


def _hide_from_dynamo(function: Any) -> None:
    """Between its graphs, Dynamo would compile each function that is called."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
