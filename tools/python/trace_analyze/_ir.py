"""One pass over Triton's IR that follows a kernel's arguments to its loops and its stores.

It evaluates the first trip of program 0. It does not follow values out of branches, through calls
or through memory, so a loop that they bound is not seen, and a pointer that goes there counts as
written.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

NAME = r"%[\w$.-]+"
STATEMENT = re.compile(rf"\s*(?:({NAME}(?:, {NAME})*)(?::\d+)? = )?\"?([a-z]+\.[\w.]+)\"?(.*)")
# The sizes of a product's first factor, and the last size of its second.
FACTORS = re.compile(r"tensor<((?:\d+x)+).* \* tensor<(?:\d+x)*(\d+)x")

# What may take a pointer and write nothing through it. Any other operation counts as a store, since
# Gluon has many of its own.
PASSES_ON = (
    "arith.",
    "scf.for",
    "scf.if",
    "math.",
    "tt.addptr",
    "tt.advance",
    "tt.make_",
    "tt.splat",
)
RESHAPES = ("broadcast", "expand_dims", "reshape", "trans", "convert_layout", "cast", "_to_ptr")
READS = ("load", "gather", "global_to_local", "prefetch", "print", "assert")
STORES = ("tt.store", "tt.descriptor_", "tt.atomic_")
CASTS = {"arith.extsi", "arith.extui", "arith.trunci", "arith.bitcast", "arith.index_cast"}
ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.andi": operator.and_,
    "arith.minsi": min,
    "arith.maxsi": max,
    "arith.divsi": lambda a, b: a // (b or 1),
    "arith.remsi": lambda a, b: a % (b or 1),
    "arith.ceildivsi": lambda a, b: -(-a // (b or 1)),
    "arith.shrsi": lambda a, b: a >> (b % 64),
    "arith.shli": lambda a, b: a << (b % 64),
}


@dataclass(frozen=True)
class Value:
    number: int | None = None
    arguments: frozenset[int] = frozenset()
    """The positions of the arguments that it is computed from."""


@dataclass
class Flow:
    loops: list[Value] = field(default_factory=list)
    """Each loop's trips, with the arguments behind its end."""
    written: set[int] = field(default_factory=set)
    """The arguments that may be written through."""
    multiply_adds: int = 0
    """Those of its products. A loop whose trips are not known counts as one trip."""


def follow(ir: str, numbers: Sequence[int | None], grid: Sequence[int]) -> Flow:
    """`numbers` has the value of each integer argument, and None for the others."""
    head, _, body = ir.partition("tt.func public")[2].partition("\n")
    parameters = enumerate(zip(re.findall(rf"({NAME}): ", head), numbers, strict=False))
    values = {name: Value(number, frozenset([index])) for index, (name, number) in parameters}
    flow = Flow()
    # For the indent of each open `scf.for`'s body, what its variables held on entry.
    carried: dict[int, list[Value]] = {}
    # Likewise, how often that body runs.
    repeats: dict[int, int] = {}
    for line in body.partition("tt.func ")[0].splitlines():
        if not (statement := STATEMENT.match(line)):
            continue
        results, op, rest = statement.groups("")
        bound = re.findall(rf"({NAME}) = ({NAME})", rest)
        operands = [
            values.get(name, Value()) for name in re.findall(NAME, re.sub(f"{NAME} = ", "", rest))
        ]
        for name, first in bound:
            values[name] = values.get(first, Value())
        trips = _trips(*(it.number for it in operands[:3])) if op == "scf.for" else 0
        if trips:
            flow.loops.append(Value(trips, operands[1].arguments))
        indent = len(line) - len(line.lstrip())
        repeats[indent + 2] = repeats.get(indent, 1) * (trips or 1)
        if op.startswith("tt.dot") and (factors := FACTORS.search(rest)):
            sizes = [*factors[1].split("x")[:-1], factors[2]]
            flow.multiply_adds += math.prod(map(int, sizes)) * repeats.get(indent, 1)
        if op == "scf.yield" and len(entered := carried.get(indent, [])) == len(operands):
            # A variable that comes back with another pointer may be stored through next time.
            pairs = zip(operands, entered, strict=True)
            flow.written.update(*(new.arguments - old.arguments for new, old in pairs))
        elif not op.startswith(PASSES_ON) and not any(it in op for it in RESHAPES + READS):
            targets = operands[:1] if op.startswith(STORES) else operands
            flow.written.update(*(target.arguments for target in targets))
        carried[indent + 2] = operands[3:] if op == "scf.for" else []
        arguments = frozenset[int]().union(*(operand.arguments for operand in operands))
        is_loaded = op.startswith("tt.atomic_") or op.endswith(("load", "gather"))
        result = Value() if is_loaded else Value(_number(op, rest, operands, grid), arguments)
        values.update(dict.fromkeys(results.split(", "), result))
    return flow


def _trips(start: int | None, end: int | None, step: int | None) -> int:
    return 0 if end is None or not step else max(0, -((start or 0) - end) // step)


def _number(op: str, rest: str, operands: Sequence[Value], grid: Sequence[int]) -> int | None:
    numbers = [operand.number for operand in operands]
    if op == "arith.constant":
        return int(found[1]) if (found := re.match(r" (-?\d+) : i", rest)) else None
    if op == "tt.get_program_id":
        return 0
    if op == "tt.get_num_programs":
        return dict(zip("xyz", grid, strict=True)).get(rest.strip()[:1])
    if op in CASTS:
        return numbers[0]
    if op in ARITHMETIC and numbers[0] is not None and numbers[1] is not None:
        return ARITHMETIC[op](numbers[0], numbers[1])
    return None
