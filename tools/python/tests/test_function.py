"""`trace_analyze.check`, and the capture of each kind of argument."""

import pytest
import torch
import triton
from kernels import copy_through_table, dot_product, fill, row_sum, segment_sum, shift
from trace_analyze import check

BOTH = ["gfx942", "sm_90"]


@pytest.mark.miscompiled
def test_a_finding_names_its_config(samples, racy_configs, monkeypatch):
    monkeypatch.syspath_prepend(samples / "triton")
    from matmul import gemm

    a, c = torch.randn(256, 256), torch.empty(256, 256)
    for _ in range(2):
        report = check(gemm[(1, 1)], a, a, c, 256, 256, 256, arch="gfx942")
        torch.testing.assert_close(c[:64, :64], (a @ a)[:64, :64], atol=1e-3, rtol=0)
        assert len(report.inputs) == 3
        assert {finding["config"] for finding in report.findings} == racy_configs
        assert all(f"config: {config}" in report.text for config in racy_configs)
        assert bool(report) == (not racy_configs)
    assert not gemm.cache and triton.runtime.driver._active is None and not a.is_cuda


@pytest.mark.parametrize("arch", ["gfx1250", "sm_110"])
def test_further_targets(arch):
    x = torch.ones(3, 500)
    report = check(row_sum[(2,)], x[1:], x, (2, 500), 0.5, None, negate=True, arch=arch)
    assert report, report.text
    assert x[0, :3].tolist() == [-250, -250, 1]
    assert [it["target"].rstrip("a") for it in report.inputs] == [arch]


def test_tuples_heuristics_and_dropped_arguments():
    x = torch.ones(3, 500)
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

    x, y = torch.arange(1024.0), torch.empty(512)
    assert kinds(x[16:], y, -16) == set()
    assert kinds(x[16:], y, 496) == set()
    assert kinds(x[16:], y, 512) == {"out-of-bounds"}
    assert kinds(x, x[512:], 0) == set()
    races = kinds(x, x[128:], 0)
    assert races and races <= {"write-after-read", "read-after-write"}


@pytest.mark.parametrize("arch", BOTH)
def test_integer_tensors_steer_the_run(arch):
    def accesses(*ends):
        report = check(
            segment_sum[(2,)],
            torch.ones(4096),
            torch.tensor(ends),
            torch.empty(2),
            BLOCK=512,
            arch=arch,
        )
        assert report, report.text
        return report.inputs[0]["coverage"]["lane_accesses"]

    assert accesses(512, 2560) == 3 * accesses(512, 512) > 0


def test_a_kernel_finds_what_an_earlier_one_has_computed():
    def pipeline():
        ends = torch.zeros(2, dtype=torch.int32, device="cuda")
        fill[(2,)](ends, 1024)
        out = torch.empty(ends[0].item() // 512, device="cuda")
        segment_sum[(2,)](torch.ones(4096, device="cuda"), ends.cumsum(0), out, BLOCK=512)
        assert out.tolist() == [1024, 2048]

    assert check(pipeline, arch=BOTH)


def test_a_table_of_pointers_reaches_tensors_that_are_no_arguments():
    def copy():
        source, target = torch.arange(8.0, device="cuda"), torch.zeros(16, device="cuda")
        copy_through_table[(1,)](torch.tensor([source.data_ptr(), target[8:].data_ptr()]).cuda())
        assert target.tolist() == [0] * 8 + list(range(8))

    assert check(copy, arch=BOTH)
    source, target = torch.arange(8.0), torch.zeros(8)
    table = torch.tensor([source.data_ptr(), target.data_ptr()])
    assert check(copy_through_table[(1,)], table, arch="sm_90") and torch.equal(source, target)


def test_a_missing_barrier_is_named_as_triton_spells_it():
    data = torch.arange(256.0)
    (finding,) = check(shift[(1,)], data, data, 32, BLOCK=128, arch="sm_90").findings
    assert "tl.debug_barrier()" in finding["source_help"]


def test_an_option_replaces_a_part_of_a_launch():
    source, target = torch.arange(512.0), torch.zeros(512)
    report = check(shift[(1,)], source, target, 16, BLOCK=128, arch="sm_90", options=["--grid=3"])
    assert report and "3 of 3 groups" in report.text
    assert torch.equal(target[:128], source[16:144]) and not target[128:].any()


def test_sums_that_differ_by_rounding_are_one_line():
    a, b = torch.randn(2, 256, 128, generator=torch.Generator().manual_seed(0))
    # Each sum cancels, so its copies differ by far more than its own last bits.
    b[:, 0] -= 0.999 * (a * b).sum(1) / a[:, 0]
    launch = dot_product[(256,)], a, b, torch.empty(256)
    report = check(*launch, arch="sm_90")
    assert report and not report.findings, report.text
    assert report.text.count("--warn rounding-race") == 1
    report = check(*launch, arch="sm_90", options=["--warn=rounding-race"])
    assert {finding["kind"] for finding in report.findings} == {"rounding-race"}


def test_a_backward_pass_is_captured():
    class Sum(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return x.sum()

        @staticmethod
        def backward(_, gradient):
            out = torch.zeros(1, 500, device="cuda")
            row_sum[(1,)](out, gradient, out.shape, 1.0, None, False)
            return out

    assert check(
        lambda: Sum.apply(torch.ones(1, 500, device="cuda", requires_grad=True)).backward(),
        arch="sm_90",
    )


def test_launching_nothing_is_not_clean():
    assert check(lambda: None, arch="gfx942").verdict == "incomplete"
