"""Kernels whose launches have every kind of argument."""

import triton
import triton.language as tl


@triton.heuristics({"BLOCK": lambda args: triton.next_power_of_2(args["shape"][1])})
@triton.jit
def row_sum(x, out, shape, scale, bias, negate, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    total = (
        tl.sum(tl.load(x + tl.program_id(0) * shape[1] + columns, columns < shape[1], 0.0)) * scale
    )
    if bias is not None:
        total += tl.load(bias)
    tl.store(out + tl.program_id(0), tl.where(negate, -total, total))


@triton.jit
def segment_sum(x, ends, out, BLOCK: tl.constexpr):
    total = 0.0
    for start in range(0, tl.load(ends + tl.program_id(0)), BLOCK):
        total += tl.sum(tl.load(x + start + tl.arange(0, BLOCK)))
    tl.store(out + tl.program_id(0), total)


@triton.jit
def fill(ends, value):
    tl.store(ends + tl.program_id(0), value)


@triton.jit
def double_tile(source, target):
    target.store([0, 0], source.load([0, 0]) * 2)


@triton.jit
def shift(source, target, by, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + index, tl.load(source + index + by))


@triton.jit
def scatter(target, places):
    tl.store(target + tl.load(places + tl.program_id(0)), tl.program_id(0))


@triton.autotune(
    configs=[triton.Config({"STEP": step}, num_warps=1) for step in (1, 2, 3)], key=["n"]
)
@triton.jit
def advance(counts, n, STEP: tl.constexpr):
    at = counts + tl.program_id(0)
    tl.store(at, tl.load(at) + STEP)


@triton.jit
def copy_through_table(table):
    source = tl.load(table).to(tl.pointer_type(tl.float32))
    target = tl.load(table + 1).to(tl.pointer_type(tl.float32))
    tl.store(target + tl.arange(0, 8), tl.load(source + tl.arange(0, 8)))


@triton.jit
def slow_count(source, result, n):
    total = tl.load(source)
    for step in range(n):
        total = (total * 3 + step) % 1000
    tl.store(result + tl.program_id(0), total)


@triton.jit
def dot_product(a, b, result):
    offsets = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(result + tl.program_id(0), tl.sum(tl.load(a + offsets) * tl.load(b + offsets)))


@triton.jit
def square(source, result):
    offsets = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tile = tl.load(source + offsets)
    tl.store(result + offsets, tl.dot(tile, tile))
