"""Launches TileLang's examples on TVM's own arrays, which need no CUDA build of PyTorch.

The folder `examples` of its source release must be on `PYTHONPATH`.
"""

from importlib import import_module
from typing import Any

import torch
from driver import run_one_of

# TileLang has no types to speak of, and like its examples it need not be installed for the lints.
tilelang = import_module("tilelang")


def random_array(buffer: Any) -> Any:
    values = torch.rand([int(side) for side in buffer.shape]).numpy().astype(str(buffer.dtype))
    return tilelang.tvm.runtime.tensor(values, tilelang.tvm.cuda(0))


def launch(function: Any) -> None:
    """Every parameter, the outputs too, gets an array of random numbers."""
    function = function.without_attr("tilelang_out_idx")
    target = {"kind": "cuda", "arch": "sm_90a"}
    kernel = tilelang.compile(function, target=target, execution_backend="tvm_ffi")
    buffers = [function.buffer_map[parameter] for parameter in function.params]
    kernel.adapter.executable(*map(random_array, buffers))


def mla_decode() -> None:
    example = import_module("deepseek_mla.example_mla_decode_ws")
    sizes = {"batch": 1, "heads": 64, "kv_head_num": 1, "seqlen_kv": 128, "dim": 512, "pe_dim": 64}
    tiles = {"block_N": 64, "block_H": 64, "num_split": 1}
    launch(example.flashattn.get_tir(**sizes, **tiles, softmax_scale=0.04))


def shared_operand() -> None:
    """The example's own sizes take its loop round only once."""
    example = import_module("warp_specialize.example_warp_specialize_gemm_copy_gemm_0_1")
    product = example.matmul_warp_specialize_copy_gemm_0_1
    launch(product.get_tir(M=128, N=128, K=128, block_M=128, block_N=128, block_K=64))


if __name__ == "__main__":
    run_one_of(mla_decode, shared_operand)
