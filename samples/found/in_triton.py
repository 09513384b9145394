"""Correct kernels into which Triton compiles races."""

import torch
import triton
import triton.language as tl
from driver import normal, run_one_of


@triton.jit
def attention(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, length: tl.tensor, ROWS: tl.constexpr
) -> None:
    """One head of 64 dimensions, with a running softmax over tiles of 64 keys."""
    rows, dims = tl.arange(0, ROWS), tl.arange(0, 64)
    query = tl.load(q + rows[:, None] * 64 + dims[None, :])
    peak = tl.full((ROWS,), -1.0e30, tl.float32)
    mass = tl.zeros((ROWS,), tl.float32)
    mixed = tl.zeros((ROWS, 64), tl.float32)
    for start in range(0, length, 64):
        keys = start + tl.arange(0, 64)
        score = tl.dot(query, tl.load(k + keys[None, :] * 64 + dims[:, None])) * 0.125
        new_peak = tl.maximum(peak, tl.max(score, 1))
        fade = tl.exp2(peak - new_peak)
        weight = tl.exp2(score - new_peak[:, None])
        mass = mass * fade + tl.sum(weight, 1)
        value = tl.load(v + keys[:, None] * 64 + dims[None, :])
        mixed = tl.dot(weight.to(value.dtype), value, mixed * fade[:, None])
        peak = new_peak
    tl.store(out + rows[:, None] * 64 + dims[None, :], mixed / mass[:, None])


def attend(rows: int, warps: int = 8, stages: int = 4) -> None:
    """Four stages and eight waves select the ping-pong schedule on gfx950."""
    q, out = normal(2, rows, 64, dtype=torch.float16)
    k, v = normal(2, 512, 64, dtype=torch.float16)
    attention[(1,)](q, k, v, out, 512, rows, num_warps=warps, num_stages=stages)


def late_wait() -> None:
    attend(256)


def shared_scratch() -> None:
    attend(128)


def unfenced_copy() -> None:
    attend(128, warps=4, stages=3)


if __name__ == "__main__":
    run_one_of(late_wait, shared_scratch, unfenced_copy)
