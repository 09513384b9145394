"""`trace_analyze.check`, and the capture of each kind of argument."""

import pytest
import torch
import triton
from kernels import double_tile, fill, row_sum, scatter, segment_sum, shift
from trace_analyze import check
from triton.tools.tensor_descriptor import TensorDescriptor

BOTH = ["gfx942", "sm_90"]


def test_a_finding_names_its_config(samples, racy_configs, monkeypatch):
    monkeypatch.syspath_prepend(samples / "triton")
    from matmul import gemm

    a = torch.empty(256, 256)
    for _ in range(2):
        report = check(gemm[(2, 2)], a, a, torch.empty_like(a), 256, 256, 256, arch="gfx942")
        assert len(report.inputs) == 3
        assert {finding["config"] for finding in report.findings} == racy_configs
        assert all(f"config: {config}" in report.text for config in racy_configs)
        assert bool(report) == (not racy_configs)
    assert not gemm.cache and triton.runtime.driver._active is None and not a.is_cuda


@pytest.mark.parametrize("arch", ["gfx1250", "sm_110"])
def test_further_targets(arch):
    x = torch.empty(3, 500)
    report = check(row_sum[(2,)], x[1:], x, (2, 500), 1.0, None, negate=True, arch=arch)
    assert report, report.text
    assert [it["target"].rstrip("a") for it in report.inputs] == [arch]


def test_tuples_heuristics_and_dropped_arguments():
    x = torch.empty(3, 500)
    report = check(
        row_sum[lambda _: (2,)], x[1:], x, (2, 500), float("inf"), None, negate=True, arch=BOTH
    )
    assert report, report.text
    assert [launch["config"].split(",")[0] for launch in report.inputs] == ["BLOCK=512"] * 2
    assert all(launch["coverage"]["lane_accesses"] > 0 for launch in report.inputs)


@pytest.mark.parametrize("arch", BOTH)
def test_views_keep_the_bounds_and_overlaps_of_their_storage(arch):
    def kinds(source, target, by):
        report = check(shift[(4,)], source, target, by, BLOCK=128, arch=arch)
        assert report.verdict != "incomplete", report.text
        return {finding["kind"] for finding in report.findings}

    x, y = torch.empty(1024), torch.empty(512)
    assert kinds(x[16:], y, -16) == set()
    assert kinds(x[16:], y, 496) == set()
    assert kinds(x[16:], y, 512) == {"out-of-bounds"}
    assert kinds(x, x[512:], 0) == set()
    races = kinds(x, x[128:], 0)
    assert races and races <= {"write-after-read", "read-after-write"}


def test_host_descriptors():
    tiles = [
        TensorDescriptor.from_tensor(torch.empty(64, 128, dtype=torch.float16), [32, 64])
        for _ in range(2)
    ]
    report = check(double_tile[(1,)], *tiles, arch=BOTH)
    assert report, report.text


@pytest.mark.parametrize("arch", BOTH)
def test_integer_tensors_steer_the_run(arch):
    def accesses(*ends):
        report = check(
            segment_sum[(2,)],
            torch.empty(4096),
            torch.tensor(ends),
            torch.empty(2),
            BLOCK=512,
            arch=arch,
        )
        assert report, report.text
        return report.inputs[0]["coverage"]["lane_accesses"]

    assert accesses(512, 2560) == 3 * accesses(512, 512) > 0


def test_a_tensor_that_an_earlier_kernel_should_have_filled_is_unknown():
    def pipeline(reset):
        ends = torch.zeros(2, dtype=torch.int32, device="cuda")
        fill[(2,)](ends, 1024)
        if reset:
            ends.fill_(512)
        segment_sum[(2,)](torch.empty(4096), ends, torch.empty(2), BLOCK=512)

    report = check(pipeline, reset=False, arch="gfx942")
    assert report.verdict == "incomplete" and "`fill` writes it" in report.text
    assert check(pipeline, reset=True, arch="gfx942")


@pytest.mark.parametrize("dtype", [torch.int32, torch.float32])
def test_what_pytorch_makes_of_a_missing_result_gives_no_global_finding(dtype):
    def pipeline(derive):
        counts = torch.zeros(2, dtype=dtype, device="cuda")
        fill[(2,)](counts, 3)
        scatter[(2,)](torch.empty(8, dtype=torch.int32), derive(counts).int())

    report = check(pipeline, lambda counts: counts.cumsum(0), arch="sm_90")
    assert report and "what PyTorch made of the output of `fill`" in report.text
    assert check(pipeline, torch.zeros_like, arch="sm_90").verdict == "findings"


def test_a_backward_pass_is_captured():
    class Sum(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return x.sum()

        @staticmethod
        def backward(_, gradient):
            out = torch.empty(1, 500, device="cuda")
            row_sum[(1,)](out, gradient, out.shape, 1.0, None, False)
            return out

    assert check(
        lambda: Sum.apply(torch.ones(1, 500, device="cuda", requires_grad=True)).backward(),
        arch="sm_90",
    )


def test_launching_nothing_is_not_clean():
    assert check(lambda: None, arch="gfx942").verdict == "incomplete"
