"""Tells the target to libraries that would ask a vendor's tools for it, and not PyTorch."""

from __future__ import annotations

import sys
from types import ModuleType

from ._targets import Target


def variables(target: Target) -> dict[str, str]:
    """FlagGems would run `nvidia-smi` and `rocm-smi`."""
    return {"GEMS_VENDOR": "amd" if target.is_amd else "nvidia"}


def vllm_platform(target: Target) -> str:
    """The class that vLLM would choose by asking NVML and AMD SMI."""
    if target.is_amd:
        return "vllm.platforms.rocm.RocmPlatform"
    # That class imports the compiled kernels, which cannot be loaded with no driver.
    compiled = "vllm._C_stable_libtorch"
    sys.modules.setdefault(compiled, ModuleType(compiled))
    return "vllm.platforms.cuda.CudaPlatform"
