"""Compiles one source for NVIDIA and AMD targets, and expects the same verdicts from all."""

import json

import pytest
from toolchains import ROOT, report, run

TWINS = ROOT / "tests/cli/twins"
EXPECTED = json.loads((TWINS / "expected.json").read_text())
TARGETS = ["sm_80", "sm_90", "gfx90a", "gfx942", "gfx1100", "gfx1200"]

# Each mark is strict, so a kernel that starts to pass must leave this table.
WRONG_ON_AMDGCN = {
    "store_if_zero": "a global store on the side of a branch that did not run is forgotten",
    "handoff_in_second_group": "flags are looked for only if workgroup 0 polls",
    "fused_address": "v_fma_f32 rounds twice",
}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    run(TWINS / "compile", folder, *TARGETS)
    return {path.stem: path for path in folder.iterdir()}


def case(target, kernel):
    reason = WRONG_ON_AMDGCN.get(kernel) if target.startswith("gfx") else None
    marks = [pytest.mark.xfail(reason=reason, strict=True)] if reason else []
    return pytest.param(target, kernel, marks=marks)


CASES = [case(target, kernel) for target in TARGETS for kernel in EXPECTED]


@pytest.mark.parametrize(("target", "kernel"), CASES)
def test_every_target_gets_the_same_verdict(compiled, target, kernel):
    options = ["--launch", TWINS / "twins.launch.json", "--step-limit", 100_000]
    checked = report(compiled[target], "--kernel", kernel, *options)
    kinds = sorted({finding["kind"] for finding in checked["findings"]})
    assert {"verdict": checked["verdict"], "kinds": kinds} == EXPECTED[kernel]
