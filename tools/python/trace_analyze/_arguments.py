"""Turns the Python arguments of a launch into the parameters of the compiled kernel."""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

INTEGER_BYTES = {"i1": 1, "u1": 1} | {
    f"{sign}{bits}": bits // 8 for sign in "iu" for bits in (8, 16, 32, 64)
}
FLOATS = {"fp16", "bf16", "fp32", "f32", "fp64"}
# The least magnitude that rounds to infinity as `fp16`.
HALF_OVERFLOW = 65520


class UnsupportedLaunch(Exception):
    """This launch cannot be passed on."""


@dataclass(frozen=True)
class Scalar:
    name: str
    kind: str
    """As Triton's signature spells it."""
    value: int | float

    def encode(self) -> bytes:
        if size := INTEGER_BYTES.get(self.kind):
            return (int(self.value) % (1 << 8 * size)).to_bytes(size, "little")
        if self.kind == "fp64":
            return struct.pack("<d", self.value)
        if self.kind == "fp16":
            overflows = abs(self.value) >= HALF_OVERFLOW
            return struct.pack("<e", self.value * math.inf if overflows else self.value)
        single = bytes(ctypes.c_float(self.value))
        # Triton's launcher cuts a `bf16` short, and does not round it.
        return single[2:] if self.kind == "bf16" else single


@dataclass(frozen=True)
class Pointer:
    name: str
    element: str
    target: Any
    """A tensor, anything else with a `data_ptr`, an address, or None."""


@dataclass(frozen=True)
class Descriptor:
    """One that the hardware reads: NVIDIA's tensor map, or AMD's for its data mover."""

    name: str
    value: Any
    layout: dict[str, Any]
    """Its entry in the kernel's `tensordesc_meta`."""

    @property
    def target(self) -> Any:
        return _unwrapped(self.value.base)


Parameter = Scalar | Pointer | Descriptor


def flatten(source: Any, metadata: Any, values: Sequence[Any]) -> list[Parameter]:
    """All but the scratch pointers, which Triton appends."""
    layouts = iter(getattr(metadata, "tensordesc_meta", None) or [])
    # Triton's own launcher lets a caller leave out constants at the end.
    pairs = zip(source.signature.items(), values, strict=False)
    return [it for (name, kind), value in pairs for it in _parts(str(name), kind, value, layouts)]


def integers(parameters: Sequence[Parameter]) -> list[int | None]:
    """The value of each integer, and None for the others."""
    return [
        int(it.value) if isinstance(it, Scalar) and it.kind in INTEGER_BYTES else None
        for it in parameters
    ]


def scratch_bytes(metadata: Any, grid: Sequence[int]) -> dict[str, int]:
    """The size behind each pointer that Triton appends.

    AMD's metadata names the first later than its kernels took it.
    """
    has_profile = hasattr(metadata, "profile_scratch_size")
    names = ["global_scratch", *(["profile_scratch"] if has_profile else [])]
    blocks = math.prod(grid) * metadata.num_ctas
    return {name: (getattr(metadata, f"{name}_size", 0) or 0) * blocks for name in names}


def _parts(
    name: str, kind: Any, value: Any, layouts: Iterator[dict[str, Any]]
) -> Iterator[Parameter]:
    if isinstance(kind, tuple):
        for index, (own_kind, own_value) in enumerate(zip(kind, value, strict=True)):
            yield from _parts(f"{name}.{index}", own_kind, own_value, layouts)
    elif kind.startswith("*"):
        yield Pointer(name, kind.lstrip("*k"), _unwrapped(value))
    elif kind.startswith("tensordesc"):
        yield from _descriptor_parts(name, value, next(layouts, None))
    elif kind in INTEGER_BYTES:
        yield Scalar(name, kind, int(value))
    elif kind in FLOATS:
        yield Scalar(name, kind, float(value))
    elif kind != "constexpr":
        raise UnsupportedLaunch(f"`{name}` has the type {kind}")


def _descriptor_parts(name: str, value: Any, layout: dict[str, Any] | None) -> Iterator[Parameter]:
    def each(part: str, kind: str, numbers: Sequence[int]) -> list[Scalar]:
        return [Scalar(f"{name}.{part}.{at}", kind, int(it)) for at, it in enumerate(numbers)]

    if layout is None:
        # A target with no such hardware takes the parts one by one.
        yield Pointer(name, "", _unwrapped(value.base))
        yield from each("parts", "i64", [*value.shape, *value.strides])
        if hasattr(value, "padding"):
            yield Scalar(f"{name}.padding", "i1", int(value.padding == "nan"))
        if hasattr(value, "round_f32_to_tf32"):
            yield Scalar(f"{name}.round", "i1", int(value.round_f32_to_tf32))
    else:
        yield Descriptor(name, value, layout)
    yield from each("shape", "i32", value.shape)
    yield from each("stride", "i64", value.strides)


def _unwrapped(tensor: Any) -> Any:
    """The tensor inside what `triton.reinterpret` returns."""
    return tensor.base if hasattr(getattr(tensor, "base", None), "untyped_storage") else tensor
