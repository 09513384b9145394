"""Happens-before over a kernel's source. It shares nothing with the simulators or the analyzer.

Each access of each thread is one bit, and what a thread is ordered after is a set of those bits.
The blocks run one after another, which is an order that their waits allow.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import or_

from statements import THREADS, Access, Barrier, Fence, Kernel, Post, Wait
from targets import Leniency, Target
from verdicts import Expected

SMALLEST_WIDTH = 2


@cache
def function(expression: str) -> Callable[[int, int, int], int]:
    made: Callable[[int, int, int], int] = eval(f"lambda t, b, i: {expression}")
    return made


@dataclass
class Thread:
    follows: int = 0
    """The accesses that happen before its next one."""
    released: int = 0
    """Those that a fence has released, so that a relaxed flag passes them on."""
    observed: int = 0
    """Those that relaxed flags have brought, and that a fence would acquire."""


@dataclass
class Cell:
    """The accesses that have touched some bytes."""

    reads: int = 0
    writes: int = 0
    atomics: int = 0
    narrow_atomics: int = 0


class Execution:
    def __init__(self, leniency: Leniency) -> None:
        self.leniency = leniency
        self.cells: defaultdict[tuple[bool, int, int], Cell] = defaultdict(Cell)
        self.flags: defaultdict[int, int] = defaultdict(int)
        self.next_bit = 1
        self.earlier_blocks = 0
        self.has_race = False

    def run_block(self, kernel: Kernel, b: int) -> None:
        self.earlier_blocks = self.next_bit - 1
        distinct = [Thread() for _ in range(THREADS // self.leniency.lockstep)]
        threads = [distinct[t // self.leniency.lockstep] for t in range(THREADS)]
        for statement, i in kernel.unrolled():
            active = [t for t in range(THREADS) if function(statement.when)(t, b, i)]
            if isinstance(statement, Barrier):
                for first in active[:: statement.threads]:
                    meet(threads[first : first + statement.threads])
                continue
            for t in active:
                if isinstance(statement, Access):
                    self.access(threads[t], statement, t, b, i)
                elif isinstance(statement, Fence):
                    fence(threads[t], statement)
                else:
                    self.use_flag(threads[t], statement)

    def access(self, thread: Thread, access: Access, t: int, b: int, i: int) -> None:
        tile = b if access.tile is None else function(access.tile)(t, b, i)
        start = function(access.index)(t, b, i) * access.width
        bit = self.next_bit
        self.next_bit <<= 1
        follows = thread.follows
        if access.action == "write" and not self.leniency.writes_need_acquire:
            follows |= thread.observed
        if (
            access.action == "swap_and_keep"
            and access.tile is None
            and self.leniency.shared_guesses
        ):
            access = replace(access, action="swap")
        for offset in range(start, start + access.width, SMALLEST_WIDTH):
            cell = self.cells[access.tile is None, tile, offset]
            conflicts = self.record(cell, access, bit)
            self.has_race |= conflicts & follows != conflicts
        thread.follows |= bit

    def record(self, cell: Cell, access: Access, bit: int) -> int:
        """Adds an access to a cell, and gives the earlier ones that conflict with it."""
        conflicts = cell.writes
        if access.action != "read":
            conflicts |= cell.reads
        if access.action in ("read", "write", "swap_and_keep"):
            conflicts |= cell.atomics
        elif access.scope == "block" and not self.leniency.scopes:
            conflicts |= cell.atomics & self.earlier_blocks
            cell.narrow_atomics |= bit
        else:
            conflicts |= cell.narrow_atomics & self.earlier_blocks
        if access.action in ("read", "swap_and_keep"):
            cell.reads |= bit
        if access.action == "write":
            cell.writes |= bit
        elif access.action != "read":
            cell.atomics |= bit
        return conflicts

    def use_flag(self, thread: Thread, use: Post | Wait) -> None:
        # Every flag joins two blocks, so one of a block's scope is a race itself.
        self.has_race |= use.scope == "block" and not self.leniency.scopes
        orders = use.is_ordered and use.scope != "block"
        if isinstance(use, Post):
            releases = orders or self.leniency.releases
            self.flags[use.flag] |= thread.follows if releases else thread.released
        elif orders or self.leniency.acquires:
            thread.follows |= self.flags[use.flag]
        else:
            thread.observed |= self.flags[use.flag]


def meet(threads: list[Thread]) -> None:
    """Fences are sequentially consistent, so a barrier ties one thread's to another's flag."""
    follows = reduce(or_, (it.follows for it in threads))
    released = reduce(or_, (it.released for it in threads))
    observed = reduce(or_, (it.observed for it in threads))
    for thread in threads:
        thread.follows = follows
        thread.released = released
        thread.observed = observed


def fence(thread: Thread, statement: Fence) -> None:
    if statement.scope != "block":
        thread.follows |= thread.observed
        thread.released = thread.follows


@cache
def has_race(kernel: Kernel, leniency: Leniency) -> bool:
    execution = Execution(leniency)
    for block in range(kernel.blocks):
        execution.run_block(kernel, block)
        if execution.has_race:
            return True
    return False


def is_correct(kernel: Kernel) -> bool:
    return not has_race(kernel, Leniency())


def expected(kernel: Kernel, target: Target) -> Expected:
    if is_correct(kernel):
        return Expected.CORRECT
    if has_race(kernel, replace(target.leniency, acquires=True)):
        return Expected.RACY
    return Expected.UNACQUIRED if has_race(kernel, target.leniency) else Expected.OPEN
