"""A race in Flash Linear Attention (fla-core 0.6.0)."""

import torch
from driver import normal, run_one_of
from fla.ops.hgrn import chunk_hgrn


def hgrn() -> None:
    """Three chunks, forward and backward."""
    x, gate = normal(2, 1, 384, 64, dtype=torch.float32)
    out, _ = chunk_hgrn(x.requires_grad_(), torch.nn.functional.logsigmoid(gate))
    out.sum().backward()


if __name__ == "__main__":
    run_one_of(hgrn)
