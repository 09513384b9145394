"""One launch, as the device is told of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from . import _descriptors
from ._arguments import Descriptor, Pointer, Scalar, flatten, integers, scratch_bytes
from ._device import Json
from ._kernel import Kernel
from ._memory import SCRATCH_WINDOWS, WINDOW_BYTES, Buffer, Memory
from ._unknown import Unknown


class Launch:
    def __init__(
        self, kernel: Kernel, grid: Sequence[int], values: Sequence[Any], memory: Memory
    ) -> None:
        self.kernel, self.grid = kernel, grid
        self.parameters = flatten(kernel.source, kernel.metadata, values)
        self.placement = memory.place(self.parameters)
        self.scratch_bytes = scratch_bytes(kernel.metadata, grid)

    @property
    def blocks(self) -> list[int]:
        """The grid. Triton's counts clusters."""
        return [self.grid[0] * self.kernel.metadata.num_ctas, *self.grid[1:]]

    @property
    def threads(self) -> int:
        return int(self.kernel.metadata.num_warps * self.kernel.metadata.target.warp_size)

    @property
    def is_cooperative(self) -> bool:
        return bool(getattr(self.kernel.metadata, "launch_cooperative_grid", False))

    def request(self, unknown: Unknown, max_trips: int) -> Json:
        """The keys of a request that do not depend on where and why it is made."""
        parameters = [self._encode(position) for position in range(len(self.parameters))]
        buffers = [
            buffer.request(cause.what if (cause := unknown.of_storage(buffer.storage)) else None)
            for buffer in self.placement.buffers
        ]
        for window, (name, size) in zip(SCRATCH_WINDOWS, self.scratch_bytes.items(), strict=False):
            parameters.append(_address(window if size else 0))
            if size:
                scratch = {"name": name, "address": window, "bytes": size, "element_bytes": 0}
                buffers.append(scratch | {"reserved_bytes": WINDOW_BYTES})
        return {
            "symbol": self.kernel.name,
            "config": self.kernel.label,
            "grid": self.blocks,
            "threads": self.threads,
            "cluster": self.kernel.metadata.num_ctas,
            "shared_bytes": self.kernel.metadata.shared,
            "is_cooperative": self.is_cooperative,
            "parameters": parameters,
            "buffers": buffers,
            "multiply_adds": float(self.kernel.multiply_adds(integers(self.parameters), self.grid)),
            "lowered": [
                {"index": position, "parameter": {"bytes": list(it.encode())}, "sentence": sentence}
                for position, it, sentence in self.lowered(max_trips)
            ],
        }

    def _encode(self, position: int) -> Json:
        parameter, address = self.parameters[position], self.placement.address(position)
        if isinstance(parameter, Descriptor):
            return _descriptors.encode(parameter, address, self.kernel.metadata.num_warps)
        if isinstance(parameter, Pointer):
            return _address(address)
        return {"bytes": list(parameter.encode())}

    def lowered(self, max_trips: int) -> list[tuple[int, Scalar, str]]:
        """The parameters that end its loops sooner: the position, the new one and a sentence."""
        return [
            (
                it.position,
                replace(real, value=it.value),
                f"{real.name} = {it.value} in place of {real.value}, "
                f"to end a loop within {it.trips} trips",
            )
            for it in self.kernel.lowered(integers(self.parameters), self.grid, max_trips)
            if isinstance(real := self.parameters[it.position], Scalar)
        ]

    def outputs(self) -> list[Buffer]:
        """The buffers that it may write, by its code alone."""
        written = self.kernel.may_write(integers(self.parameters), self.grid)
        places = self.placement.places
        named = [buffer for position, (buffer, _) in places.items() if position in written]
        # One that it reaches through a number has no parameter to follow.
        others = [it for it in self.placement.buffers if not it.is_named or it.address == it.start]
        return named + others


def _address(address: int) -> Json:
    return {"bytes": list(address.to_bytes(8, "little"))}
