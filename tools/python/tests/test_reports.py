"""The reports for CI, judged by other people's readers."""

import json
import os
import subprocess
from pathlib import Path

import jsonschema
import pytest
from junitparser import Error, Failure, JUnitXml
from trace_analyze._command import binary


@pytest.fixture
def write_report(samples, tmp_path):
    """Checks findings of every kind, an accepted one, a stale entry, and an unreadable input."""

    def write(name):
        (tmp_path / "b.toml").write_text(
            "version = 1\n[[accept]]\ninput = 'gone'\nfingerprint = 'f'\nreason = 'old'"
        )
        inputs = [samples / "amd", samples / "traces", "missing <&> é"]
        options = ["--baseline", "b.toml", "--allow", "bad-init", f"--format={name}=report"]
        options += ["--warn", "missing-fence"]
        assert (
            subprocess.run(
                [binary(), *options, *inputs], cwd=tmp_path, capture_output=True
            ).returncode
            == 1
        )
        return tmp_path / "report"

    return write


@pytest.mark.skipif(
    "SARIF_SCHEMA" not in os.environ, reason="SARIF_SCHEMA must name the published schema"
)
def test_sarif_fits_the_published_schema(write_report):
    log = json.loads(write_report("sarif").read_bytes())
    schema = json.loads(Path(os.environ["SARIF_SCHEMA"]).read_bytes())
    jsonschema.validate(log, schema, format_checker=jsonschema.FormatChecker())
    (run,) = log["runs"]
    assert {result["ruleId"] for result in run["results"]} == {
        rule["id"] for rule in run["tool"]["driver"]["rules"]
    }


def test_junitparser_reads_each_verdict(write_report):
    (suite,) = JUnitXml.fromfile(str(write_report("junit")))
    results = {Path(case.name).name: case.result for case in suite}
    assert results["pingpong.fixed.amdgcn"] == []
    assert isinstance(results["missing <&> é"][0], Error)
    (failure,) = results["pingpong.amdgcn"]
    assert (
        isinstance(failure, Failure)
        and failure.type == "write-after-read"
        and "s_barrier" in failure.text
    )
