"""Streams, events and graphs. All work is done at once, unless a graph captures it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, ClassVar

import torch

from .._runtime import CIRCUMSTANCES, launching

DEVICE = torch.device("cuda", 0)


class Event(torch.Event):  # type: ignore[misc]
    def __new__(cls, *_: object, **__: object) -> Any:
        return super().__new__(cls, device="cpu")

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def record(self, stream: object = None) -> None:
        """All work is done."""

    wait = synchronize = record

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: object) -> float:
        return 1.0


class Stream(torch.Stream):  # type: ignore[misc]
    device, device_index, priority = DEVICE, 0, 0
    _handles: ClassVar = itertools.count(1)

    def __new__(cls, *_: object, **__: object) -> Any:
        return super().__new__(cls, device="cpu")

    def __init__(self, *_: object, handle: int | None = None, **__: object) -> None:
        self.cuda_stream = next(self._handles) if handle is None else handle
        self._outer: list[Stream] = []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.cuda_stream == self.cuda_stream

    def __hash__(self) -> int:
        return self.cuda_stream

    def __enter__(self) -> Stream:
        self._outer.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *_: object) -> None:
        set_stream(self._outer.pop())

    def synchronize(self, other: object = None) -> None:
        """All work is done."""

    wait_event = wait_stream = synchronize

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return is_capturing()


def current_stream(device: object = None) -> Stream:
    return Stream(handle=CIRCUMSTANCES.get().stream)


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        CIRCUMSTANCES.set(replace(CIRCUMSTANCES.get(), stream=stream.cuda_stream))


def is_capturing() -> bool:
    return CIRCUMSTANCES.get().graph is not None


class Graph:
    """Keeps the launches and the operators of a capture, and does them at each replay."""

    def __init__(self, *_: object, **__: object) -> None:
        self._work: list[Callable[[], None]] = []
        self._capture = ExitStack()

    def capture_begin(self, *_: object, **__: object) -> None:
        self._capture.enter_context(launching(graph=self._work))

    def capture_end(self) -> None:
        self._capture.close()

    def replay(self) -> None:
        with torch.no_grad():
            for work in self._work:
                work()

    def reset(self) -> None:
        self._work.clear()

    def instantiate(self, *_: object) -> None:
        """It is ready as it is."""

    register_generator_state = instantiate

    def pool(self) -> tuple[int, int]:
        return 0, 1


class Capture:
    """`torch.cuda.graph`."""

    def __init__(self, cuda_graph: Graph, *_: object, **__: object) -> None:
        self.cuda_graph = cuda_graph

    def __enter__(self) -> None:
        self.cuda_graph.capture_begin()

    def __exit__(self, *_: object) -> None:
        self.cuda_graph.capture_end()
