"""Watches tests, judges them, and sums up. Under xdist a test's findings travel to the controller on its report."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Generator
from typing import Any

import pytest

from pytest_sotdb import is_asked_for, limits
from sotdb import CommandError, _compiled, _core, _native, _report


@dataclasses.dataclass
class Watch:
    report: _report.Report
    findings: dict[str, Any] | None = None


WATCH = pytest.StashKey[Watch]()


def _line_of(cause: _report.Row) -> str:
    file = _core.short_file_name(cause.file) if cause.file else "?"
    return f"{file}:{cause.line}: {cause.message}  [{cause.reason}]"


class Watcher:
    def __init__(self, config: pytest.Config) -> None:
        self.config, option = config, config.option
        self.updates: bool = option.sotdb_update_baseline
        self.forecasts: bool = option.sotdb_forecast
        self.baseline = option.sotdb_baseline and str(config.invocation_params.dir / option.sotdb_baseline)
        self.watches_all = bool(option.sotdb or self.baseline)
        self.findings: dict[str, dict[str, Any]] = {}
        self.entries: list[dict[str, Any]] = []
        self.check_baseline()
        if self.forecasts:
            _native.install()

    def check_baseline(self) -> None:
        name = self.config.option.sotdb_baseline
        if self.updates and not name:
            raise pytest.UsageError("--sotdb-update-baseline needs --sotdb-baseline FILE")
        if name and not self.updates and not (self.config.invocation_params.dir / name).exists():
            raise pytest.UsageError(f"there is no baseline at {name}; add --sotdb-update-baseline to make it")
        if name:
            with _report.watch() as nothing:
                try:
                    nothing.unaccepted(self.baseline)
                except CommandError as error:
                    raise pytest.UsageError(str(error)) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """The watch begins before the fixtures do, since one of them may make the call that compiles."""
        if not (self.watches_all or is_asked_for(item)):
            return (yield)
        _compiled.drop_graphs()
        with _report.watch(item.nodeid) as report:
            item.stash[WATCH] = Watch(report)
            try:
                return (yield)
            finally:
                del item.stash[WATCH]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        watch = item.stash.get(WATCH, None)
        if watch is None:
            return (yield)
        marker = item.get_closest_marker("sotdb")
        allowed = limits.limits_of(marker) if marker else None
        try:
            yield
        finally:
            report = watch.report.snapshot()
            watch.findings = self.findings_of(report)
        self.judge(item, watch.findings, report, allowed)

    def judge(
        self, item: pytest.Item, findings: dict[str, Any], report: _report.Report, allowed: dict[str, int] | None
    ) -> None:
        if self.forecasts and allowed and "graphs" in allowed:
            item.warn(pytest.PytestWarning("the sotdb marker's `graphs` is not checked: a forecast counts no graphs"))
        if faults := self.faults_of(findings, report, allowed):
            pytest.fail(f"{item.nodeid} has {', and '.join(faults)}.\n{report}", pytrace=False)

    def findings_of(self, report: _report.Report) -> dict[str, Any]:
        data, causes = report.data, report.causes
        graphs = 0 if self.forecasts else data["graphs"]  # A forecast's graphs are sotdb's, and not the framework's.
        return {
            "compiled": bool(data["calls"] or causes),
            "counts": dict(Counter(graphs=graphs) + limits.counts_of(causes)),
            "lines": [_line_of(cause) for cause in causes],
            "unaccepted": list(map(dict, report.unaccepted(self.baseline))) if self.baseline else [],
        }

    def faults_of(self, findings: dict[str, Any], report: _report.Report, allowed: dict[str, int] | None) -> list[str]:
        if allowed is not None:
            if not findings["compiled"]:
                return ["a sotdb marker, but compiled nothing"]
            if faults := limits.excesses(Counter(findings["counts"]), allowed):
                return faults
        new = {entry["signature"] for entry in findings["unaccepted"]}
        if not new or self.updates:
            return []
        rows = ", ".join(str(number) for number, cause in enumerate(report.causes, 1) if cause.signature in new)
        name = self.config.option.sotdb_baseline
        return [f"causes that {name} lacks (numbered {rows} below); --sotdb-update-baseline accepts them"]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and WATCH in item.stash:
            vars(report)["sotdb"] = item.stash[WATCH].findings
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        findings = vars(report).get("sotdb")
        if findings and findings["compiled"]:
            self.findings[report.nodeid] = findings
            self.entries += findings["unaccepted"] if report.passed else []

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.updates and not hasattr(self.config, "workerinput"):
            try:
                _core.extend_baseline(self.baseline, self.entries)
            except CommandError as error:
                pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self.watches_all:
            return
        write = terminalreporter.write_line
        terminalreporter.section("sotdb (forecast)" if self.forecasts else "sotdb")
        troubled = {test: findings for test, findings in sorted(self.findings.items()) if findings["lines"]}
        for test, findings in troubled.items() if self.config.option.sotdb else ():
            write(f"{test}: {', '.join(limits.in_words(*count) for count in findings['counts'].items())}")
            for line in findings["lines"]:
                write(f"  {line}")
        write(f"Tests that compiled: {len(self.findings)}. With causes: {len(troubled)}.")
        if self.updates:
            added = len({entry["signature"] for entry in self.entries})
            write(f"Causes added to {self.config.option.sotdb_baseline}: {added}.")
