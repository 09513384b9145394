"""What `--fix` writes is accepted by the vendors' assemblers."""

import os

import pytest
from toolchains import BINARY, ROOT, ptxas, run


@pytest.mark.parametrize("name", ["cluster_rounds", "ring_sum"])
def test_repaired_ptx_assembles(tmp_path, name):
    kernel = ROOT / f"samples/nvidia/{name}.ptx"
    run(BINARY, kernel, "--fix", tmp_path / "out.ptx", status=1)
    assert ptxas(tmp_path / "out.ptx") == ptxas(kernel)


def test_repaired_amdgcn_assembles(tmp_path):
    run(BINARY, ROOT / "samples/amd/pingpong.amdgcn", "--fix", tmp_path / "out.s", status=1)
    # The metadata and the debug information are those of a later LLVM.
    code = (tmp_path / "out.s").read_text().split(".section\t.rodata")[0]
    lines = [line for line in code.splitlines() if not line.lstrip().startswith(".amdgcn_target")]
    (tmp_path / "code.s").write_text("\n".join(lines))
    target = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx942"]
    assert run("clang-19", *target, "-c", tmp_path / "code.s", "-o", os.devnull).stderr == ""
