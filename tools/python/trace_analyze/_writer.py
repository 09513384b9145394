"""Writes the text form of a trace, for a model or a simulator in Python.

Names and options are those of `docs/text-form.md`, with `_` for `-`. The command checks them.
"""

from __future__ import annotations

import inspect
import json
import linecache
import os
import threading
from dataclasses import dataclass
from types import TracebackType

Option = int | str | bool | None


@dataclass(frozen=True)
class Declared:
    """A memory, a queue or an object of a trace."""

    identifier: str


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _options(options: dict[str, Option]) -> str:
    """`True` is a bare switch. `False` and `None` are left out."""
    words = []
    for key, value in options.items():
        key = key.rstrip("_").replace("_", "-")
        if value is True:
            words.append(f" {key}")
        elif isinstance(value, str):
            words.append(f" {key}={_quoted(value)}")
        elif value is not None and value is not False:
            words.append(f" {key}={value}")
    return "".join(words)


class TraceWriter:
    """A trace of one group, written as it goes. Threads may share it.

    Declare agents and memories before the first step. Each step's site is the line that made it.
    The file is refused as cut short until it is closed.
    """

    def __init__(self, path: str | os.PathLike[str], *, hertz: int | None = None) -> None:
        """`hertz` is the rate of the cycles that steps are given."""
        self._file = open(path, "w", encoding="utf-8", errors="replace")  # noqa: SIM115
        self._lock = threading.RLock()
        self._agents: list[Agent] = []
        self._declared = 0
        self._sites: dict[tuple[str, int, str], str] = {}
        self._write("trace 1 sealed")
        self._write("header" + _options({"producer": "trace_analyze.TraceWriter", "hertz": hertz}))

    def agent(self, name: str, **options: Option) -> Agent:
        """Declares something with a program order of its own."""
        agent = Agent(self, self.declare("agent", name, **options).identifier)
        self._agents.append(agent)
        return agent

    def memory(self, name: str, size: int) -> Declared:
        """Declares a checked memory of `size` bytes."""
        return self.declare("memory", name, bytes=size)

    def declare(self, kind: str, name: str, **options: Option) -> Declared:
        """Declares a `barrier`, `semaphore`, `mutex` or any other kind of the text form."""
        with self._lock:
            self._declared += 1
            identifier = f"n{self._declared}"
            self._write(
                f"{kind.replace('_', '-')} {identifier}{_options({'name': name, **options})}"
            )
        return Declared(identifier)

    def close(self) -> None:
        """Ends the trace. Each agent that is not stuck exits."""
        if not self._file.closed:
            self._write("end trace")
            self._file.close()

    def __enter__(self) -> TraceWriter:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # A run that an exception cut short must not pass for a whole one.
        if error is not None and not self._file.closed:
            for agent in self._agents:
                if not agent._has_ended:
                    self._write(f"{agent._identifier} running")
        self.close()

    def _write(self, line: str) -> None:
        with self._lock:
            self._file.write(line + "\n")

    def _site(self, operation: str) -> str:
        """The site of the first caller outside this module, declared when it is first seen."""
        frame = inspect.currentframe()
        while frame and frame.f_globals is globals():
            frame = frame.f_back
        file = frame.f_code.co_filename if frame else "(unknown)"
        line = frame.f_lineno if frame else 1
        with self._lock:
            if (file, line, operation) not in self._sites:
                site = f"s{len(self._sites)}"
                self._sites[file, line, operation] = site
                text = linecache.getline(file, line).rstrip() or None
                self._write(f"site {site} {_quoted(operation)}")
                self._write(
                    f"source {site} {_quoted(file)}{_options({'line': line, 'text': text})}"
                )
            return self._sites[file, line, operation]


class Agent:
    """The steps of one agent, in its program order. `TraceWriter.agent` makes one.

    A wait is recorded once it has returned, or with `stuck=True` if it never does. For `stalls`,
    give a wait its `begin` and `end`, and what ends waits its `cycle`.
    """

    def __init__(self, trace: TraceWriter, identifier: str) -> None:
        self._trace = trace
        self._identifier = identifier
        self._has_ended = False

    def read(self, memory: Declared, offset: int, size: int, **options: Option) -> None:
        self.step("read", memory, f"{offset}:{size}", **options)

    def write(self, memory: Declared, offset: int, size: int, **options: Option) -> None:
        self.step("write", memory, f"{offset}:{size}", **options)

    def post(self, on: Declared, count: int = 1, *, cycle: int | None = None) -> None:
        """Adds to a semaphore, or pushes pages."""
        self._signal("post", on, cycle, count=count)

    def get(self, on: Declared, count: int = 1, *, cycle: int | None = None) -> None:
        """Takes from a semaphore without blocking, or pops pages."""
        self._signal("get", on, cycle, count=count)

    def signal(self, on: Declared, *, cycle: int | None = None, **options: Option) -> None:
        """Arrives at a phase barrier."""
        self._signal("signal", on, cycle, **options)

    def store(self, on: Declared, value: int, *, cycle: int | None = None) -> None:
        """Gives a flag a value."""
        self._signal("store", on, cycle, value=value)

    def unlock(self, on: Declared, *, cycle: int | None = None) -> None:
        self._signal("unlock", on, cycle)

    def wait(
        self, on: Declared, *, begin: int | None = None, end: int | None = None, **options: Option
    ) -> None:
        """Waits for `at_least=1`, or for `equal=`, `room=`, `parity=` or another condition."""
        self._wait("wait", on, begin, end, **options)

    def meet(
        self, on: Declared, *, begin: int | None = None, end: int | None = None, **options: Option
    ) -> None:
        """Arrives at a barrier and waits."""
        self._wait("meet", on, begin, end, **options)

    def lock(
        self, on: Declared, *, begin: int | None = None, end: int | None = None, **options: Option
    ) -> None:
        self._wait("lock", on, begin, end, **options)

    def step(self, operation: str, *operands: Declared | str, **options: Option) -> None:
        """Records any step of the text form. An operand that is a string is written as it is."""
        self._write(operation, operation, operands, options)
        is_last = operation in ("done", "exit", "unknown", "lost") or bool(options.get("stuck"))
        self._has_ended = is_last

    def _signal(self, operation: str, on: Declared, cycle: int | None, **options: Option) -> None:
        if cycle is not None:
            self._write(operation, "time signal", (on,), {"begin": cycle, "cycles": 0})
        self.step(operation, on, **options)

    def _wait(
        self, operation: str, on: Declared, begin: int | None, end: int | None, **options: Option
    ) -> None:
        if begin is not None:
            activity = "time meet" if operation == "meet" else "time wait"
            cycles = None if end is None else end - begin
            self._write(operation, activity, (on,), {"begin": begin, "cycles": cycles})
        self.step(operation, on, **options)

    def _write(
        self,
        operation: str,
        verb: str,
        operands: tuple[Declared | str, ...],
        options: dict[str, Option],
    ) -> None:
        words = [it.identifier if isinstance(it, Declared) else it for it in operands]
        statement = " ".join([self._identifier, verb.replace("_", "-"), *words])
        self._trace._write(f"{statement}{_options(options)} at={self._trace._site(operation)}")
