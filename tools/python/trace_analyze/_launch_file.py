"""Describes a launch in a launch file, so that its kernel can be checked again with no Python.

Such a file holds the values of integer tensors, and leaves the others unknown.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence

from ._arguments import (
    FLOATS,
    INTEGER_BYTES,
    Descriptor,
    Parameter,
    Pointer,
    Scalar,
    UnsupportedLaunch,
)
from ._device import Json
from ._launch import Launch
from ._memory import Buffer
from ._unknown import Unknown

MOST_VALUES = 1 << 18
FORMATS = {1: "b", 2: "h", 4: "i", 8: "q"}


def describe(launch: Launch, unknown: Unknown, lowered: Sequence[tuple[int, Scalar, str]]) -> Json:
    """`lowered` is what `Launch.lowered` gives, for a launch that was too long to compute."""
    parameters = list(launch.parameters)
    for position, scalar, _ in lowered:
        parameters[position] = scalar
    arguments = _Arguments(launch, unknown)
    entries = [arguments.entry(position, it) for position, it in enumerate(parameters)]
    scratch = [{"name": it, "type": "ptr", "bytes": n} for it, n in launch.scratch_bytes.items()]
    is_whole = all(buffer.is_named for buffer in launch.placement.buffers)
    return {
        "kernel": launch.kernel.name,
        "label": launch.kernel.label,
        "grid": launch.blocks,
        "block": [launch.threads],
        "cluster": [launch.kernel.metadata.num_ctas],
        "shared_bytes": launch.kernel.metadata.shared,
        "args": entries + scratch,
        "assumptions": arguments.assumptions + [sentence for _, _, sentence in lowered],
        "exact": is_whole and not lowered,
        "cooperative": launch.is_cooperative,
    }


class _Arguments:
    def __init__(self, launch: Launch, unknown: Unknown) -> None:
        self.assumptions: list[str] = []
        self._places, self._unknown = launch.placement.places, unknown
        self._owners: dict[int, tuple[int, bool]] = {}
        """For the address of a storage, the position of its entry and whether that lists it."""

    def entry(self, position: int, parameter: Parameter) -> Json:
        name = parameter.name
        if isinstance(parameter, Pointer):
            return {"name": name, "type": "ptr"} | self._buffer(position, name, parameter.element)
        if isinstance(parameter, Descriptor):
            return {"name": name} | _tensor_map(parameter) | self._buffer(position, name, "")
        value = parameter.value if math.isfinite(parameter.value) else str(parameter.value)
        return {"name": name, "type": parameter.kind, "value": value}

    def _buffer(self, position: int, name: str, element: str) -> Json:
        if position not in self._places:
            return {"bytes": 0}
        buffer, start = self._places[position]
        start, size = min(start, buffer.size), INTEGER_BYTES.get(element)
        if size and start and buffer.size > MOST_VALUES * size:
            # The listed values must begin at the view, so the rest of its storage is left out.
            self.assumptions.append(f"`{name}` begins its buffer, and overlaps no other argument")
            return {"bytes": buffer.size - start} | self._contents(name, buffer, start, size)

        owner, is_listed = self._owners.setdefault(buffer.start, (position, bool(size)))
        if owner != position and (is_listed or not size):
            return {"within": {"arg": owner, "offset": start}}
        if owner != position:
            self.assumptions.append(f"`{name}` does not overlap `{buffer.name}`")
        keys: Json = {"bytes": buffer.size} | ({"start": start} if start else {})
        if size:
            return keys | self._contents(name, buffer, 0, size)
        return keys | ({"element": element} if element in FLOATS else {})

    def _contents(self, name: str, buffer: Buffer, start: int, size: int) -> Json:
        """The elements of `size` bytes from `start` on."""
        count = (buffer.size - start) // size
        if cause := self._unknown.of_storage(buffer.storage):
            self.assumptions.append(
                f"`{name}` has unknown contents, because {cause.what} was not computed"
            )
        if cause or buffer.storage is None or not count:
            return {}
        data = ctypes.string_at(buffer.start + start, min(count, MOST_VALUES) * size)
        values = memoryview(data).cast(FORMATS[size]).tolist()  # type: ignore[call-overload]
        if count > MOST_VALUES:
            self.assumptions.append(
                f"`{name}` has unknown contents after its first {MOST_VALUES} elements"
            )
        elif min(values) == max(values):
            return {"element": f"i{8 * size}", "fill": values[0]}
        return {"element": f"i{8 * size}", "values": values}


def _tensor_map(descriptor: Descriptor) -> Json:
    value, layout = descriptor.value, descriptor.layout
    if "swizzle" not in layout or layout["fp4_padded"] or layout.get("is_im2col"):
        raise UnsupportedLaunch(f"`{descriptor.name}` is not a plain tiled tensor map")
    return {
        "type": "tensormap",
        "shape": [int(size) for size in value.shape],
        "strides": [int(step) for step in value.strides],
        "box": layout["block_size"],
        "element_bytes": layout["elem_size"],
        "swizzle_bytes": layout["swizzle"] and 16 << layout["swizzle"],
    }
