"""The language of generated kernels.

An expression is text that means the same in Python, C++ and Triton. It may use the thread `t`, the
block `b` and the trip `i`.
"""

from dataclasses import dataclass
from typing import Literal

THREADS = 128
TILE_BYTES = 4096
"""The size of shared memory, and of each block's tile of global memory."""
FLAG_WORDS = 64
"""The distance between two flags."""
ALWAYS = "1 == 1"

Scope = Literal["block", "device", "system"]
Action = Literal["read", "write", "add", "swap", "swap_and_keep"]
"""`add` is atomic. `swap` is a loop of compare-and-swap whose first guess is a plain load, and
`swap_and_keep` also uses that guess afterwards.
"""


@dataclass(frozen=True)
class Access:
    action: Action
    tile: str | None
    """The number of a tile of global memory, or `None` for shared memory."""
    index: str
    """It counts elements of `width` bytes."""
    width: int = 4
    when: str = ALWAYS
    scope: Scope = "device"


@dataclass(frozen=True)
class Barrier:
    threads: int = THREADS
    """That of the block, or with 32 that of a warp."""
    when: str = ALWAYS


@dataclass(frozen=True)
class Fence:
    scope: Scope
    when: str = ALWAYS


@dataclass(frozen=True)
class Post:
    """Raises a flag by one, or frees a lock."""

    how: Literal["store", "exchange", "add", "unlock"]
    flag: int
    is_ordered: bool
    scope: Scope
    when: str


@dataclass(frozen=True)
class Wait:
    """Spins until a flag has reached `count`, or until it has taken a lock."""

    how: Literal["load", "add", "lock"]
    flag: int
    is_ordered: bool
    scope: Scope
    when: str
    count: int = 1


Statement = Access | Barrier | Fence | Post | Wait


@dataclass(frozen=True)
class Kernel:
    """A block waits only for earlier ones, or for a lock that guards all that it shares."""

    blocks: int
    statements: tuple[Statement, ...]
    loop: range = range(0)
    """The positions of the statements that are repeated."""
    trips: int = 1

    def unrolled(self) -> list[tuple[Statement, int]]:
        """The statements in the order in which they run, each with its `i`."""
        before = self.statements[: self.loop.start]
        body = self.statements[self.loop.start : self.loop.stop]
        after = self.statements[self.loop.stop :]
        trips = [(it, trip) for trip in range(self.trips) for it in body]
        return [*((it, 0) for it in before), *trips, *((it, 0) for it in after)]
