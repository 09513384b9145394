"""Turns the Python arguments of a launch into the `args` of a launch file."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]

# The size of an object that has an address but does not say how much lies behind it.
UNSTATED_BYTES = 1 << 30
MOST_VALUES = 1 << 18
FLOATS = {"fp16", "bf16", "fp32", "fp64"}
INTEGERS = {"i1": "u8", "u1": "u8"} | {
    f"{sign}{bits}": f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)
}


class UnsupportedLaunch(Exception):
    """A launch file cannot describe this launch."""


class Arguments:
    """The parameters of the compiled kernel, in order."""

    def __init__(self, descriptors: list[Json], stale_writer: Callable[[Any], str | None]) -> None:
        self.entries: list[Json] = []
        self.assumptions: list[str] = []
        self.tensors: dict[int, Any] = {}
        self.integer_tensors: dict[int, Any] = {}
        self.is_exact = True
        """Whether every size and integer is the real one."""
        self._owners: dict[int, int] = {}
        """For the address of a storage, the position of the entry that has its buffer."""
        self._descriptors: Iterator[Json] = iter(descriptors)
        self._stale_writer = stale_writer

    def add(self, name: str, kind: Any, value: Any) -> None:
        """`kind` is the argument's entry in Triton's signature."""
        if isinstance(kind, tuple):
            for index, pair in enumerate(zip(kind, value, strict=True)):
                self.add(f"{name}.{index}", *pair)
        elif kind == "constexpr":
            pass
        elif kind.startswith("*"):
            self._add_pointer(name, kind.lstrip("*k"), value)
        elif kind.startswith("tensordesc"):
            self._add_descriptor(name, value)
        elif kind in INTEGERS:
            self.entries.append({"name": name, "type": kind, "value": int(value)})
        elif kind.startswith(("fp", "bf")):
            number = float(value)
            self.entries.append(
                {
                    "name": name,
                    "type": kind,
                    "value": number if math.isfinite(number) else str(number),
                }
            )
        else:
            raise UnsupportedLaunch(f"`{name}` has the type {kind}")

    def _add_pointer(self, name: str, element: str, tensor: Any) -> None:
        self.entries.append({"name": name, "type": "ptr"} | self._buffer(name, element, tensor))

    def _buffer(self, name: str, element: str, tensor: Any) -> Json:
        """The keys of the buffer that the next entry points into."""
        tensor = _unwrapped(tensor)
        if not hasattr(tensor, "untyped_storage"):
            has_range = hasattr(tensor, "ptr_range")
            return {"bytes": int(tensor.ptr_range()) if has_range else UNSTATED_BYTES}
        self.tensors[len(self.entries)] = tensor
        storage = tensor.untyped_storage()
        size = tensor.element_size()
        start = min(tensor.storage_offset() * size, storage.nbytes())
        is_listed = element in INTEGERS and not tensor.is_floating_point()
        if is_listed:
            self.integer_tensors[len(self.entries)] = tensor
        if is_listed and start and storage.nbytes() > MOST_VALUES * size:
            # The listed values must begin at the view, so the rest of its storage is left out.
            self.assumptions.append(f"`{name}` begins its buffer, and overlaps no other argument")
            count = (storage.nbytes() - start) // size
            return {"bytes": count * size} | self._contents(name, tensor, start // size, count)

        owner = self._owners.get(storage.data_ptr())
        if owner is not None and (not is_listed or owner in self.integer_tensors):
            return {"within": {"arg": owner, "offset": start}}
        if owner is not None:
            self.assumptions.append(f"`{name}` does not overlap `{self.entries[owner]['name']}`")
        elif storage.data_ptr() and storage.nbytes():
            self._owners[storage.data_ptr()] = len(self.entries)
        keys: Json = {"bytes": storage.nbytes()} | ({"start": start} if start else {})
        if is_listed:
            return keys | self._contents(name, tensor, 0, storage.nbytes() // size)
        return keys | ({"element": element} if element in FLOATS else {})

    def _contents(self, name: str, tensor: Any, first: int, count: int) -> Json:
        """The values of `count` elements of the tensor's storage."""
        if writer := self._stale_writer(tensor):
            self.assumptions.append(
                f"`{name}` has unknown contents, because `{writer}` writes it and did not run"
            )
            return {}
        if count == 0 or tensor.is_meta:
            return {}
        listed = tensor.as_strided((min(count, MOST_VALUES),), (1,), first)
        values = [int(value) for value in listed.tolist()]
        element = f"i{8 * tensor.element_size()}"
        if count > MOST_VALUES:
            self.assumptions.append(
                f"`{name}` has unknown contents after its first {MOST_VALUES} elements"
            )
        elif min(values) == max(values):
            return {"element": element, "fill": values[0]}
        return {"element": element, "values": values}

    def _add_descriptor(self, name: str, descriptor: Any) -> None:
        shape, strides = (
            [int(size) for size in descriptor.shape],
            [int(step) for step in descriptor.strides],
        )
        layout = next(self._descriptors, None)
        if layout is None:
            # A target with no tensor maps takes the parts one by one.
            self._add_pointer(name, "", descriptor.base)
            self.add(f"{name}.parts", ("i64",) * (2 * len(shape)), shape + strides)
            if hasattr(descriptor, "padding"):
                self.add(f"{name}.padding", "i1", descriptor.padding == "nan")
            if hasattr(descriptor, "round_f32_to_tf32"):
                self.add(f"{name}.round", "i1", descriptor.round_f32_to_tf32)
        elif layout.get("is_im2col") or layout.get("fp4_padded") or "swizzle" not in layout:
            raise UnsupportedLaunch(f"`{name}` is not a plain tiled tensor descriptor")
        else:
            self.entries.append(
                {
                    "name": name,
                    "type": "tensormap",
                    **self._buffer(name, "", descriptor.base),
                    "shape": shape,
                    "strides": strides,
                    "box": layout["block_size"],
                    "element_bytes": layout["elem_size"],
                    "swizzle_bytes": layout["swizzle"] and 16 << layout["swizzle"],
                }
            )
        self.add(f"{name}.shape", ("i32",) * len(shape), shape)
        self.add(f"{name}.stride", ("i64",) * len(strides), strides)


def _unwrapped(tensor: Any) -> Any:
    """The tensor inside what `triton.reinterpret` returns."""
    return tensor.base if hasattr(getattr(tensor, "base", None), "untyped_storage") else tensor
