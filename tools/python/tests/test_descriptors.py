"""Tensor descriptors that the host makes."""

import pytest
import torch
import triton
import triton.language as tl
from kernels import double_tile
from trace_analyze import check
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptorIm2Col
from triton.tools.tensor_descriptor import TensorDescriptor


@pytest.mark.parametrize("arch", ["gfx942", "sm_90", "gfx1250"])
def test_tiled(arch):
    source, target = torch.randn(64, 128).half(), torch.zeros(64, 128).half()
    tiles = [TensorDescriptor.from_tensor(it, [32, 64]) for it in (source, target)]
    report = check(double_tile[(1,)], *tiles, arch=arch)
    assert report, report.text
    assert torch.equal(target, torch.nn.functional.pad(2 * source[:32, :64], (0, 64, 0, 32)))


@gluon.jit
def gather_pixels(image, out):
    tile = gl.allocate_shared_memory(image.dtype, image.block_shape, image.layout)
    ready = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(ready, count=1)
    mbarrier.expect(ready, image.block_type.nbytes)
    tma.async_load_im2col(image, [0, -1, -1, 0], [0, 1], ready, tile)
    mbarrier.wait(ready, 0)
    layout: gl.constexpr = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0])
    rows = gl.arange(0, 16, gl.SliceLayout(1, layout))
    columns = gl.arange(0, 32, gl.SliceLayout(0, layout))
    gl.store(out + rows[:, None] * 32 + columns[None, :], tile.load(layout))


def test_im2col_takes_one_tap_of_a_padded_filter():
    image, out = torch.randn(1, 4, 4, 32), torch.empty(4, 4, 32)
    pixels = TensorDescriptorIm2Col.from_tensor(
        image,
        [16, 32],
        gl.NVMMASharedLayout(128, 32, rank=2),
        pixel_box_lower_corner=[-1, -1],
        pixel_box_upper_corner=[-1, -1],
    )
    report = check(gather_pixels[(1,)], pixels, out, arch="sm_90")
    assert report, report.text
    assert torch.equal(out, torch.nn.functional.pad(image, (0, 0, 1, 1, 1, 1))[0, 0:4, 1:5])


@triton.jit
def mixed_product(a, b, c):
    ones = tl.full((128, 8), 127, tl.uint8)
    product = tl.dot_scaled(a.load([0, 0]), ones, "e4m3", b.load([0, 0]).T, ones, "e2m1")
    tl.store(c + tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :], product)


def test_fp4_is_padded_for_a_product_with_fp8():
    a, c = torch.randn(128, 256).to(torch.float8_e4m3fn), torch.empty(128, 128)
    pairs = torch.randint(256, (128, 128), dtype=torch.uint8)
    operands = [TensorDescriptor.from_tensor(it, list(it.shape)) for it in (a, pairs)]
    report = check(mixed_product[(1,)], *operands, c, arch="sm_100")
    assert report and not report.findings, report.text
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    codes = torch.stack([pairs & 15, pairs >> 4], -1).view(128, 256).long()
    torch.testing.assert_close(c, a.float() @ torch.cat([magnitudes, -magnitudes])[codes].T)
