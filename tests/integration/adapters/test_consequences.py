"""Which events are rows of a report, which are folded beneath a row, and how the rows are ranked and costed."""

import importlib.util
import json
import re

import pytest

from support.adapters import PROGRAMS
from support.debugging import sotdb, write

SOURCE = (PROGRAMS / "consequences.py").read_text().splitlines()


def replayed(recording, command):
    run = sotdb("replay", "--batch", "-ex", "continue", "-ex", command, recording)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return tmp_path_factory.mktemp("consequences") / "recording"


@pytest.fixture(scope="module")
def report(recording):
    if importlib.util.find_spec("torch") is None:
        pytest.skip("torch is not installed")
    run = sotdb("explain", "--format", "json", "--record", recording, "consequences.py", cwd=PROGRAMS)
    assert run.returncode == 0 and "adapter failed" not in run.stderr, run.stderr
    return json.loads(run.stdout)


def cause_at(report, text):
    return next(cause for cause in report["causes"] if text in SOURCE[cause["line"] - 1])


def led_to(cause):
    return {(row["event"], row["function"]) for row in cause["consequences"]}


def test_only_what_can_be_mended_is_a_row(report):
    marks = [(number, re.search(r"# cause: (\w+)", line)) for number, line in enumerate(SOURCE, 1)]
    found = sorted((cause["line"], cause["reason"]) for cause in report["causes"])
    assert found == [(number, mark[1]) for number, mark in marks if mark]


def test_frames_that_a_break_exposed_are_beneath_it(report):
    branch = cause_at(report, "isnan")
    assert ("GuardMiss", "forward") in led_to(branch)
    assert "forward" in [place["function"] for place in branch["eager"]]
    assert ("GuardMiss", "select") in led_to(cause_at(report, "nonzero"))


def test_an_input_is_one_cause_with_the_sizes_that_follow_from_it(report):
    length = cause_at(report, "net(torch.ones(6")
    assert (length["source"], length["old"], length["new"]) == ("tokens", "4", "6")
    assert ("GuardMiss", "forward") in led_to(length)
    many = cause_at(report, "fixed(torch")
    assert (many["count"], many["graphs"]) == (8, 7)
    assert [row["reason"] for row in many["consequences"]] == ["recompile_limit"]


def test_rows_are_ranked_by_gain_and_their_times_fit_the_headline(report):
    causes = report["causes"]
    assert causes[0] is cause_at(report, "x.sum() > 0")
    assert [(cause["fatal"], bool(cause["eager"])) for cause in causes[1:]] == [(False, True)] * 2 + [
        (False, False)
    ] * 4
    assert sum(cause["seconds"] for cause in causes) <= report["seconds"]
    assert sum(cause["graphs"] for cause in causes) < report["graphs"]
    assert report["backend_seconds"] >= 0.1
    assert report["tracing_seconds"] + report["backend_seconds"] == pytest.approx(report["seconds"])


def test_a_recording_has_the_same_tree_and_costs(report, recording, tmp_path):
    replayed(recording, f"explain json -o {tmp_path / 'again.json'}")
    again = json.loads((tmp_path / "again.json").read_text())
    for key in ("line", "count", "graphs", "fatal", "eager", "consequences"):
        assert [cause[key] for cause in again["causes"]] == [cause[key] for cause in report["causes"]]
    for key in ("seconds", "backend_seconds"):
        assert again[key] == pytest.approx(report[key], abs=1e-3)


def test_the_text_folds_consequences_until_asked(report, recording):
    folded, expanded = replayed(recording, "explain"), replayed(recording, "explain --expand")
    assert re.search(r"recorded in .* \(.* tracing, .* in the backend\); 7 causes", folded)
    assert "1. fatal, 1 time" in folded and "left eager: fixed (consequences.py:" in folded
    assert re.search(r"led to: .*\d recompile", folded) and "GuardMiss in forward" not in folded
    assert "    GuardMiss in forward (consequences.py:" in expanded


def test_our_translator_gives_one_cause_for_one_input(tmp_path):
    program = """
        import numpy as np, sotdb
        @sotdb.capture
        def encode(audio):
            half = audio[::2] + 1
            print(end="")
            return half * 2
        encode(np.ones(40))
        encode(np.ones(60))
        try:
            sotdb.capture(lambda x: float(x.sum()), fullgraph=True)(np.ones(1))
        except sotdb.BreakGraphError:
            pass
    """
    path = write(tmp_path, "lengths.py", program)
    fatal, *others = json.loads(sotdb("explain", "--format", "json", path, cwd=tmp_path).stdout)["causes"]
    assert (fatal["reason"], fatal["fatal"]) == ("array_data_read", True)
    (length,) = [cause for cause in others if cause["event"] == "GuardMiss"]
    assert (length["statement"], length["graphs"]) == ("encode(np.ones(60))", 2)
    assert led_to(length) == {("GuardMiss", "encode")}


def test_many_causes_fit_two_screens(tmp_path):
    lines = ["import numpy, sotdb", "@sotdb.capture", "def f(x):", *["    float(x.sum())"] * 40, "f(numpy.ones(1))"]
    path = write(tmp_path, "many.py", "\n".join(lines))
    text = sotdb("explain", path, cwd=tmp_path).stdout
    assert len(text.splitlines()) < 100 and "... and 10 more causes" in text
    assert sotdb("explain", "--expand", path, cwd=tmp_path).stdout.count("  --> ") == 40
