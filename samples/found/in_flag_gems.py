"""Races in FlagGems 5.0.2."""

import flag_gems
import torch
from driver import normal, run_one_of
from flag_gems.fused.FLA.fused_cumsum_kkt_solve_tril import (
    chunk_gated_delta_rule_fused_cumsum_kkt_solve_tril,
)


def solve_tril() -> None:
    """The first step of the gated delta rule. It has block pointers, which Triton 3.9 lacks."""
    gate = torch.nn.functional.logsigmoid(normal(1, 64, 1, dtype=torch.float32))
    keys = torch.nn.functional.normalize(normal(1, 64, 1, 64), dim=-1)
    chunk_gated_delta_rule_fused_cumsum_kkt_solve_tril(gate, keys, normal(1, 64, 1).sigmoid())


def add_rms_norm() -> None:
    flag_gems.fused_add_rms_norm(normal(4, 64), normal(4, 64), [64], normal(64))


def rotary() -> None:
    query, key = normal(1, 2, 4, 128), normal(1, 2, 4, 128)
    flag_gems.apply_rotary_pos_emb(query, key, normal(2, 64), normal(2, 64), inplace=True)


def batch_norm() -> None:
    """As under `track_running_stats=False`."""
    flag_gems.batch_norm(normal(8, 4, 64, dtype=torch.float32), training=True)


def group_norm() -> None:
    """Twelve channels in four groups."""
    flag_gems.group_norm(normal(2, 12, 35), normal(12), normal(12), 2, 12, 35, 4)


def nll_loss() -> None:
    targets = torch.randint(10, (512,), device="cuda")
    flag_gems.nll_loss_forward(normal(512, 10, dtype=torch.float32), targets)


if __name__ == "__main__":
    run_one_of(solve_tril, add_rms_norm, rotary, batch_norm, group_norm, nll_loss)
