"""The forecast of Dynamo under `--native`. tests/bench/survey_forecast.py compares it with Dynamo on real models."""

import importlib.util
import json
import re
from pathlib import Path

import pytest

from support import warm

PROGRAMS = Path(__file__).with_name("programs")
pytestmark = pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="needs torch")


def sotdb(*arguments):
    run = warm.sotdb(*arguments, cwd=PROGRAMS)
    assert run.returncode == 0 and "the forecast failed" not in run.stderr, run.stderr
    return run.stdout


def causes_of(*arguments):
    return json.loads(sotdb("explain", "--format", "json", *arguments))["causes"]


def outline(cause):
    fates = sorted({row["reason"] for row in cause["consequences"] if row["reason"].startswith("frame_")})
    return "hidden" if "hidden_behind" in cause else " ".join([cause["reason"], *fates])


def test_each_kind_of_break_has_dynamos_reason_and_nothing_else_is_reported():
    lines = enumerate((PROGRAMS / "kinds_of_break.py").read_text().splitlines(), 1)
    expected = {number: found[1] for number, line in lines if (found := re.search(r"  # ([a-z_ ]+)$", line))}
    causes = causes_of("--native", "kinds_of_break.py")
    assert {cause["line"]: outline(cause) for cause in causes} == expected
    assert {(cause["translator"], cause["forecast"]) for cause in causes} == {("dynamo", True)}


def test_recompiles_have_the_signatures_counts_and_consequences_of_the_real_ones():
    def rows(causes):
        return sorted(
            (cause["reason"], cause["signature"], cause["count"], [row["reason"] for row in cause["consequences"]])
            for cause in causes
        )

    real = rows(causes_of("recompiles.py"))
    assert len(real) == 9
    assert rows(causes_of("--native", "recompiles.py")) == real


def test_a_hidden_break_is_listed_last_and_names_the_break_that_hides_it():
    report = sotdb("explain", "--native", "hidden.py")
    assert report.index("[data_dependent_branch] (forecast)") < report.index("2. hidden, ")
    assert "hidden behind: hidden.py:11\n" in report


def test_what_the_forecast_cannot_look_inside_is_said_once():
    report = sotdb("explain", "--native", "unseen.py")
    assert re.findall(r"Not seen: any break in (.*?),", report) == [
        "announce (unseen.py:15)",
        "Rescale.forward (unseen.py:9)",
    ]
    assert "no causes in what was seen" in report


def test_fullgraph_fails_as_in_dynamo_and_explain_still_lists_every_cause(tmp_path):
    refusal = "refused: Data-dependent branching\n"
    assert sotdb("run", "--native", "-ex", "run", "hidden.py", "whole").startswith(refusal)
    assert sotdb("explain", "--native", "--format", "json", "-o", tmp_path / "report", "hidden.py", "whole") == refusal
    causes = json.loads((tmp_path / "report").read_text())["causes"]
    assert [(cause["line"], cause["fatal"], "hidden_behind" in cause) for cause in causes] == [
        (11, True, False),
        (13, False, True),
    ]


def test_the_forecast_passes_the_gate_of_a_real_baseline(tmp_path):
    baseline = tmp_path / "accepted.json"
    sotdb("explain", "--baseline", baseline, "--update-baseline", "hidden.py")
    real = baseline.read_text()
    sotdb("explain", "--native", "--baseline", baseline, "hidden.py")
    sotdb("explain", "--native", "--baseline", baseline, "--update-baseline", "hidden.py")
    assert baseline.read_text() == real


def test_a_catchpoint_stops_at_a_forecast_with_real_values():
    commands = ("catch BreakGraphError", "run", "why", "print x.sum().item()", "quit")
    printed = sotdb("run", "--native", *(word for command in commands for word in ("-ex", command)), "hidden.py")
    assert "[data_dependent_branch] (forecast)" in printed
    assert "2.0\n" in printed


def test_a_recording_and_sarif_keep_the_marks(tmp_path):
    live = causes_of("--native", "--record", tmp_path / "trace", "hidden.py")
    sotdb("replay", "-ex", f"explain json -o {tmp_path / 'report'}", tmp_path / "trace")
    recorded = json.loads((tmp_path / "report").read_text())["causes"]
    keys = "signature", "translator", "forecast", "hidden_behind"
    assert [list(map(cause.get, keys)) for cause in recorded] == [list(map(cause.get, keys)) for cause in live]
    results = json.loads(sotdb("explain", "--native", "--format", "sarif", "hidden.py"))["runs"][0]["results"]
    assert [(row["properties"]["forecast"], "hidden_behind" in row["properties"]) for row in results] == [
        (True, False),
        (True, True),
    ]


def test_the_report_says_when_the_release_was_not_checked(tmp_path):
    program = tmp_path / "later.py"
    program.write_text('import torch\ntorch.__version__ = "9.1.0"\ntorch.compile(lambda x: x + 1)(torch.ones(2))\n')
    assert "Not seen: what is new in torch 9.1.0" in sotdb("explain", "--native", program)
