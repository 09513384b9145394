"""A race in LMDeploy 0.18.0."""

import torch
from driver import normal, run_one_of, zeros
from lmdeploy.pytorch.kernels.cuda.moe.ep import ep_scatter


def scatter() -> None:
    """Each expert gets one token, in a segment of 128 rows."""
    experts = 32
    ep_scatter(
        recv_x=normal(experts, 128),
        recv_topk=torch.arange(experts, device="cuda").view(experts, 1),
        num_recv_tokens_per_expert=zeros(experts) + 128,
        expert_start_loc=zeros(experts),
        output_tensor=normal(experts * 128, 128),
        m_indices=zeros(experts * 128),
        output_index=zeros(experts, 1),
    )


if __name__ == "__main__":
    run_one_of(scatter)
