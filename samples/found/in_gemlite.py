"""A broken barrier between programs in GemLite 0.6.0.post2."""

from driver import normal, run_one_of
from gemlite.quant_utils import scale_activations_nvfp4


def nvfp4() -> None:
    """Four programs quantise activations with a dynamic scale, which is the default."""
    scale_activations_nvfp4(normal(16, 1024))


if __name__ == "__main__":
    run_one_of(nvfp4)
