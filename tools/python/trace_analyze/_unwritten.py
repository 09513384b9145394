"""The tensors that hold wrong values, because a kernel that did not run should have filled them."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

# What takes only the shape or the type of its first tensor, or overwrites all of it.
IGNORES_VALUES = ("new_", "zero_", "fill_", "copy_", "random_", "normal_", "uniform_")


class Unwritten:
    """Follows such values through PyTorch's operations, by storage."""

    def __init__(self) -> None:
        self._kernels: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        """For each storage, the kernel that its values should have come from."""
        self._derived: weakref.WeakSet[Any] = weakref.WeakSet()

    def skip(self, kernel: str, tensor: Any) -> None:
        """Notes that `kernel` should have written `tensor`."""
        self._kernels[tensor.untyped_storage()] = kernel

    def source(self, tensor: Any) -> str | None:
        """The kernel whose missing results PyTorch has computed `tensor` from."""
        storage = tensor.untyped_storage()
        return self._kernels[storage] if storage in self._derived else None

    def follow(self, name: str, operands: list[Any], result: object) -> None:
        """Notes that PyTorch's operation `name` has given `result`."""
        if not self._kernels:
            return
        given = list(_storages(operands))
        ignores_first = name.startswith(IGNORES_VALUES) or name.endswith("_like")
        sources = [it for it in given[ignores_first:] if it in self._kernels]
        if not sources:
            return
        for storage in given[:1] if name == "__setitem__" else _storages(result):
            # A view holds nothing new.
            is_view = not name.endswith("_") and any(storage is it for it in given)
            if not is_view:
                self._kernels[storage] = self._kernels[sources[0]]
                self._derived.add(storage)


def _storages(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _storages(item)
    elif hasattr(value, "untyped_storage"):
        try:
            yield value.untyped_storage()
        except (NotImplementedError, RuntimeError):
            # A sparse or a wrapped tensor has none.
            return
