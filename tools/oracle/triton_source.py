"""Writes kernels as a Triton script. A tensor has as many elements as a block has threads, so
element `t` belongs to thread `t`.
"""

from collections.abc import Iterator

from statements import (
    ALWAYS,
    FLAG_WORDS,
    THREADS,
    TILE_BYTES,
    Access,
    Barrier,
    Kernel,
    Post,
    Statement,
    Wait,
)
from targets import Target

SCOPES = {"block": "cta", "device": "gpu", "system": "sys"}
TILE_WORDS = TILE_BYTES // 4
HEAD = """import torch
import triton
import triton.language as tl


def zeros(count):
    return torch.zeros(count, dtype=torch.int32, device="cuda")

"""


def access_text(access: Access, number: int) -> str:
    place = f"data + ({access.tile}) * {TILE_WORDS} + (({access.index}) + 0 * t)"
    value = f"1 + t + {THREADS} * (b + 128 * (i + 32 * {number}))"
    mask = f"(t >= 0) & ({access.when})"
    scope = SCOPES[access.scope]
    return {
        "read": f"total = total * 31 + tl.load({place}, {mask}, 0)",
        "write": f"tl.store({place}, {value}, {mask})",
        "add": f"tl.atomic_add({place}, {value}, {mask}, sem='relaxed', scope='{scope}')",
    }[access.action]


def flag_text(use: Post | Wait) -> str:
    flag = f"flags + {use.flag * FLAG_WORDS}"
    order = "relaxed" if not use.is_ordered else "release" if isinstance(use, Post) else "acquire"
    manner = f"sem='{order}', scope='{SCOPES[use.scope]}'"
    if isinstance(use, Post):
        call = "add" if use.how == "add" else "xchg"
        return f"tl.atomic_{call}({flag}, {int(use.how != 'unlock')}, {manner})"
    if use.how == "lock":
        return f"while tl.atomic_cas({flag}, 0, 1, {manner}) != 0: pass"
    return f"while tl.atomic_add({flag}, 0, {manner}) < {use.count}: pass"


def statement_lines(statement: Statement, number: int) -> list[str]:
    if isinstance(statement, Access):
        return [access_text(statement, number)]
    assert isinstance(statement, Barrier | Post | Wait), "Triton has no fence"
    text = "tl.debug_barrier()" if isinstance(statement, Barrier) else flag_text(statement)
    # Triton gives an atomic on a scalar to the first thread.
    when = statement.when.replace(" & (t == 0)", "")
    return [text] if when in (ALWAYS, f"({ALWAYS})") else [f"if {when}:", f"    {text}"]


def kernel_lines(name: str, kernel: Kernel, target: Target) -> Iterator[str]:
    yield f"@triton.jit\ndef {name}(data, flags, out, trips):"
    yield f"    t, b, i = tl.arange(0, {THREADS}), tl.program_id(0), 0"
    yield "    total = 0 * t"
    for number, statement in enumerate(kernel.statements):
        if number in kernel.loop[:1]:
            yield "    for trip in range(trips):\n        i = trip"
        indent = "    " * (1 + (number in kernel.loop))
        yield from (indent + line for line in statement_lines(statement, number))
        if number in kernel.loop[-1:]:
            yield "    i = 0"
    yield f"    tl.store(out + b * {THREADS} + t, total)\n\n"
    sizes = (kernel.blocks + 1) * TILE_WORDS, 4 * FLAG_WORDS, THREADS * kernel.blocks
    buffers = ", ".join(f"zeros({size})" for size in sizes)
    warps = THREADS // target.lanes
    yield f"{name}[({kernel.blocks},)]({buffers}, {kernel.trips}, num_warps={warps})\n\n"


def script(kernels: dict[str, Kernel], target: Target) -> str:
    lines = (line for name, it in kernels.items() for line in kernel_lines(name, it, target))
    return "\n".join([HEAD, *lines])
