"""The state of the simulated GPU in this process, and what a launch does to it."""

from __future__ import annotations

import ast
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

from . import _launch_file
from ._arguments import UnsupportedLaunch
from ._device import Json
from ._kernel import Kernel
from ._launch import Launch
from ._loops import BY_BUDGET
from ._memory import Memory
from ._session import Session
from ._targets import Target
from ._unknown import Cause, Unknown, enclosing_assertion


class Purpose(Enum):
    RESULTS = auto()
    TRIAL = auto()
    """It is checked, and its results are dropped."""
    PROBE = auto()
    """It only shows that the kernel can be launched."""


@dataclass(frozen=True)
class Circumstances:
    """What the callers of a launch know about it."""

    purpose: Purpose = Purpose.RESULTS
    unchecked: tuple[str, ...] = ()
    """What its kernel's report must name as left out."""
    origin: str | None = None
    """What its kernel was generated from."""
    stream: int = 0
    graph: list[Callable[[], None]] | None = None
    """The work of the graph that is being captured."""


CIRCUMSTANCES = ContextVar("circumstances", default=Circumstances())  # noqa: B039


@contextmanager
def launching(**changes: Any) -> Iterator[None]:
    """Changes the circumstances of the launches in the block."""
    token = CIRCUMSTANCES.set(replace(CIRCUMSTANCES.get(), **changes))
    try:
        yield
    finally:
        CIRCUMSTANCES.reset(token)


@dataclass(frozen=True)
class Limits:
    max_trips: int = BY_BUDGET
    max_configs: int | None = None


class Runtime:
    def __init__(self, target: Target, session: Session, limits: Limits) -> None:
        self.target, self.session, self.limits = target, session, limits
        self.memory, self.unknown = Memory(), Unknown()
        self.excused_reads = 0
        """How often an `assert` has been handed a value that was not computed."""

    def launch(self, kernel: Kernel, grid: Sequence[int], values: Sequence[Any]) -> None:
        circumstances = CIRCUMSTANCES.get()
        if 0 in grid or circumstances.purpose is Purpose.PROBE:
            return
        if circumstances.graph is not None and circumstances.purpose is Purpose.RESULTS:
            circumstances.graph.append(lambda: self.launch(kernel, grid, values))
            return
        self.session.launches += 1
        if kernel.arch != self.target.arch:
            reason = (
                f"it was compiled for {kernel.arch} and kept, so {self.target.arch} is not checked"
            )
            self.session.ask(refused={"kernel": kernel.name, "reason": reason})
        try:
            launch = Launch(kernel, grid, values, self.memory)
        except UnsupportedLaunch as reason:
            self.session.ask(refused={"kernel": kernel.name, "reason": str(reason)})
            self.session.has_invented_data = True
            return
        self._run(launch, circumstances)

    def _run(self, launch: Launch, circumstances: Circumstances) -> None:
        kernel, session = launch.kernel, self.session
        name = f"{kernel.stem}.{kernel.extension}"
        file = session.save(kernel.metadata.hash, kernel.arch, name, kernel.text)
        descriptions = self._descriptions(launch) if session.keeps_launches else []
        is_trial = circumstances.purpose is Purpose.TRIAL
        request = launch.request(self.unknown, self.limits.max_trips) | {
            "file": str(file),
            "origin": circumstances.origin,
            "multiprocessors": self.target.processors,
            "is_trial": is_trial,
            "has_neighbours": circumstances.stream != 0,
            "follows_invented_data": session.has_invented_data,
        }
        reply = session.ask(launch=request)
        for what in _unchecked(launch, circumstances):
            session.ask(unchecked={"file": str(file), "what": what})
        if descriptions:
            self._keep(kernel, file, descriptions[not reply["is_computed"]])
        if not is_trial:
            sys.stdout.write(reply["printed"])
            self._note_results(launch, reply, file)
        if reply["error"]:
            raise RuntimeError(f"device-side assert triggered in `{kernel.name}`: {reply['error']}")

    def _note_results(self, launch: Launch, reply: Json, file: Path) -> None:
        buffers = launch.placement.buffers
        title = f"`{launch.kernel.name}`"
        own = Cause(f"launch {reply['number']} ({title})" if reply["number"] else title, str(file))
        inherited = next(
            filter(None, (self.unknown.of_storage(it.storage) for it in buffers)), None
        )
        if reply["is_computed"]:
            cause = inherited or replace(own, what=f"an instruction of {own.what}")
            states = list(zip(buffers, reply["known"], strict=False))
        else:
            cause, states = own, [(buffer, False) for buffer in launch.outputs()]
        for buffer, is_known in states:
            if buffer.storage is not None:
                earlier = self.unknown.of_storage(buffer.storage)
                self.unknown.set(buffer.storage, None if is_known else earlier or cause)

    def _descriptions(self, launch: Launch) -> list[Json]:
        """Its launch file as it is, and for the case that it is too long."""
        try:
            lowered = launch.lowered(self.limits.max_trips)
            return [_launch_file.describe(launch, self.unknown, it) for it in ([], lowered)]
        except UnsupportedLaunch as reason:
            print(f"{launch.kernel.name} gets no launch file: {reason}", file=sys.stderr)
            return []

    def _keep(self, kernel: Kernel, file: Path, description: Json) -> None:
        """A kernel's first launch lies beside its file, and each other beside a copy."""
        text, first = json.dumps(description), file.with_suffix(".launch.json")
        if first.exists() and first.read_text(encoding="utf-8") != text:
            name = f"{kernel.stem}.{kernel.extension}"
            file = self.session.save(kernel.metadata.hash + text, kernel.arch, name, kernel.text)
        file.with_suffix(".launch.json").write_text(text, encoding="utf-8")

    def skip_comparison(self, cause: Cause) -> None:
        """Notes that a comparison has passed unseen, since its values were not computed."""
        if cause.file and Path(cause.file).is_relative_to(self.session.folder):
            what = f"comparisons with the results of {cause.what}, which were taken to hold"
            self.session.ask(unchecked={"file": cause.file, "what": what})
        else:
            # No kernel of this report could carry that note.
            self._invent(cause)

    def read(self, cause: Cause) -> bool | None:
        """Notes that the host reads an unknown value.

        If an `assert` does, it returns the truth value with which that most likely holds.
        """
        if assertion := enclosing_assertion():
            self.excused_reads += 1
            self.skip_comparison(cause)
            test = assertion.test
            return not (isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not))
        self._invent(cause)
        return None

    def _invent(self, cause: Cause) -> None:
        self.session.has_invented_data = True
        clause = f"the host has read the results of {cause.what}, which was not computed"
        self.session.ask(unknown_results=clause)


def _unchecked(launch: Launch, circumstances: Circumstances) -> Iterator[str]:
    yield from circumstances.unchecked
    if circumstances.stream:
        yield "races with work in other streams"
    if getattr(launch.kernel.metadata, "launch_pdl", False):
        yield "races with the launch before it, which `launch_pdl` lets it overlap"
