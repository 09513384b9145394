"""What `--fix` writes is accepted by the vendors' assemblers."""

import os
import re

import pytest
from toolchains import BINARY, ROOT, ptxas, run


@pytest.mark.parametrize("name", ["cluster_rounds", "ring_sum"])
def test_repaired_ptx_assembles(tmp_path, name):
    kernel = ROOT / f"samples/nvidia/{name}.ptx"
    run(BINARY, kernel, "--fix", tmp_path / "out.ptx", status=1)
    assert ptxas(tmp_path / "out.ptx") == ptxas(kernel)


@pytest.mark.parametrize("part", ["%r36", "%r38", "%r12"])
def test_a_new_wait_or_arrival_assembles(tmp_path, part):
    # The instruction goes with its address, as it would if the source lacked it.
    sample = ROOT / "samples/nvidia/ring_sum.fixed.ptx"
    text = re.sub(rf"mbarrier\.try_wait.*\[{part}\].*", "mov.pred complete, 1;", sample.read_text())
    (tmp_path / "in.ptx").write_text(re.sub(rf".*{part}\b.*", "", text))
    launch = ["--launch", sample.with_suffix(".launch.json")]
    run(BINARY, tmp_path / "in.ptx", *launch, "--fix", tmp_path / "out.ptx", status=1)
    assert ptxas(tmp_path / "out.ptx") == ptxas(sample)


def test_repaired_amdgcn_assembles(tmp_path):
    run(BINARY, ROOT / "samples/amd/pingpong.amdgcn", "--fix", tmp_path / "out.s", status=1)
    # The metadata and the debug information are those of a later LLVM.
    code = (tmp_path / "out.s").read_text().split(".section\t.rodata")[0]
    lines = [line for line in code.splitlines() if not line.lstrip().startswith(".amdgcn_target")]
    (tmp_path / "code.s").write_text("\n".join(lines))
    target = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx942"]
    assert run("clang-19", *target, "-c", tmp_path / "code.s", "-o", os.devnull).stderr == ""
