"""Turns the Python arguments of a launch into the `args` of a launch file."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]

# The size of an object that has an address but does not say how much lies behind it.
UNSTATED_BYTES = 1 << 30
MOST_VALUES = 1 << 18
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
        self.integer_tensors: dict[int, Any] = {}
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
        tensor = _unwrapped(tensor)
        entry = {"name": name, "type": "ptr", "bytes": _bytes(tensor)}
        if (
            element in INTEGERS
            and hasattr(tensor, "untyped_storage")
            and not tensor.is_floating_point()
        ):
            self.integer_tensors[len(self.entries)] = tensor
            entry |= self._contents(name, tensor)
        self.entries.append(entry)

    def _contents(self, name: str, tensor: Any) -> Json:
        if writer := self._stale_writer(tensor):
            self.assumptions.append(
                f"`{name}` has unknown contents, because `{writer}` writes it and did not run"
            )
            return {}
        size = tensor.element_size()
        count = _bytes(tensor) // size
        if count == 0 or tensor.is_meta:
            return {}
        values = [
            int(value) for value in tensor.as_strided((min(count, MOST_VALUES),), (1,)).tolist()
        ]
        element = f"i{8 * size}"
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
                    "bytes": _bytes(_unwrapped(descriptor.base)),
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


def _bytes(tensor: Any) -> int:
    """From the pointer to the end of its storage."""
    if hasattr(tensor, "untyped_storage"):
        return max(
            0,
            int(
                tensor.untyped_storage().nbytes() - tensor.storage_offset() * tensor.element_size()
            ),
        )
    return int(tensor.ptr_range()) if hasattr(tensor, "ptr_range") else UNSTATED_BYTES
