"""Gives the storages of tensors their addresses on the device.

Each has a window of its own, so an access that strays from one never lands in another. A storage
whose `data_ptr()` the kernel gets as a number, as in a table of pointers, lies there instead.
"""

from __future__ import annotations

import bisect
import ctypes
import gc
import sys
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ._arguments import Descriptor, Parameter, Pointer, integers
from ._device import Json
from ._unknown import storages

WINDOW_BYTES = 1 << 36
# They lie above the simulators' own addresses, and below those of a process's heap.
WINDOWS = range(2 << 40, 0x50 << 40, WINDOW_BYTES)
SCRATCH_WINDOWS = range(WINDOWS.start - 2 * WINDOW_BYTES, WINDOWS.start, WINDOW_BYTES)
# Triton specialises a kernel on whether its pointers are multiples of this.
ALIGNMENT = 16
# The size of an object that has an address but does not say how much lies behind it.
UNSTATED_BYTES = 1 << 30
# Only so much of a storage is searched for pointers.
LONGEST_TABLE_BYTES = 1 << 18
LEAST_ADDRESS = 1 << 20
# The elements of tensors that may hold pointers or tensor maps.
TABLE_ELEMENTS = {"i64", "u64", "i8", "u8"}


@dataclass
class Buffer:
    """A storage, as one launch finds it."""

    name: str
    storage: Any
    """None for an object that is no tensor, or a tensor with no data."""
    start: int
    """Its address in this process."""
    size: int
    element_bytes: int = 0
    address: int = 0
    """Its address on the device."""
    is_named: bool = True
    """A parameter points into it."""

    def request(self, unknown: str | None) -> Json:
        if self.storage is None:
            unknown = f"whatever fills `{self.name}`"
        is_in_window = self.address != self.start
        return {
            "name": self.name,
            "address": self.address,
            "bytes": self.size,
            "reserved_bytes": WINDOW_BYTES - ALIGNMENT if is_in_window else self.size,
            "element_bytes": self.element_bytes,
            "host_address": None if self.storage is None else self.start,
            "unknown": unknown,
        }


@dataclass
class Placement:
    """The buffers of one launch."""

    buffers: list[Buffer]
    places: dict[int, tuple[Buffer, int]]
    """For the position of each parameter that points into one, that and the offset there."""

    def address(self, position: int) -> int:
        buffer, offset = self.places.get(position, (None, 0))
        return buffer.address + offset if buffer else offset


class Memory:
    def __init__(self) -> None:
        self._storages: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        """Those whose address has been asked for, by that address."""
        self._windows: OrderedDict[int, int] = OrderedDict()
        """By the address of their storages, the least recently used first."""
        self._owners: dict[int, int] = {}
        """The reverse of that."""
        self._has_searched_heap = False

    def expose(self, storage: Any) -> None:
        """Notes that the program has learnt where `storage` lies."""
        if storage.nbytes() and storage.device.type == "cpu":
            self._storages[storage.data_ptr()] = storage

    def place(self, parameters: Sequence[Parameter]) -> Placement:
        buffers: dict[int, Buffer] = {}
        places = {}
        numbers = [number for number in integers(parameters) if number]
        for position, parameter in enumerate(parameters):
            if isinstance(parameter, Pointer | Descriptor) and (found := self._find(parameter)):
                buffer, offset = found
                places[position] = buffers.setdefault(buffer.start, buffer), offset
                if isinstance(parameter, Pointer) and parameter.element in TABLE_ELEMENTS:
                    numbers += _words(buffer)
        for start in self._starts_in_process(numbers):
            self._add_unnamed(buffers, start, start)
        for window in {it - it % WINDOW_BYTES for it in numbers} & self._owners.keys():
            self._add_unnamed(buffers, self._owners[window], 0)
        for buffer in buffers.values():
            buffer.address = buffer.address or self._window(buffer.start) + buffer.start % ALIGNMENT
        return Placement(list(buffers.values()), places)

    def _find(self, parameter: Pointer | Descriptor) -> tuple[Buffer, int] | None:
        name, target = parameter.name, parameter.target
        if hasattr(target, "untyped_storage"):
            storage = target.untyped_storage()
            start, size = storage.data_ptr(), storage.nbytes()
            if not size:
                return None
            # A library's own view of a tensor may have no `storage_offset`.
            offset = target.data_ptr() - start
            if not start:
                # It is a meta tensor.
                return Buffer(name, None, id(storage) * ALIGNMENT, size), offset
            self.expose(storage)
            return Buffer(name, storage, start, size, target.element_size()), offset
        address = target.data_ptr() if hasattr(target, "data_ptr") else target
        if target is None or (isinstance(target, int) and not address):
            return None
        for start in self._starts_in_process([address]):
            storage = self._storages[start]
            return Buffer(name, storage, start, storage.nbytes()), address - start
        size = int(target.ptr_range()) if hasattr(target, "ptr_range") else UNSTATED_BYTES
        return Buffer(name, None, id(target) * ALIGNMENT + address % ALIGNMENT, size), 0

    def _starts_in_process(self, numbers: Iterable[int]) -> list[int]:
        """Those of the exposed storages that any of `numbers` points into."""
        addresses = sorted(number for number in numbers if LEAST_ADDRESS <= number < 1 << 47)
        if not addresses:
            return []
        if addresses[-1] >= WINDOWS.stop:
            self._expose_earlier_tensors()
        return [
            start
            for start, storage in list(self._storages.items())
            if (first := bisect.bisect_left(addresses, start)) < len(addresses)
            and addresses[first] < start + storage.nbytes()
            # It moves when it is resized.
            and storage.data_ptr() == start
        ]

    def _expose_earlier_tensors(self) -> None:
        """A table may have been filled before the simulation began."""
        if not self._has_searched_heap and (torch := sys.modules.get("torch")):
            self._has_searched_heap = True
            tensors = [
                it for it in gc.get_objects() if type(it) in (torch.Tensor, torch.nn.Parameter)
            ]
            for storage in storages(tensors):
                self.expose(storage)

    def _add_unnamed(self, buffers: dict[int, Buffer], start: int, address: int) -> None:
        if (storage := self._storages.get(start)) is not None and storage.data_ptr() == start:
            name = f"tensor#{len(buffers) + 1}"
            new = Buffer(name, storage, start, storage.nbytes(), is_named=False)
            buffer = buffers.setdefault(start, new)
            buffer.address = buffer.address or address

    def _window(self, start: int) -> int:
        """A storage keeps its window, so that a pointer which one kernel stores serves the next."""
        if start not in self._windows:
            is_full = len(self._windows) == len(WINDOWS)
            window = (
                self._windows.popitem(last=False)[1] if is_full else WINDOWS[len(self._windows)]
            )
            self._windows[start], self._owners[window] = window, start
        self._windows.move_to_end(start)
        return self._windows[start]


def _words(buffer: Buffer) -> list[int]:
    if buffer.storage is None:
        return []
    count = min(buffer.size, LONGEST_TABLE_BYTES) // 8
    return list(set(memoryview(ctypes.string_at(buffer.start, 8 * count)).cast("Q")))
