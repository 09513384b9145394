"""`python -m trace_analyze`."""

import json
import subprocess

import pytest
from trace_analyze._command import binary

LAUNCH = """
import torch
from kernels import row_sum
x, out = torch.ones(4, 500).cuda(), torch.zeros(4, device="cuda")
print("launching")
row_sum[(4,)](x, out, x.shape, 1.0, None, False)
"""


@pytest.mark.miscompiled
def test_a_matmul_is_flagged_on_exactly_its_racy_configs(
    check_script, samples, racy_configs, tmp_path, triton_cache
):
    status, inputs = check_script(
        "--arch=gfx942", "--arch=sm_90", "--keep=kept", "--budget=0", samples / "triton/matmul.py"
    )
    assert [it["target"].rstrip("a") for it in inputs] == ["gfx942"] * 3 + ["sm_90"] * 3
    assert all(it["launches"]["computed"] == 1 for it in inputs)
    flagged = {(it["target"], it["config"]) for it in inputs if it["verdict"] != "clean"}
    assert flagged == {("gfx942", config) for config in racy_configs}
    assert status == (1 if racy_configs else 0)
    for finding in (finding for launch in inputs for finding in launch["findings"]):
        assert finding["kind"] == "write-after-read"
        sources = [site["source"] for site in finding["sites"] if site["source"]]
        assert all(source["file"].endswith("matmul.py") for source in sources)

    # The files that it keeps, and the cache that it leaves, give the same verdict.
    for folder in (tmp_path / "kept/gfx942", triton_cache):
        command = [binary(), "--format=json", "--budget=0", folder]
        inputs = json.loads(subprocess.run(command, capture_output=True).stdout)["inputs"]
        verdicts = [it["verdict"] for it in inputs if it["kernel"] == "gemm"]
        assert len(verdicts) >= 3
        assert [it for it in verdicts if it != "clean"] == ["findings"] * len(racy_configs)


def test_only_an_assertion_on_uncomputed_values_is_passed(check_script, tmp_path):
    rest = """
from kernels import slow_count
assert out.tolist() == [500] * 4
count = torch.zeros(1, dtype=torch.int32, device="cuda")
slow_count[(1,)](count, count, 1 << 20)
assert count.item() == -1
assert (count < 0).all()
row_sum[(2,)](x, out, x.shape, 2.0, None, True)
assert out[0] == 1000
row_sum[(1,)](x, out, x.shape, 2.0, None, True)
"""
    (tmp_path / "s.py").write_text(LAUNCH + rest)
    status, inputs = check_script("--arch", "gfx942", "--step-limit=50000", "s.py")
    assert len(inputs[-1]["incomplete"]) == 1
    assert (status, [it.get("launches", {}).get("seen") for it in inputs]) == (3, [2, 1, 0])


def test_a_script_that_fails_is_incomplete(check_script, tmp_path):
    (tmp_path / "s.py").write_text(LAUNCH + "import sys\nraise ValueError(sys.argv[1])")
    status, inputs = check_script("--arch", "gfx942", "s.py", "--arch")
    assert (status, [launch["verdict"] for launch in inputs]) == (3, ["clean", "incomplete"])
    assert "later launches were not checked" in inputs[1]["incomplete"][0]


def test_a_script_with_no_launch_is_incomplete(check_script, tmp_path):
    (tmp_path / "s.py").write_text("")
    assert check_script("--arch", "sm_90", "s.py")[0] == 3


def test_wrong_calls_exit_2(python, tmp_path):
    (tmp_path / "s.py").write_text("")
    for arguments, words in [
        (["--arch", "gfx9", "s.py"], "unknown target"),
        (["--arch", "sm90", "t.py"], "t.py"),
        (["--arch", "sm90", "--max-configs=0", "s.py"], "at least 1"),
        (["--arch", "sm90", "--no-such", "s.py"], "--no-such"),
    ]:
        done = python("-m", "trace_analyze", *arguments)
        assert done.returncode == 2 and words in done.stderr


def test_what_benchmarks_ask_of_the_driver(check_script, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_STORE_BINARY_ONLY", "1")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    calls = """
import triton
driver = triton.runtime.driver.active
driver.set_current_device(0)
driver.clear_cache(driver.get_empty_cache_for_benchmark())
driver.utils.set_printf_fifo_size(1 << 20)
assert driver.utils.cuOccupancyMaxActiveClusters(None, 0, 2) == 66
assert triton.testing.get_dram_gbps() > 0
"""
    (tmp_path / "s.py").write_text(calls + LAUNCH)
    status, inputs = check_script("--arch", "sm_90", "s.py")
    assert (status, len(inputs)) == (0, 1)


def test_the_interpreter_is_named(python, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    (tmp_path / "s.py").write_text(LAUNCH)
    done = python("-m", "trace_analyze", "--arch", "sm_90", "s.py")
    assert done.returncode == 3 and "TRITON_INTERPRET" in done.stdout + done.stderr


def test_an_older_triton_is_named(python, tmp_path):
    (tmp_path / "triton.py").write_text("__version__ = '3.4.0'")
    (tmp_path / "s.py").write_text("")
    done = python("-m", "trace_analyze", "--arch", "sm_90", "s.py")
    assert done.returncode == 3 and "Triton 3.4.0 is too old" in done.stderr
