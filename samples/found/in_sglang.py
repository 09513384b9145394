"""Races in SGLang 0.5.23."""

import torch
from driver import integers, normal, run_one_of, zeros
from sglang.kernels.ops.mamba.lfm_short_conv import fused_lfm_short_conv_prefill
from sglang.kernels.ops.moe.ep_moe_kernels import ep_scatter


def short_conv() -> None:
    """A sequence with a cached prefix goes on for 64 tokens, which are two tiles."""
    b, c, x = normal(3, 64, 2048)
    fused_lfm_short_conv_prefill(
        b,
        c,
        x,
        weight=normal(2048, 3),
        state=normal(1, 2048, 2),
        query_start_loc=integers(0, 64),
        cache_indices=integers(0),
        has_initial_state=integers(1, dtype=torch.bool),
        max_seq_len=64,
    )


def scatter() -> None:
    """Each expert gets one token, in a segment of 128 rows."""
    experts = 32
    ep_scatter(
        recv_x=normal(experts, 128),
        recv_x_scale=None,
        recv_topk=torch.arange(experts, device="cuda").view(experts, 1),
        num_recv_tokens_per_expert=zeros(experts) + 128,
        num_valid_tokens_per_expert=zeros(experts) + 1,
        expert_start_loc=zeros(experts),
        output_tensor=normal(experts * 128, 128),
        output_tensor_scale=None,
        m_indices=zeros(experts * 128),
        output_index=zeros(experts, 1),
    )


if __name__ == "__main__":
    run_one_of(short_conv, scatter)
