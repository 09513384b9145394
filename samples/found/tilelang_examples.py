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
    """Its numbers lie below 1, so indices are 0. A size that is left open is 1."""
    tvm = tilelang.tvm
    shape = [getattr(side, "value", 1) for side in buffer.shape]
    values = torch.rand(shape).to(getattr(torch, str(buffer.dtype)))
    array = tvm.runtime.empty(shape, buffer.dtype, tvm.cuda(0))
    return tvm.runtime.from_dlpack(values).copyto(array)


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


def sparse_mla() -> None:
    example = import_module("deepseek_v32.sparse_mla_fwd_pipelined")
    sizes = {"heads": 64, "dim": 512, "tail_dim": 64, "topk": 128, "kv_stride": 1}
    launch(example.sparse_mla_fwd.get_tir(**sizes))


def shared_operand() -> None:
    """The example's own sizes take its loop round only once."""
    example = import_module("warp_specialize.example_warp_specialize_gemm_copy_gemm_0_1")
    product = example.matmul_warp_specialize_copy_gemm_0_1
    launch(product.get_tir(M=128, N=128, K=128, block_M=128, block_N=128, block_K=64))


if __name__ == "__main__":
    run_one_of(mla_decode, sparse_mla, shared_operand)
