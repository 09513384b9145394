"""A correct function into which `torch.compile` compiles a race."""

import torch
from driver import normal, run_one_of


def scaled_by_running_peak(rows: torch.Tensor, peaks: torch.Tensor) -> torch.Tensor:
    peaks.lerp_(rows.abs().amax(1), 0.1)
    return rows / peaks[:, None]


def running_peak() -> None:
    """Rows this long are reduced in a loop, and the old peak is then loaded after the reduction."""
    rows, peaks = normal(8, 4096, dtype=torch.float32), normal(8, dtype=torch.float32).abs()
    torch.compile(scaled_by_running_peak)(rows, peaks)


if __name__ == "__main__":
    run_one_of(running_peak)
