"""A race in Liger Kernel 0.8.7 under Triton 3.8."""

from driver import normal, run_one_of
from liger_kernel.ops.fused_moe import compute_routing_metadata


def moe_histogram() -> None:
    """Each of 256 tokens goes to 8 of 128 experts."""
    compute_routing_metadata(normal(256, 128).topk(8).indices.int(), 128)


if __name__ == "__main__":
    run_one_of(moe_histogram)
