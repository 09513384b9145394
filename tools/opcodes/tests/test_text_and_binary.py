"""Each AMD sample gives the same result from the object that clang makes of it."""

import json
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
BINARY = ROOT / "target/debug/trace-analyze"
# This clang does not know the newer targets.
TARGETS = ("gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201")
SAMPLES = [
    (path, target)
    for path in sorted((ROOT / "samples").rglob("*.amdgcn"))
    for target in TARGETS
    if f'--{target}"' in path.read_text() and path.with_suffix(".launch.json").exists()
]


def result(kernel, launch):
    command = [BINARY, kernel, "--launch", launch, "--format", "json", "--groups", "0"]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    return [
        (it["verdict"], [f["kind"] for f in it["findings"]], it["coverage"]["lane_accesses"])
        for it in report["inputs"]
    ]


def test_there_are_samples():
    assert len(SAMPLES) >= 2


@pytest.mark.parametrize(("path", "target"), SAMPLES, ids=lambda it: getattr(it, "name", it))
def test_an_object_gives_the_result_of_its_text(path, target, tmp_path):
    lines = path.read_text().splitlines()
    source = tmp_path / "k.s"
    source.write_text("\n".join(it for it in lines if not it.lstrip().startswith(".loc")) + "\n")
    binary = tmp_path / "k.o"
    assemble = ["clang-19", "-c", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target}"]
    subprocess.run([*assemble, source, "-o", binary], check=True)
    launch = path.with_suffix(".launch.json")
    assert result(binary, launch) == result(source, launch)
