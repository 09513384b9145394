"""`python -m trace_analyze`."""

import json
import subprocess

from trace_analyze._command import binary

LAUNCH = """
import torch
from kernels import row_sum
x, out = torch.ones(4, 500).cuda(), torch.zeros(4, device="cuda")
print("launching")
row_sum[(4,)](x, out, x.shape, 1.0, None, False)
"""


def test_a_matmul_is_flagged_on_exactly_its_racy_configs(check_script, samples, racy_configs):
    status, inputs = check_script(
        "--arch", "gfx942", "--arch", "sm_90", "--max-trips", "64", samples / "triton/matmul.py"
    )
    assert [launch["target"].rstrip("a") for launch in inputs] == ["gfx942"] * 3 + ["sm_90"] * 3
    flagged = {
        (launch["target"], launch["config"]) for launch in inputs if launch["verdict"] != "clean"
    }
    assert flagged == {("gfx942", config) for config in racy_configs}
    assert status == (1 if racy_configs else 0)
    for finding in (finding for launch in inputs for finding in launch["findings"]):
        assert finding["kind"] == "write-after-read"
        assert all(
            site["source"]["file"].endswith("matmul.py")
            for site in finding["sites"]
            if site["source"]
        )
    assert inputs[2]["assumptions"] == ["k = 4096 in place of 8192, to end a loop within 64 trips"]
    assert 5 <= inputs[2]["coverage"]["groups"] < inputs[2]["coverage"]["launched_groups"] == 256


def test_the_cache_that_it_leaves_gives_the_same_verdict(
    check_script, samples, racy_configs, triton_cache
):
    check_script("--arch", "gfx942", samples / "triton/matmul.py")
    done = subprocess.run(
        [binary(), "--format=json", triton_cache], capture_output=True, check=False
    )
    inputs = [launch for launch in json.loads(done.stdout)["inputs"] if launch["kernel"] == "gemm"]
    assert len(inputs) >= 3 and all(launch["assumptions"] for launch in inputs)
    assert [launch["verdict"] for launch in inputs if launch["verdict"] != "clean"] == [
        "findings"
    ] * len(racy_configs)


def test_a_script_goes_on_past_its_checks_of_results(check_script, tmp_path):
    checks = "assert out.sum() == 2000\nassert torch.allclose(out, x.sum(1))\n"
    (tmp_path / "s.py").write_text(
        LAUNCH + checks + "row_sum[(2,)](x, out, x.shape, 2.0, None, True)"
    )
    status, inputs = check_script("--arch", "gfx942", "s.py")
    assert (status, len(inputs)) == (0, 2)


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
