"""A plain autotuned matmul. For gfx942, Triton 3.4 to 3.8 compile a race into some configs."""

import torch
import triton
import triton.language as tl


@triton.autotune(
    configs=[
        triton.Config({"TM": 64, "TN": 64, "TK": 32}, num_warps=4, num_stages=2),
        triton.Config({"TM": 128, "TN": 128, "TK": 64}, num_warps=8, num_stages=1),
        triton.Config({"TM": 128, "TN": 128, "TK": 64}, num_warps=8, num_stages=2),
    ],
    key=["m", "n", "k"],
)
@triton.jit
def gemm(a, b, c, m, n, k, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr):
    rows = tl.program_id(0) * TM + tl.arange(0, TM)
    cols = tl.program_id(1) * TN + tl.arange(0, TN)
    total = tl.zeros((TM, TN), tl.float32)
    for step in range(k // TK):
        ks = step * TK + tl.arange(0, TK)
        left = tl.load(a + (rows[:, None] * k + ks[None, :]))
        right = tl.load(b + (ks[:, None] * n + cols[None, :]))
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(c + (rows[:, None] * n + cols[None, :]), total)


def matmul(a, b):
    assert a.is_cuda and a.shape[1] == b.shape[0]
    (m, k), n = a.shape, b.shape[1]
    c = torch.empty((m, n), device=a.device, dtype=a.dtype)
    gemm[lambda config: (m // config["TM"], n // config["TN"])](a, b, c, m, n, k)
    return c


if __name__ == "__main__":
    a = torch.randn(128, 512, device="cuda")
    b = torch.randn(512, 256, device="cuda")
    torch.testing.assert_close(matmul(a, b), a @ b, atol=1e-2, rtol=1e-3)
