"""The hooks of `pytest --trace-analyze`. A test fails if its launches are not clean.

Each process checks its own tests, and counts travel in the reports, so xdist needs nothing more.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import ExitStack
from typing import Any

import pytest

from ._command import Report
from ._session import OwnSession
from ._simulation import aim, simulating
from ._targets import Target

PARAMETER = "trace_analyze_arch"
CHECKED = "trace_analyze_launches"
UNCOMPUTED = "trace_analyze_uncomputed_launches"
# What the report of a test calls the maker of its launches.
PROGRAM = "test"


class Checker:
    def __init__(self, targets: Sequence[Target], max_trips: int, max_configs: int | None) -> None:
        self.targets = {target.arch: target for target in targets}
        self.checked = self.uncomputed = self.sampled_tests = 0
        self._session = OwnSession(PROGRAM)
        self._patches = ExitStack()
        self._runtime = self._patches.enter_context(
            simulating(targets[0], self._session, max_trips, max_configs, owns_process=True)
        )

    def close(self) -> None:
        self._patches.close()
        self._session.close()

    @pytest.fixture(autouse=True, name=PARAMETER)
    def _arch(self) -> str:
        """The target that this test's launches are checked for."""
        return self._runtime.target.arch

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if len(self.targets) > 1:
            metafunc.parametrize(PARAMETER, list(self.targets))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """Launches from before the test, such as those of an import, count as its own."""
        arch = getattr(getattr(item, "callspec", None), "params", {}).get(PARAMETER, "")
        aim(self._runtime, self.targets.get(arch) or next(iter(self.targets.values())))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from self._checking(item, "call")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from self._checking(item, "teardown")

    def _checking(self, item: pytest.Item, when: str) -> Generator[None, None, None]:
        """Fails the test unless all since the last check is clean. Its own failure stands."""
        try:
            yield
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            if (report := self._close_session(item, when)) is not None and not report:
                raise pytest.fail.Exception(
                    f"{report.text}\nThe test also raised {error!r}", pytrace=False
                ) from None
            raise
        if (report := self._close_session(item, when)) is not None and not report:
            raise pytest.fail.Exception(report.text, pytrace=False)

    def _close_session(self, item: pytest.Item, when: str) -> Report | None:
        session = self._session
        if not session.is_used:
            return None
        self._runtime.session = self._session = OwnSession(PROGRAM)
        report = session.close()
        assert report is not None
        counts = [it["launches"] for it in report.inputs if "launches" in it]
        item.user_properties += [
            (CHECKED, sum(it["checked"] for it in counts)),
            (UNCOMPUTED, sum(it["seen"] - it["computed"] for it in counts)),
        ]
        if report:
            item.add_report_section(when, "trace-analyze", report.text)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown":
            properties: list[tuple[str, Any]] = report.user_properties
            uncomputed = sum(count for name, count in properties if name == UNCOMPUTED)
            self.checked += sum(count for name, count in properties if name == CHECKED)
            self.uncomputed += uncomputed
            self.sampled_tests += uncomputed > 0

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_whole_run = (
            not hasattr(session.config, "workerinput") and not session.config.option.collectonly
        )
        if is_whole_run and not self.checked and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        line = f"trace-analyze: launches checked for {', '.join(self.targets)}: {self.checked}."
        if self.uncomputed:
            line += (
                f" Not computed, so that their results were not compared: {self.uncomputed},"
                f" in {self.sampled_tests} of the tests."
            )
        terminalreporter.write_line(line, red=not self.checked)
