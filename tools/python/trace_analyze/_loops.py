"""Shortens long loops by lowering the integer arguments that end them.

The compiled code stays as it is, and still runs its prologue, its steady state and its epilogue.
A lowered value keeps its low bits, and so its alignment and its ragged last tile.
"""

from __future__ import annotations

from collections.abc import Sequence

from ._ir import STATEMENT, follow

BY_BUDGET = -1
"""In place of a number of trips: as many as the budget affords."""
LEAST_TRIPS = 64
# The statements of IR that a loop may run over all its trips.
STATEMENT_BUDGET = 20_000
# Triton specialises on multiples of 16, so a lowered value must keep at least its last four bits.
LEAST_VALUE = 32


def affordable_trips(ir: str) -> int:
    """The bound on the loops of this kernel. A small one gets more trips than a large one."""
    statements = sum(1 for line in ir.splitlines() if STATEMENT.match(line))
    return max(LEAST_TRIPS, STATEMENT_BUDGET // max(statements, 1))


def shortened(
    ir: str, numbers: Sequence[int | None], grid: Sequence[int], max_trips: int
) -> list[int | None]:
    """`numbers`, with the largest that ends a long loop lowered until no loop is long."""
    lowered = list(numbers)
    while max_trips:
        long_loops = [
            loop for loop in follow(ir, lowered, grid).loops if (loop.number or 0) > max_trips
        ]
        choices = [(lowered[index] or 0, index) for loop in long_loops for index in loop.arguments]
        value, index = max(choices, default=(0, 0))
        if value < LEAST_VALUE:
            break
        half = 1 << (value.bit_length() - 2)
        lowered[index] = half + value % half
    return lowered
