"""The dispatch mode. It sees every operator, also those of a backward pass.

It calls the kernels that libraries have registered for CUDA, follows the values that were not
computed, and gives a graph the operators that it captures.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .._runtime import CIRCUMSTANCES, Runtime
from .._unknown import Cause, storages
from . import precision
from .graphs import DEVICE

aten = torch.ops.aten
CPU = torch.device("cpu")
COMPARISONS = {aten.allclose, aten.equal}
# What writes every element of its first tensor and reads none.
OVERWRITES = {aten.copy_, aten.fill_, aten.zero_, aten.normal_, aten.uniform_, aten.random_}
# The keys of a kernel in Python that serves CUDA tensors, the most specific first.
KERNEL_KEYS = ("CUDA", "CompositeExplicitAutograd")
# Whether the function in progress makes tensors of the host. Every operator is asked for the CPU.
IS_FOR_HOST = ContextVar("is_for_host", default=False)


class Operators(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(
        self,
        runtime: Runtime,
        is_of_host: Callable[[Any], bool],
        entered: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """`is_of_host` tells whether operands are all the host's, and `entered` turns modes on."""
        super().__init__()
        self._runtime, self._is_of_host, self._entered = runtime, is_of_host, entered
        self._kernels: dict[str, Callable[..., object]] = {}
        self.is_printing = False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise `torch.compile` would run its function as it is."""
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """That would import Dynamo. `placement` hides this class from it."""
        return False

    def recording_kernels(self, impl: Callable[..., None]) -> Callable[..., None]:
        """Wraps `Library.impl`. PyTorch cannot hand a registered kernel a number for a tensor."""

        @functools.wraps(impl)
        def record(library: Any, op_name: Any, fn: Any, *args: Any, **kwargs: Any) -> None:
            before = set(library._op_impls)
            impl(library, op_name, fn, *args, **kwargs)
            for key in library._op_impls - before:
                self._kernels.pop(key, None)
                self._kernels.update({} if kwargs.get("with_keyset") else {key: fn})

        return record

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(func, torch._ops.OpOverload):
            return func(*args, **kwargs)
        if any(it.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for it in types):
            # A subclass unwraps its tensors, and its operators come here.
            return NotImplemented
        with torch._C.DisableTorchFunction():
            kernel = self._registered_kernel(func, args, kwargs)
            if kernel is None:
                return self._capture_or_run(func, args, kwargs)
        if kwargs.get("device") == CPU and not IS_FOR_HOST.get():
            kwargs = kwargs | {"device": DEVICE}
        with self._entered():
            return kernel(*args, **kwargs)

    def _registered_kernel(self, func: Any, args: Any, kwargs: Any) -> Callable[..., object] | None:
        """The kernel in Python that a GPU would run. It may launch Triton kernels."""
        for key, name in _kernel_names(func):
            if name not in torch.library._impls:
                continue
            if key != "CUDA" or not (IS_FOR_HOST.get() or self._is_of_host(args)):
                # Dispatch has come past autograd and this mode.
                keys = torch._C.DispatchKeySet(
                    getattr(torch._C.DispatchKey, "CUDA" if key == "CUDA" else "CPU")
                )
                return self._kernels.get(name) or functools.partial(func.redispatch, keys)
        return None

    def _capture_or_run(self, func: Any, args: Any, kwargs: Any) -> Any:
        graph = CIRCUMSTANCES.get().graph
        is_view = func.is_view or torch.Tag.inplace_view in func.tags
        if graph is None or is_view or "empty" in func.__name__ or self._is_of_host(args):
            return self._run(func, args, kwargs)
        # A captured operator changes nothing yet, but its result must have a place.
        written = _written(func, args, kwargs)
        result = written[0] if len(written) == 1 else self._run(func, args, kwargs)

        def replay() -> None:
            fresh = func(*args, **kwargs)
            for place, value in zip(tree_leaves(result), tree_leaves(fresh), strict=False):
                if not written and isinstance(place, torch.Tensor):
                    place.copy_(value)

        graph.append(replay)
        return result if func._schema.returns else None

    def _run(self, func: Any, args: Any, kwargs: Any) -> Any:
        unknown = self._runtime.unknown
        if not unknown:
            return _compute(func, args, kwargs)
        written = _written(func, args, kwargs)
        overwrites = func.overloadpacket in OVERWRITES or "out" in kwargs
        name = func.overloadpacket.__name__
        ignores_first = (
            func.overloadpacket in OVERWRITES or name.startswith("new_") or name.endswith("_like")
        )
        read = [args[ignores_first:], [value for key, value in kwargs.items() if key != "out"]]
        cause = unknown.cause(read)
        if cause is None:
            result = _compute(func, args, kwargs)
            for tensor in filter(_fills_storage, written if overwrites else []):
                unknown.set(tensor.untyped_storage(), None)
            return result
        return self._run_on_unknown(func, args, kwargs, cause, written)

    def _run_on_unknown(
        self, func: Any, args: Any, kwargs: Any, cause: Cause, written: list[Any]
    ) -> Any:
        runtime = self._runtime
        if func.overloadpacket in COMPARISONS:
            runtime.skip_comparison(cause)
            return True
        try:
            result = _compute(func, args, kwargs)
        except (IndexError, RuntimeError):
            # It may have failed on those values, and the program fails with it.
            runtime.read(cause)
            raise
        if _tells_host(func, args, result) and not self.is_printing:
            truth = runtime.read(cause)
            return truth if isinstance(result, bool) and truth is not None else result
        given = list(storages([args, kwargs]))
        fresh = [it for it in storages(result) if not any(it is old for old in given)]
        for storage in [*fresh, *storages(written)]:
            runtime.unknown.set(storage, cause)
        return result


@functools.cache
def _kernel_names(func: Any) -> list[tuple[str, str]]:
    """Each key, with how `torch.library` lists a kernel for it."""
    keys = KERNEL_KEYS[:1] if func.namespace in ("aten", "prims") else KERNEL_KEYS
    return [(key, f"{func.name().replace('::', '/')}/{key}") for key in keys]


def _compute(func: Any, args: Any, kwargs: Any) -> Any:
    if (device := kwargs.get("device")) is not None and device.type == "cuda":
        kwargs = kwargs | {"device": CPU}
    return precision.compute(func, args, kwargs)


def _written(func: Any, args: Any, kwargs: Any) -> list[Any]:
    """The tensors whose elements the operator changes."""
    if not func._schema.is_mutable or torch.Tag.inplace_view in func.tags:
        return []
    values = [
        args[index] if index < len(args) else kwargs.get(it.name)
        for index, it in enumerate(func._schema.arguments)
        if it.alias_info and it.alias_info.is_write
    ]
    return [it for it in tree_leaves(values) if isinstance(it, torch.Tensor)]


def _fills_storage(tensor: Any) -> bool:
    is_dense = tensor.layout == torch.strided and tensor.is_contiguous()
    return bool(is_dense and tensor.nbytes == tensor.untyped_storage().nbytes())


def _tells_host(func: Any, args: Any, result: Any) -> bool:
    """Whether values become a number, a size, or a tensor that cannot be followed."""
    if func is aten.index.Tensor:
        return any(it is not None and it.dtype in (torch.bool, torch.uint8) for it in args[1])
    tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    is_sparse = isinstance(result, torch.Tensor) and result.layout != torch.strided
    return is_sparse or not tags.isdisjoint(func.tags)


def comparing(runtime: Runtime, assert_close: Callable[..., None]) -> Callable[..., None]:
    """Lets `assert_close` pass on values that were not computed."""

    @functools.wraps(assert_close)
    def compare(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        if cause := runtime.unknown.cause([args, kwargs]):
            runtime.skip_comparison(cause)
        else:
            assert_close(*args, **kwargs)

    return compare
