"""The tensors that hold wrong values, because what should have filled them was not computed.

Invariant: a value that leaves such a tensor for the host makes the run incomplete, unless it is
only printed or compared. A comparison then passes, and the report names it as not checked.
"""

from __future__ import annotations

import ast
import functools
import linecache
import sys
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

OWN_PACKAGES = ("torch", __package__)


@dataclass(frozen=True)
class Cause:
    what: str
    """Such as "launch 3 (`gemm`)"."""
    file: str | None = None
    """The saved kernel of that launch."""


class Unknown:
    """Follows such values by storage."""

    def __init__(self) -> None:
        self._causes: weakref.WeakKeyDictionary[Any, Cause] = weakref.WeakKeyDictionary()

    def __bool__(self) -> bool:
        return bool(self._causes)

    def set(self, storage: Any, cause: Cause | None) -> None:
        if cause:
            self._causes[storage] = cause
        else:
            self._causes.pop(storage, None)

    def of_storage(self, storage: Any) -> Cause | None:
        return None if storage is None else self._causes.get(storage)

    def cause(self, value: object) -> Cause | None:
        """That of the first unknown tensor in `value`."""
        return next(filter(None, map(self._causes.get, storages(value))), None) if self else None


def storages(value: Any) -> Iterator[Any]:
    """Those of a tensor, or of the tensors in a collection."""
    if isinstance(value, list | tuple | dict):
        items: Iterable[Any] = value.values() if isinstance(value, dict) else value
        for item in items:
            yield from storages(item)
    elif hasattr(value, "untyped_storage") and not isinstance(value, type):
        try:
            yield value.untyped_storage()
        except (NotImplementedError, RuntimeError):
            # A sparse or a batched tensor has none.
            return


def enclosing_assertion() -> ast.Assert | None:
    """The `assert` statement that has called PyTorch, if it was one."""
    frame: FrameType | None = sys._getframe()
    while frame and (frame.f_globals.get("__package__") or "").partition(".")[0] in OWN_PACKAGES:
        frame = frame.f_back
    return _assertions(frame.f_code.co_filename).get(frame.f_lineno) if frame else None


@functools.cache
def _assertions(file: str) -> dict[int, ast.Assert]:
    """By each line that holds nothing else."""
    lines = linecache.getlines(file)
    try:
        statements = [it for it in ast.walk(ast.parse("".join(lines))) if isinstance(it, ast.stmt)]
    except SyntaxError:
        return {}
    shared = {it.lineno for it in statements if not isinstance(it, ast.Assert)}
    return {
        line: statement
        for statement in statements
        if isinstance(statement, ast.Assert)
        for line in range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)
        if line not in shared
    }
