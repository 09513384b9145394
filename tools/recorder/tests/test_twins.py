"""Compiles one source for NVIDIA and AMD targets, and expects the same verdicts from all."""

import json

import pytest
from toolchains import ROOT, report, run

TWINS = ROOT / "tests/cli/twins"
EXPECTED = json.loads((TWINS / "expected.json").read_text())
TARGETS = ["sm_80", "sm_90", "gfx90a", "gfx942", "gfx1100", "gfx1200"]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    run(TWINS / "compile", folder, *TARGETS)
    return {path.stem: path for path in folder.iterdir()}


@pytest.mark.parametrize("kernel", EXPECTED)
@pytest.mark.parametrize("target", TARGETS)
def test_every_target_gets_the_same_verdict(compiled, target, kernel):
    options = ["--launch", TWINS / "twins.launch.json", "--step-limit", 100_000]
    checked = report(compiled[target], "--kernel", kernel, *options)
    kinds = sorted({finding["kind"] for finding in checked["findings"]})
    assert {"verdict": checked["verdict"], "kinds": kinds} == EXPECTED[kernel]
