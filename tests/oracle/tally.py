"""What the oracles share: running one test captured and plain, counting the outcomes, and the report."""

import argparse
import collections
import dataclasses
import fnmatch
import json
import re
from pathlib import Path

import sotdb
from support.child import ChildFailed, in_child

ROUNDS = 3
SECONDS_PER_TEST = 600
MANUAL = Path(__file__).resolve().parents[2] / "docs" / "exactness.md"


def known_differences():
    """The patterns in the first column of the manual's tables."""
    rows = re.findall(r"^\| (`.*?) \|", MANUAL.read_text(), re.MULTILINE)
    return [pattern for row in rows for pattern in re.findall(r"`(.*?)`", row)]


def run_rounds(function, run_once, capture):
    """Return ("passed", "skipped" or "failed", a traceback, the counters after each round)."""
    captured = capture(function)
    sotdb.reset()
    counters = []
    for _ in range(ROUNDS):
        verdict, detail = run_once(captured)
        counters.append(sotdb.stats())
        if verdict != "passed":
            return verdict, detail, counters
    if sotdb.stats()["inner_errors"]:
        return "failed", "an InnerError", counters
    return "passed", "", counters


def outcome_of(function, run_once, capture):
    try:
        return in_child(run_rounds, function, run_once, capture, seconds=SECONDS_PER_TEST)
    except ChildFailed as failure:
        return "failed", str(failure), None


@dataclasses.dataclass
class Tally:
    totals: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    differences: dict = dataclasses.field(default_factory=dict)

    def check(self, name, function, run_once):
        """`run_once(replacement)` runs the test with a replacement for its `function`, and gives (verdict, traceback).

        A test that also fails without capture, or is skipped, is left out.
        """
        verdict, detail, counters = outcome_of(function, run_once, sotdb.capture)
        fails_anyway = verdict == "failed" and outcome_of(function, run_once, lambda plain: plain)[0] != "passed"
        if verdict == "skipped" or fails_anyway:
            self.totals["left_out"] += 1
            return
        self.totals["tests"] += 1
        if verdict == "failed":
            self.differences[name] = detail
            return
        self.totals["passed"] += 1
        self.totals["executed"] += counters[0]["instructions"] > 0
        self.totals["whole"] += counters[0]["instructions"] > 0 and counters[0]["fallbacks"] == 0
        self.totals["replayed"] += counters[-1]["replays"] > 0

    def add(self, other):
        self.totals.update(other.totals)
        self.differences.update(other.differences)

    def report(self, subject, arguments):
        """Prints the outcome, and returns the exit status."""
        totals, known = self.totals, known_differences()
        unlisted = {
            name: detail
            for name, detail in self.differences.items()
            if not any(fnmatch.fnmatchcase(name, pattern) for pattern in known)
        }
        if arguments.json:
            print(json.dumps({**totals, "unlisted": unlisted}))
        else:
            for name, detail in self.differences.items():
                shown = detail if arguments.v else detail.strip().splitlines()[-1][:150]
                print(f"{'DIFFERS' if name in unlisted else 'known'} {name}: {shown}")
            share = {name: f"{totals[name]} ({totals[name] / max(totals['tests'], 1):.1%})" for name in totals}
            print(
                f"{subject}: {totals['tests']} tests, {share.get('passed', 0)} passed, "
                f"{share.get('executed', 0)} ran in the executor, {share.get('whole', 0)} "
                f"with no fallback in any callee either, {share.get('replayed', 0)} had a replay; "
                f"{totals['left_out']} left out"
            )
        return 1 if unlisted or not totals["tests"] else 0


def parse_arguments(description, example):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("modules", nargs="*", help=f"such as `{example}`; the default is all")
    parser.add_argument("-k", default="", metavar="PATTERN", help="only tests whose name has this regular expression")
    parser.add_argument("-v", action="store_true", help="show each difference's traceback")
    parser.add_argument("--json", action="store_true")
    return parser.parse_args()
