"""Launches that are too long to compute, and what becomes of their results."""

import pytest
import torch
from kernels import fill, segment_sum, slow_count, square
from trace_analyze import check

CAUSE = "launch 1 (`slow_count`), which was not computed"


def after_a_long_launch(then):
    """Checks `then(source, result)`, where a launch should have made one from the other."""

    def program():
        source, result = (torch.ones(2, dtype=torch.int32, device="cuda") for _ in range(2))
        slow_count[(2,)](source, result, 1 << 20)
        then(source, result)

    return check(program, arch="sm_90", options=["--step-limit=50000"], max_trips=64)


def sum_up_to(ends):
    segment_sum[(2,)](torch.ones(4096, device="cuda"), ends, torch.empty(2), BLOCK=512)


def test_a_sample_is_checked_and_comparisons_are_named():
    def compare(source, result):
        torch.testing.assert_close(result, -source)
        assert torch.equal(result + 1, source) and (result < 0).all()
        assert not result.any()
        assert not torch.equal(source, -source)
        print(result, f"{result.sum()}")
        sum_up_to(source)

    report = after_a_long_launch(compare)
    assert report, report.text
    long = report.inputs[0]
    assert long["launches"] == {"seen": 1, "computed": 0, "checked": 1}
    assert long["assumptions"] == ["n = 64 in place of 1048576, to end a loop within 64 trips"]
    assert any(it.startswith("comparisons with the results") for it in long["unchecked"])


def test_a_large_product_is_sampled_however_few_its_steps():
    a, c = torch.ones(64, 64).half(), torch.zeros(64, 64)

    def computed(limit):
        report = check(square[(64,)], a, c, arch="sm_90", options=[f"--step-limit={limit}"])
        assert report and report.inputs[0]["coverage"]["groups"] >= 5, report.text
        return report.inputs[0]["launches"]["computed"]

    assert computed(1_000_000) == 0 and not c.any()
    assert computed(1_100_000) == 1 and (c == 64).all()


@pytest.mark.parametrize(
    "use",
    [
        sum_up_to,
        lambda it: sum_up_to(it.clone()),
        lambda it: sum_up_to(torch.zeros_like(it).copy_(it.float().cpu() * 2)),
        lambda it: it[0].item(),
        lambda it: it.cpu().numpy(),
        lambda it: it.tolist(),
        lambda it: it.nonzero(),
        lambda it: torch.ones(2, device="cuda")[it > 0],
    ],
)
def test_what_depends_on_its_results_names_the_launch(use):
    report = after_a_long_launch(lambda _, result: use(result))
    assert report.verdict == "incomplete" and CAUSE in report.text, report.text


@pytest.mark.parametrize(
    "renew", [torch.ones_like, lambda it: it.fill_(512), lambda it: (fill[(2,)](it, 512), it)[1]]
)
def test_a_tensor_that_is_written_whole_is_known_again(renew):
    report = after_a_long_launch(lambda _, result: sum_up_to(renew(result)))
    assert report, report.text
