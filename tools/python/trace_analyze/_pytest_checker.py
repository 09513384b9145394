"""The hooks of `pytest --trace-analyze`. A test fails if its launches are not clean.

Each process captures and checks its own tests, and counts travel in the reports, so xdist needs
nothing more.
"""

from __future__ import annotations

import itertools
from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import pytest

from ._command import Report, check_folders, discard_if_clean, new_folder
from ._driver import capturing
from ._targets import Target

PARAMETER = "trace_analyze_arch"
COUNT = "trace_analyze_launches"


class Checker:
    def __init__(self, targets: Sequence[Target], max_trips: int) -> None:
        self.targets = {target.arch: target for target in targets}
        self.checked = 0
        self._root = new_folder()
        self._folders = (self._root / str(number) for number in itertools.count())
        self._patches = ExitStack()
        self._capture = self._patches.enter_context(
            capturing(targets[0], next(self._folders), max_trips)
        )

    def close(self) -> None:
        self._patches.close()
        # Only the folders that a failed test points into hold anything.
        for folder in (self._capture.folder, self._root):
            with suppress(OSError):
                folder.rmdir()

    @pytest.fixture(autouse=True, name=PARAMETER)
    def _arch(self) -> str:
        """The target that this test's launches are checked for."""
        return self._capture.target.arch

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if len(self.targets) > 1:
            metafunc.parametrize(PARAMETER, list(self.targets))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """Launches from before the test, such as those of an import, stay in the folder and count
        as its own.
        """
        arch = getattr(getattr(item, "callspec", None), "params", {}).get(PARAMETER, "")
        self._capture.target = self.targets.get(arch) or next(iter(self.targets.values()))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            yield
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            if self._check(item) is not None and isinstance(error, AssertionError):
                pytest.xfail(
                    "clean up to an assertion that failed, perhaps because no kernel has run"
                )
            raise
        self._check(item)

    def _check(self, item: pytest.Item) -> Report | None:
        """Checks what was captured since the last call, if anything, and fails the test unless that
        is clean.
        """
        folder = self._capture.folder
        if not self._capture.launches:
            return None
        self._capture.aim(self._capture.target, next(self._folders))
        report = check_folders([folder])
        item.user_properties.append((COUNT, len(report.inputs)))
        discard_if_clean(folder, report)
        if not report:
            raise pytest.fail.Exception(report.text, pytrace=False) from None
        item.add_report_section("call", "trace-analyze", report.text)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call":
            counts = [count for name, count in report.user_properties if name == COUNT]
            self.checked += sum(counts)  # type: ignore[arg-type]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_whole_run = (
            not hasattr(session.config, "workerinput") and not session.config.option.collectonly
        )
        if is_whole_run and not self.checked and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(
            f"trace-analyze: launches checked for {', '.join(self.targets)}: {self.checked}. "
            "No kernel ran, so results were not compared.",
            red=not self.checked,
        )
