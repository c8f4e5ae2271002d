"""Run CPython's own regression tests under capture, from the installed `test` package.

Each test method runs three times through one captured function, in its own process. A test that also fails without
capture, or is skipped, is left out. The exit status is 1 if one differs that docs/exactness.md does not list.
"""

import argparse
import collections
import fnmatch
import importlib
import json
import os
import re
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import sotdb
from support.child import ChildFailed, in_child

MODULES = """augassign binop bool class compare contains contextlib dataclasses decorators descr dict dictcomps
enumerate except_star exception_variations exceptions fstring funcattrs generators grammar index isinstance iter
keywordonlyarg list listcomps named_expressions opcodes patma positional_only_arg property raise range richcmp scope set
slice super tuple type_params unpack with yield_from""".split()
NEWER_MODULES = {"type_params": (3, 12)}
ROUNDS = 3
SECONDS_PER_TEST = 600
MANUAL = Path(__file__).resolve().parents[2] / "docs" / "exactness.md"


def known_differences():
    """The patterns in the manual's table."""
    rows = re.findall(r"^\| (`test_.*?) \|", MANUAL.read_text(), re.MULTILINE)
    return [pattern for row in rows for pattern in re.findall(r"`(.*?)`", row)]


def methods_of(suite):
    """Doctests are module code, which is never captured."""
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from methods_of(test)
        elif type(test).__module__ != "doctest":
            yield test


def run_rounds(test, capture):
    """Return ("passed", "skipped" or "failed", a traceback, the counters after each round)."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    kind, name = type(test), test._testMethodName
    captured = capture(getattr(kind, name))
    sotdb.reset()
    counters = []
    for _ in range(ROUNDS):
        instance, result = kind(name), unittest.TestResult()
        instance._callTestMethod = lambda method, instance=instance: captured(instance)
        unittest.TestSuite([instance]).run(result)
        counters.append(sotdb.stats())
        if not result.wasSuccessful():
            problems = result.errors + result.failures
            return "failed", problems[0][1] if problems else "an unexpected success", counters
        if result.skipped:
            return "skipped", "", counters
    if sotdb.stats()["inner_errors"]:
        return "failed", "an InnerError", counters
    return "passed", "", counters


def outcome_of(test, capture):
    try:
        return in_child(run_rounds, test, capture, seconds=SECONDS_PER_TEST)
    except ChildFailed as failure:
        return "failed", str(failure), None


def check(test, totals, differences, name):
    verdict, detail, counters = outcome_of(test, sotdb.capture)
    if verdict == "skipped" or (verdict == "failed" and outcome_of(test, lambda method: method)[0] != "passed"):
        totals["left_out"] += 1
        return
    totals["tests"] += 1
    if verdict == "failed":
        differences[name] = detail
        return
    totals["passed"] += 1
    totals["executed"] += counters[0]["instructions"] > 0
    totals["whole"] += counters[0]["instructions"] > 0 and counters[0]["fallbacks"] == 0
    totals["replayed"] += counters[-1]["replays"] > 0


def run(modules, text):
    totals, differences = collections.Counter(), {}
    sotdb.capture(tuple)()  # The first call fills the tables, which the children inherit.
    for module in modules:
        if sys.version_info >= NEWER_MODULES.get(module, (3, 0)):
            suite = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(f"test.test_{module}"))
            for test in methods_of(suite):
                name = f"test_{module}.{type(test).__name__}.{test._testMethodName}"
                if text in name:
                    check(test, totals, differences, name)
    return totals, differences


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("modules", nargs="*", default=MODULES, help="such as `generators`; the default is all")
    parser.add_argument("-k", default="", metavar="TEXT", help="only tests whose name contains this")
    parser.add_argument("-v", action="store_true", help="show each difference's traceback")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        totals, differences = run(arguments.modules, arguments.k)
    known = known_differences()
    unlisted = {
        name: detail
        for name, detail in differences.items()
        if not any(fnmatch.fnmatchcase(name, pattern) for pattern in known)
    }
    if arguments.json:
        print(json.dumps({**totals, "unlisted": unlisted}))
    else:
        for name, detail in differences.items():
            shown = detail if arguments.v else detail.strip().splitlines()[-1][:150]
            print(f"{'DIFFERS' if name in unlisted else 'known'} {name}: {shown}")
        share = {name: f"{totals[name]} ({totals[name] / max(totals['tests'], 1):.1%})" for name in totals}
        print(
            f"CPython {sys.version.split()[0]}: {totals['tests']} tests, {share.get('passed', 0)} passed, "
            f"{share.get('executed', 0)} ran in the executor, {share.get('whole', 0)} "
            f"with no fallback in any callee either, {share.get('replayed', 0)} had a replay; "
            f"{totals['left_out']} left out"
        )
    return 1 if unlisted or not totals["tests"] else 0


if __name__ == "__main__":
    sys.exit(main())
