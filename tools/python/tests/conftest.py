import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[3] / "samples"


@pytest.fixture(scope="session", autouse=True)
def triton_cache(tmp_path_factory):
    """One cache for all tests, so that each kernel is compiled once."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(folder))
        patch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
        yield folder


@pytest.fixture
def samples():
    return SAMPLES


@pytest.fixture(scope="session")
def racy_configs():
    """The configs of the sample matmul that the installed Triton miscompiles for gfx942."""
    import triton

    is_fixed = tuple(map(int, triton.__version__.split(".")[:2])) >= (3, 9)
    return set() if is_fixed else {"TM=128, TN=128, TK=64, num_warps=8, num_stages=2"}


@pytest.fixture
def python(tmp_path):
    def run(*arguments):
        path = os.pathsep.join(
            [str(SAMPLES / "triton"), str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]
        )
        environment = os.environ | {"PYTHONPATH": path}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )

    return run


@pytest.fixture
def check_script(python):
    """Gives the exit status and the inputs of the JSON report."""

    def run(*arguments):
        done = python("-m", "trace_analyze", "--format", "json", *arguments)
        print(done.stderr)
        return done.returncode, json.loads(done.stdout)["inputs"]

    return run
