"""A kernel as Triton has compiled it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from triton.runtime.cache import get_cache_manager

from ._ir import follow
from ._loops import BY_BUDGET, affordable_trips, shortened

# The compile options that tell configs apart, each with the value at which a label leaves it out.
OPTIONS = {
    "num_warps": None,
    "num_stages": None,
    "num_ctas": 1,
    "maxnreg": None,
    "waves_per_eu": 0,
    "matrix_instr_nonkdim": 0,
    "kpack": 1,
}
LONGEST_CONSTANT = 40
LONGEST_FILE_NAME = 150  # where Triton cuts a kernel's name


@dataclass(frozen=True)
class Lowered:
    """An integer parameter with a value that ends a long loop sooner."""

    position: int
    value: int
    trips: int


class Kernel:
    def __init__(self, source: Any, metadata: Any) -> None:
        self.source, self.metadata = source, metadata
        self.name: str = metadata.name
        self.stem: str = source.name[:LONGEST_FILE_NAME]
        is_amd = metadata.target.backend == "hip"
        self.arch: str = metadata.target.arch if is_amd else f"sm_{metadata.target.arch}"
        self.extension = "amdgcn" if is_amd else "ptx"
        self.text = self._artifact(self.extension)
        self._ir = self._artifact("ttir") or self._artifact("ttgir")

    def _artifact(self, extension: str) -> str:
        path = get_cache_manager(self.metadata.hash).get_file(f"{self.stem}.{extension}")
        return Path(path).read_text(encoding="utf-8") if path else ""

    @cached_property
    def label(self) -> str:
        """Its constants and options, as a `triton.Config` spells them."""
        parameters = getattr(getattr(self.source, "fn", None), "params", [])
        pairs = [
            (it.name, self.source.constants.get((it.num,))) for it in parameters if it.is_constexpr
        ]
        pairs += [
            (name, getattr(self.metadata, name))
            for name, usual in OPTIONS.items()
            if getattr(self.metadata, name, usual) != usual
        ]
        values = [getattr(value, "value", value) for _, value in pairs]
        texts = [str(getattr(value, "__name__", value))[:LONGEST_CONSTANT] for value in values]
        return ", ".join(f"{name}={text}" for (name, _), text in zip(pairs, texts, strict=True))

    def may_write(self, numbers: Sequence[int | None], grid: Sequence[int]) -> set[int]:
        """The positions of the parameters that it may store through."""
        return follow(self._ir, numbers, grid).written if self._ir else set(range(len(numbers)))

    def multiply_adds(self, numbers: Sequence[int | None], grid: Sequence[int]) -> int:
        """Those of all programs, if each has as many as the first."""
        return _multiply_adds(self._ir, tuple(numbers), tuple(grid)) * math.prod(grid)

    def lowered(
        self, numbers: Sequence[int | None], grid: Sequence[int], max_trips: int
    ) -> list[Lowered]:
        """What makes each loop end within `max_trips`."""
        return _lowered(self._ir, tuple(numbers), tuple(grid), max_trips)


@lru_cache(maxsize=256)
def _multiply_adds(ir: str, numbers: tuple[int | None, ...], grid: tuple[int, ...]) -> int:
    return follow(ir, numbers, grid).multiply_adds if "tt.dot" in ir else 0


@lru_cache(maxsize=256)
def _lowered(
    ir: str, numbers: tuple[int | None, ...], grid: tuple[int, ...], max_trips: int
) -> list[Lowered]:
    if "scf.for" not in ir:
        return []
    trips = affordable_trips(ir) if max_trips == BY_BUDGET else max_trips
    return [
        Lowered(position, value, trips)
        for position, value in enumerate(shortened(ir, numbers, grid, trips))
        if value is not None and value != numbers[position]
    ]
