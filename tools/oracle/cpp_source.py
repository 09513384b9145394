"""Writes kernels as one program in CUDA or HIP, and as a launch file."""

from collections.abc import Iterator
from typing import Any

from statements import (
    ALWAYS,
    FLAG_WORDS,
    THREADS,
    TILE_BYTES,
    Access,
    Barrier,
    Fence,
    Kernel,
    Post,
    Statement,
    Wait,
)

TYPES = {2: "unsigned short", 4: "unsigned", 8: "Two", 16: "Four"}
TILE_WORDS = TILE_BYTES // 4
EACH_WORD = f"for (int word = t; word < {TILE_WORDS}; word += {THREADS})"


def buffer_bytes(kernel: Kernel) -> dict[str, int]:
    """One more tile than blocks is common to all."""
    tiles = (kernel.blocks + 1) * TILE_BYTES
    return {"data": tiles, "flags": 16 * FLAG_WORDS, "out": 4 * THREADS * kernel.blocks}


def access_text(access: Access, number: int) -> str:
    base = "tile" if access.tile is None else f"(data + ({access.tile}) * {TILE_WORDS})"
    place = f"({TYPES[access.width]} *){base} + ({access.index})"
    value = f"mix(t + {THREADS} * (b + 128 * (i + 32 * {number})))"
    return {
        "read": f"sum = sum * 31 + get(*({place}));",
        "write": f"put({place}, {value});",
        "add": f"ADD({place}, {value}, ORDER(RELAXED), SCOPE_{access.scope});",
        "swap": f"swap({place}, {value});",
        "swap_and_keep": f"sum = sum * 31 + swap({place}, {value});",
    }[access.action]


def flag_text(use: Post | Wait) -> str:
    flag = f"flags + {use.flag * FLAG_WORDS}"
    order = "RELAXED" if not use.is_ordered else "RELEASE" if isinstance(use, Post) else "ACQUIRE"
    manner = f"ORDER({order}), SCOPE_{use.scope}"
    if isinstance(use, Post):
        call = "EXCHANGE" if use.how == "unlock" else use.how.upper()
        return f"{call}({flag}, {int(use.how != 'unlock')}u, {manner});"
    return {
        "load": f"while (LOAD({flag}, {manner}) < {use.count}) {{}}",
        "add": f"while (ADD({flag}, 0u, {manner}) < {use.count}) {{}}",
        "lock": f"for (unsigned old = 0; !SWAP({flag}, &old, 1u, {manner});) old = 0;",
    }[use.how]


def statement_text(statement: Statement, number: int) -> str:
    match statement:
        case Access():
            text = access_text(statement, number)
        case Barrier():
            text = "__syncthreads();" if statement.threads == THREADS else "__syncwarp();"
        case Fence():
            text = f"FENCE_{statement.scope}();"
        case Post() | Wait():
            text = flag_text(statement)
    return text if statement.when == ALWAYS else f"if ({statement.when}) {text}"


def kernel_lines(name: str, kernel: Kernel) -> Iterator[str]:
    """Shared memory is written first and read last, so that no store to it is dead."""
    is_shared = any(isinstance(it, Access) and it.tile is None for it in kernel.statements)
    parameters = "unsigned *data, unsigned *flags, unsigned *out, int trips"
    yield f'extern "C" __global__ void {name}({parameters}) {{'
    yield "  int t = THREAD, b = BLOCK, i = 0;"
    yield "  unsigned sum = 0;"
    if is_shared:
        yield f"  __shared__ __attribute__((aligned(16))) unsigned tile[{TILE_WORDS}];"
        yield f"  {EACH_WORD} tile[word] = word;"
        yield "  __syncthreads();"
    for number, statement in enumerate(kernel.statements):
        if number in kernel.loop[:1]:
            yield "  for (int i = 0; i < trips; i++) {"
        yield "  " * (1 + (number in kernel.loop)) + statement_text(statement, number)
        if number in kernel.loop[-1:]:
            yield "  }"
    if is_shared:
        yield "  __syncthreads();"
        yield f"  {EACH_WORD} sum += tile[word];"
    yield f"  out[b * {THREADS} + t] = sum;"
    yield "}\n"


def program(kernels: dict[str, Kernel]) -> str:
    """It launches each kernel on fresh buffers, and prints a digest of what that leaves in them."""
    lines = ['#include "portable.h"\n']
    for name, kernel in kernels.items():
        lines += kernel_lines(name, kernel)
    lines += ["int main() {", "  unsigned *data, *flags, *out;"]
    for name, kernel in kernels.items():
        sizes = buffer_bytes(kernel)
        digests = " ^ ".join(f"digest({buffer}, {size})" for buffer, size in sizes.items())
        lines += [
            *(f"  {buffer} = filled({size}, 0);" for buffer, size in sizes.items()),
            f"  {name}<<<{kernel.blocks}, {THREADS}>>>(data, flags, out, {kernel.trips});",
            f'  printf("digest {name} %08x\\n", {digests});',
        ]
    return "\n".join([*lines, "}\n"])


def launch(name: str, kernel: Kernel) -> dict[str, Any]:
    buffers = [
        {"name": buffer, "type": "ptr", "bytes": size, "fill": "zero"}
        for buffer, size in buffer_bytes(kernel).items()
    ]
    return {
        "kernel": name,
        "grid": [kernel.blocks],
        "block": [THREADS],
        "shared_bytes": 0,
        "args": [*buffers, {"name": "trips", "type": "i32", "value": kernel.trips}],
    }
