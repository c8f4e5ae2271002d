"""sotdb's plugin for pytest: its options, marker and fixture.

Pytest loads this package in every run, so it stands apart from sotdb, which it imports only for a test that is watched.
For the same reason this module loads in any release of pytest, and so uses the older kind of hook wrapper.
"""

from __future__ import annotations

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from sotdb import Report

WATCHER = "sotdb-watcher"
OLDEST_PYTEST = 8


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("sotdb", "graph breaks and recompiles").addoption
    add("--sotdb", action="store_true", help="Watch every test, and end with the causes of each.")
    add("--sotdb-baseline", metavar="FILE", help="Watch every test, and fail one with a cause that this file lacks.")
    add("--sotdb-update-baseline", action="store_true", help="Add the causes of the tests that pass to that file.")
    add("--sotdb-forecast", action="store_true", help="Forecast the frameworks' causes, and compile nothing.")


def _start_watcher(config: pytest.Config) -> None:
    if int(pytest.__version__.partition(".")[0]) < OLDEST_PYTEST:
        raise pytest.UsageError(
            f"sotdb's plugin needs pytest {OLDEST_PYTEST} or later, and this is {pytest.__version__}"
        )
    from pytest_sotdb.watcher import Watcher

    if not config.pluginmanager.has_plugin(WATCHER):
        config.pluginmanager.register(Watcher(config), WATCHER)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "sotdb(breaks, recompiles, fallbacks, graphs): the most of each that the test's compiled code may have",
    )
    option = config.option
    if option.sotdb or option.sotdb_baseline or option.sotdb_update_baseline or option.sotdb_forecast:
        _start_watcher(config)


def is_asked_for(item: pytest.Item) -> bool:
    return item.get_closest_marker("sotdb") is not None or "sotdb_report" in getattr(item, "fixturenames", ())


def pytest_collection_finish(session: pytest.Session) -> None:
    if any(map(is_asked_for, session.items)):
        _start_watcher(session.config)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call: pytest.CallInfo[None]) -> Generator[None, Any]:
    """Shows in full each report that a failed assertion had at hand, since pytest cuts the message of
    `assert not report.causes, report` to 240 characters."""
    outcome = (yield).get_result()
    report_class = getattr(sys.modules.get("sotdb"), "Report", None)
    add_section = getattr(outcome.longrepr, "addsection", None)
    if report_class and add_section and call.excinfo and call.excinfo.errisinstance(AssertionError):
        for name, value in call.excinfo.traceback[-1].locals.items():
            if type(value) is report_class and name.isidentifier():  # Pytest's own temporaries are named "@py_...".
                add_section(f"sotdb: {name}", str(value))


@pytest.fixture
def sotdb_report(request: pytest.FixtureRequest) -> Report:
    """The report on what this test has compiled so far."""
    from pytest_sotdb.watcher import WATCH

    if WATCH not in request.node.stash:
        pytest.fail("sotdb_report must be an argument of the test or of one of its fixtures", pytrace=False)
    report: Report = request.node.stash[WATCH].report
    return report
