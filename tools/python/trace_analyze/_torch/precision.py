"""Computes PyTorch's operators on the CPU, at least as precisely as a GPU does.

Tests take them as references, with tolerances that were chosen on a GPU.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten
PRODUCTS = {aten.mm, aten.bmm, aten.addmm, aten.baddbmm}
HALVES = {torch.float16, torch.bfloat16}
# After their result, these give statistics, which a GPU keeps as `float32`.
NORMS = {aten.native_layer_norm.default, aten.native_group_norm.default}
# The CPU adds their terms one after another, and some in the type of the tensor.
LONG_SUMS = NORMS | {
    aten.native_layer_norm_backward.default,
    aten.native_group_norm_backward.default,
    aten._softmax.default,
    aten._softmax_backward_data.default,
    aten._log_softmax.default,
    aten._log_softmax_backward_data.default,
}


def compute(func: Any, args: Any, kwargs: Any) -> Any:
    if func in LONG_SUMS and args[0].is_floating_point():
        return _long_sum(func, args, kwargs)
    if func.overloadpacket in PRODUCTS and _is_product_of_halves(args):
        return _product(func, args, kwargs)
    return func(*args, **kwargs)


def _long_sum(func: Any, args: Any, kwargs: Any) -> Any:
    dtype = args[0].dtype
    wide = tree_map_only(torch.Tensor, torch.Tensor.double, args)
    results = func(*tree_map_only(torch.dtype, lambda _: torch.float64, wide), **kwargs)
    if func in NORMS:
        of_statistics = torch.promote_types(dtype, torch.float32)
        return results[0].to(dtype), *(it.to(of_statistics) for it in results[1:])
    return tree_map_only(torch.Tensor, lambda it: it.to(dtype), results)


def _is_product_of_halves(args: Any) -> bool:
    tensors = [it for it in args if isinstance(it, torch.Tensor)]
    is_dense = all(it.layout == torch.strided for it in tensors)
    return is_dense and any(all(it.dtype == half for it in tensors[-2:]) for half in HALVES)


def _product(func: Any, args: Any, kwargs: Any) -> Any:
    """A GPU sums halves as `float32`. A CPU is slow to, and cannot return that sum."""
    stated = [it for it in args if isinstance(it, torch.dtype)]
    operands = [it for it in args if not isinstance(it, torch.dtype)]
    factors = {key: value for key, value in kwargs.items() if key != "out"}
    product = func.overloadpacket(
        *tree_map_only(torch.Tensor, torch.Tensor.float, operands), **factors
    )
    if (out := kwargs.get("out")) is None:
        return product.to(stated[0] if stated else operands[1].dtype)
    if out.shape != product.shape:
        out.resize_(product.shape)
    return out.copy_(product)
