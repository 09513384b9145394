"""The `trace-analyze` command, which alone decides verdicts, and its report."""

from __future__ import annotations

import os
import shutil
import sysconfig
import tempfile
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

NAME = "trace-analyze"
# The kernels were compiled here from the user's own code, so any file they name may be quoted.
QUOTE_ANY_SOURCE = f"--source-root={os.path.abspath(os.sep)}"


@dataclass(frozen=True)
class Report:
    """The result of a check. It is true only if the verdict is `clean`."""

    verdict: str
    """`clean`, `findings`, `incomplete` or `unreadable`."""
    inputs: list[dict[str, Any]] = field(repr=False)
    """Each compiled kernel that was launched, as in the command's JSON report."""
    text: str = field(repr=False)
    """The report as the command prints it."""

    @property
    def findings(self) -> list[dict[str, Any]]:
        """Every kernel's findings, each with its `kernel`, `target` and `config`."""
        return [
            {**finding, **{key: launch[key] for key in ("kernel", "target", "config")}}
            for launch in self.inputs
            for finding in launch["findings"]
        ]

    def __bool__(self) -> bool:
        return self.verdict == "clean"

    def __str__(self) -> str:
        return self.text


def binary() -> str:
    """The command that came in this package's wheel, unless `TRACE_ANALYZE` names another."""
    if chosen := os.environ.get("TRACE_ANALYZE"):
        return chosen
    shipped = [
        file.locate()
        for package in metadata.distributions(name=NAME)
        for file in package.files or []
    ]
    folders = [os.path.dirname(path) for path in shipped if Path(path).stem == NAME]
    found = shutil.which(
        NAME, path=os.pathsep.join([*folders, sysconfig.get_path("scripts"), *os.get_exec_path()])
    )
    if found is None:
        raise FileNotFoundError(
            f"the {NAME} command is missing; install the wheel, or set TRACE_ANALYZE"
        )
    return found


def new_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix=f"{NAME}-"))


def discard_if_clean(folder: Path, report: Report) -> None:
    """Any other report points into the folder's files, so they stay."""
    if report and not report.findings:
        shutil.rmtree(folder)
