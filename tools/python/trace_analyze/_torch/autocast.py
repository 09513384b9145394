"""Casts operands as `torch.autocast("cuda")` does, which PyTorch does only to real CUDA tensors.

The lists are those of "CUDA Op-Specific Behavior" in PyTorch's manual. Dynamo traces this code.
"""

from __future__ import annotations

from typing import Any

import torch


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


TO_LOWER = _names(
    "__matmul__ __rmatmul__ addbmm addmm addmv addr baddbmm bmm chain_matmul linalg_multi_dot "
    "conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d convolution "
    "einsum gru_cell linalg_vecdot linear lstm_cell matmul mm multi_head_attention_forward mv "
    "prelu rnn_relu_cell rnn_tanh_cell scaled_dot_product_attention"
)
TO_SINGLE = _names(
    "__pow__ __rdiv__ __rpow__ __rtruediv__ acos asin binary_cross_entropy_with_logits cdist cosh "
    "cosine_embedding_loss cosine_similarity cross_entropy cumprod cumsum dist erfinv exp expm1 "
    "group_norm hinge_embedding_loss huber_loss interpolate kl_div l1_loss layer_norm log log10 "
    "log1p log2 log_softmax logsumexp margin_ranking_loss mse_loss multi_margin_loss "
    "multilabel_margin_loss nll_loss norm normalize pdist poisson_nll_loss pow prod reciprocal "
    "renorm rsqrt sinh smooth_l1_loss soft_margin_loss softmax softmin softplus sum tan "
    "triplet_margin_loss"
)
TO_WIDEST = _names(
    "addcdiv addcmul atan2 bilinear cross dot grid_sample index_put scatter_add tensordot vdot"
)
AFFECTED = TO_LOWER | TO_SINGLE | TO_WIDEST


def cast(name: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The operands of the function `name`, which is among the `AFFECTED`."""
    if kwargs.get("out") is not None or kwargs.get("dtype") is not None:
        return args, kwargs
    dtype = torch.float32
    if name in TO_LOWER or (name in TO_WIDEST and not any(_is_single(it) for it in args)):
        dtype = torch.get_autocast_dtype("cuda")
    return _cast(args, dtype), {key: _cast(value, dtype) for key, value in kwargs.items()}


def _is_single(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype == torch.float32


def _cast(value: Any, dtype: Any) -> Any:
    if isinstance(value, torch.Tensor):
        is_eligible = value.is_floating_point() and value.dtype != torch.float64
        return value.to(dtype) if is_eligible else value
    if type(value) in (list, tuple):
        return type(value)([_cast(item, dtype) for item in value])
    return value
