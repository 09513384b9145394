"""`pytest --trace-analyze`."""

import pytest
from junitparser import JUnitXml

TESTS = """
import pytest
import torch
from kernels import row_sum
from matmul import matmul

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

def test_matmul():
    a = torch.randn(128, 256, device="cuda")
    torch.testing.assert_close(matmul(a, a.T.contiguous()), a @ a.T, atol=1e-3, rtol=0)

def test_own_comparison():
    x, out = torch.ones(4, 500, device="cuda"), torch.zeros(4, device="cuda")
    row_sum[(4,)](x, out, x.shape, 1.0, None, False)
    assert out.sum() == 2000

def test_wrong_numbers():
    x, out = torch.ones(4, 500, device="cuda"), torch.zeros(4, device="cuda")
    row_sum[(4,)](x, out, x.shape, 1.0, None, False)
    torch.testing.assert_close(out, x.sum(1) + 1)

def test_no_launch():
    assert 1 + 1 == 2
"""


@pytest.fixture(autouse=True)
def tests(tmp_path):
    (tmp_path / "test_kernels.py").write_text(TESTS)


@pytest.mark.miscompiled
def test_racy_tests_fail_under_xdist(python, tmp_path, racy_configs):
    done = python("-m", "pytest", "--trace-analyze=gfx942,sm_90", "-n", "2", "--junitxml=out.xml")
    cases = [case for suite in JUnitXml.fromfile(str(tmp_path / "out.xml")) for case in suite]
    outcomes = {case.name: type(case.result[0]).__name__ for case in cases if case.result}
    failures = {"test_matmul[gfx942]": "Failure"} if racy_configs else {}
    assert outcomes == failures | {
        f"test_wrong_numbers[{arch}]": "Failure" for arch in ("gfx942", "sm_90")
    }, done.stdout
    assert (len(cases), done.returncode) == (8, 1)
    assert "launches checked for gfx942, sm_90: 10." in done.stdout
    assert all(f"config: {config}" in done.stdout for config in racy_configs)


def test_a_run_that_checks_nothing_does_not_pass(python):
    done = python("-m", "pytest", "--trace-analyze=gfx942", "-k", "no_launch")
    assert done.returncode == pytest.ExitCode.NO_TESTS_COLLECTED and "1 passed" in done.stdout


def test_without_its_option_the_plugin_does_nothing(python, tmp_path):
    (tmp_path / "test_kernels.py").write_text(
        "import sys\ndef test_it():\n    assert 'triton' not in sys.modules"
    )
    assert python("-m", "pytest").returncode == 0
