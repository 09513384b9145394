"""Prints the CPU seconds of one 1024-cubed fp16 matmul, and fails unless its result is right.

With targets as arguments it is computed and checked for each, and with none it is interpreted.
Imports and compilation are left out of both.
"""

import os
import sys
from collections.abc import Callable
from functools import partial

ARCHS = sys.argv[1:]
os.environ["TRITON_INTERPRET"] = "0" if ARCHS else "1"

import torch  # noqa: E402
import trace_analyze  # noqa: E402
import triton  # noqa: E402
import triton.language as tl  # noqa: E402

SIDE, TILE, DEPTH = 1024, 128, 32
RUNS = 3


@triton.jit
def gemm(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, n: int, TILE: tl.constexpr, DEPTH: tl.constexpr
) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    depths = tl.arange(0, DEPTH)
    left = a + (rows[:, None] * n + depths[None, :])
    right = b + (depths[:, None] * n + columns[None, :])
    total = tl.zeros((TILE, TILE), tl.float32)
    for _ in range(0, n, DEPTH):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left += DEPTH
        right += DEPTH * n
    tl.store(c + (rows[:, None] * n + columns[None, :]), total.to(tl.float16))


def launch(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    n = len(a)
    gemm[n // TILE, n // TILE](a, b, c, n, TILE, DEPTH)


def check(arch: str, *tensors: torch.Tensor) -> None:
    report = trace_analyze.check(launch, *tensors, arch=arch)
    assert report, report.text
    assert report.inputs[0]["launches"] == {"seen": 1, "computed": 1, "checked": 1}, report.text


def cpu_seconds(multiply: Callable[..., None], side: int) -> float:
    """Those of this process, and of the command that it starts and waits for."""
    a, b, c = torch.randn(3, side, side).half().unbind()
    a, b, c = a.clone(), b.clone(), c.clone()
    start = sum(os.times()[:4])
    multiply(a, b, c)
    seconds = sum(os.times()[:4]) - start
    torch.testing.assert_close(c.float(), a.float() @ b.float(), atol=1e-2, rtol=1e-3)
    return seconds


torch.set_num_threads(1)
for multiply in [partial(check, arch) for arch in ARCHS] or [launch]:
    cpu_seconds(multiply, TILE)
    print(min(cpu_seconds(multiply, SIDE) for _ in range(RUNS)))
