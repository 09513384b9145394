"""A race in Megatron Core 0.19.2."""

import torch
from driver import normal, run_one_of
from megatron.core.fusions.fused_mla_yarn_rope_apply import fused_apply_mla_rope_for_q


def mla_rope() -> None:
    """The heads of DeepSeek-V3, forward and backward."""
    query = normal(2, 1, 16, 192).requires_grad_()
    cos, sin = normal(2, 1, 1, 64), normal(2, 1, 1, 64)
    rotated = fused_apply_mla_rope_for_q(query.clone(), cos, sin, qk_head_dim=128, emb_dim=64)
    rotated.backward(torch.randn_like(rotated))


if __name__ == "__main__":
    run_one_of(mla_rope)
