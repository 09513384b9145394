"""The package, called as the manual of release 32986e9 called it."""

import json

import torch
import trace_analyze
from kernels import row_sum

SCRIPT = """
import sys, torch
from kernels import row_sum

def test_sum():
    x, out = torch.ones(4, 500).cuda(), torch.zeros(4, device="cuda")
    row_sum[(4,)](x, out, x.shape, 1.0, None, False)

if __name__ == "__main__":
    print(sys.argv[1])
    test_sum()
"""


def test_check_takes_its_keywords_and_gives_its_fields():
    x = torch.ones(3, 500)
    arguments = (row_sum[(2,)], x[1:], x, (2, 500), 0.5, None, False)
    report = trace_analyze.check(
        *arguments, arch=["gfx942", "sm_90"], options=["--groups", "all"], max_trips=64
    )
    assert isinstance(report, trace_analyze.Report) and report, report.text
    assert (report.verdict, report.findings, len(report.inputs)) == ("clean", [], 2)
    assert "row_sum" in report.text


def test_a_script_takes_its_options(python, tmp_path):
    (tmp_path / "s.py").write_text(SCRIPT)
    own = ["--arch", "gfx942", "--arch", "sm_90", "--max-trips", "0", "--keep", "kept"]
    done = python("-m", "trace_analyze", *own, "--format", "json", "--groups", "all", "s.py", "hi")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "clean")
    assert "hi" in done.stderr.split() and list((tmp_path / "kept").rglob("*.launch.json"))


def test_pytest_takes_its_options(python, tmp_path):
    (tmp_path / "test_s.py").write_text(SCRIPT)
    done = python("-m", "pytest", "--trace-analyze=gfx942,sm_90", "--trace-analyze-max-trips=64")
    assert done.returncode == 0 and "2 passed" in done.stdout, done.stdout
