"""Other people's readers open what the command writes. TRACE_ANALYZE names the binary."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def write(tmp_path):
    """Runs the command in `samples`, and gives the file that it wrote."""

    def run(*arguments, name="output", status=0):
        binary = os.environ.get("TRACE_ANALYZE", ROOT / "target/debug/trace-analyze")
        command = [binary, *arguments, "--output", tmp_path / name]
        assert subprocess.run(command, cwd=ROOT / "samples", check=False).returncode == status
        return tmp_path / name

    return run
