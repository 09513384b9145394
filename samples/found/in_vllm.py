"""Races in the samplers of vLLM 0.33.0."""

import torch
from driver import integers, normal, run_one_of, zeros
from vllm.v1.sample.ops.topk_topp_triton import apply_top_k_top_p_triton
from vllm.v1.worker.gpu.sample.logit_bias import apply_logit_bias
from vllm.v1.worker.gpu.spec_decode.rejection_sampler_utils import rejection_sample


def top_k() -> None:
    apply_top_k_top_p_triton(normal(1, 32000, dtype=torch.float32), integers(50), None)


def logit_bias() -> None:
    """A request allows 300 tokens, and has a bias for the last of them."""
    allowed, biased = zeros(1, 1024), zeros(1, 1024)
    allowed[0, :300] = torch.arange(300)
    biased[0, 0] = 299
    apply_logit_bias(
        logits=normal(1, 32000, dtype=torch.float32),
        expanded_idx_mapping=integers(0),
        pos=integers(9, dtype=torch.int64),
        num_allowed_token_ids=integers(300),
        allowed_token_ids=allowed,
        num_logit_bias=integers(1),
        logit_bias_token_ids=biased,
        logit_bias=normal(1, 1024, dtype=torch.float32),
        min_lens=integers(0),
        num_stop_token_ids=integers(0),
        restore_when_all_masked=integers(0),
        stop_token_ids=zeros(1, 128),
    )


def resample() -> None:
    """Two requests have two drafted tokens each."""
    rejection_sample(
        target_logits=normal(6, 4000, dtype=torch.float32),
        draft_logits=normal(2, 2, 4000, dtype=torch.float32),
        draft_sampled=integers(1, 2, 3, 4, 5, 6),
        cu_num_logits=integers(0, 3, 6),
        pos=integers(5, 6, 7, 5, 6, 7, dtype=torch.int64),
        idx_mapping=integers(0, 1),
        expanded_idx_mapping=integers(0, 0, 0, 1, 1, 1),
        expanded_local_pos=integers(0, 1, 2, 0, 1, 2),
        temperature=torch.ones(2, device="cuda"),
        seed=integers(1, 2, dtype=torch.int64),
        num_speculative_steps=2,
    )


if __name__ == "__main__":
    run_one_of(top_k, logit_bias, resample)
