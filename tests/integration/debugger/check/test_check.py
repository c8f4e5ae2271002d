"""`sotdb check` as its user runs it."""

import json
import re
from pathlib import Path

import pytest

from support import warm
from support.debugging import ROOT, sotdb, write

PROGRAMS = Path(__file__).with_name("programs")
MARK = re.compile(r"# (\w+): (stale_graph|wrong_\w+) (.*)")
STALE = ROOT / "samples/stale.py"


def marks_of(program):
    lines = enumerate((PROGRAMS / program).read_text().splitlines(), 1)
    return {found[1]: (number, found[2], found[3]) for number, line in lines if (found := MARK.search(line))}


def check(folder, program, *arguments, options=()):
    path = folder / "report.json"
    run = warm.sotdb("check", "--format", "json", "-o", path, *options, program, *arguments, cwd=PROGRAMS)
    assert path.exists(), run.stderr
    return run, json.loads(path.read_text())


def assert_marked(report, line, reason, words):
    (cause,) = [each for each in report["causes"] if each["line"] == line]
    assert (cause["event"], cause["reason"]) == ("Mismatch", reason)
    assert words in f"{cause['message']} {cause['detail']}"


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def wrong(torch, tmp_path_factory):
    return check(tmp_path_factory.mktemp("wrong"), "wrong.py", *marks_of("wrong.py"))


@pytest.mark.parametrize("scenario", marks_of("wrong.py"))
def test_a_mismatch_has_its_stage_and_its_line(wrong, scenario):
    assert_marked(wrong[1], *marks_of("wrong.py")[scenario])


def test_mismatches_fail_the_command_and_are_its_only_rows(wrong):
    run, report = wrong
    assert run.returncode == 1 and len(report["causes"]) == report["check"]["differed"] == len(marks_of("wrong.py"))
    assert report["check"]["gaps"] == []


def test_right_calls_raise_no_alarm_and_the_program_goes_on_as_it_would(torch, tmp_path):
    scenarios = re.findall(r"(?m)^def (?!network)(\w+)\(\)", (PROGRAMS / "right.py").read_text())
    run, report = check(tmp_path, "right.py", "aot_eager", *scenarios)
    assert (run.returncode, report["causes"]) == (0, [])
    assert run.stdout == warm.python("right.py", "aot_eager", *scenarios, cwd=PROGRAMS).stdout
    assert run.stdout.count("once") == 1
    assert report["check"]["compared"] == report["check"]["calls"]
    reasons = " ".join(gap["why"] for gap in report["check"]["gaps"])
    assert "two plain calls" in reasons and "is_compiling" in reasons and "failed" not in reasons


def test_paddle(tmp_path):
    pytest.importorskip("paddle")
    run, report = check(tmp_path, "paddle_calls.py")
    for mark in marks_of("paddle_calls.py").values():
        assert_marked(report, *mark)
    assert (run.returncode, len(report["causes"]), report["check"]["gaps"]) == (1, 2, [])
    assert run.stdout == warm.python("paddle_calls.py", cwd=PROGRAMS).stdout


LONG_JOB = """
    import socket, torch

    class Model:
        def run(self, x):
            return x + 1

    model = Model()
    step = torch.compile(lambda x: model.run(x), backend="eager")
    for number in range(60):
        if number == 30:
            Model.run = lambda self, x: x + 2
        step(torch.ones(2))

    @torch.compile(backend="eager")
    def talks(x):
        socket.socket().close()
        return x + 1

    talks(torch.ones(1))
"""


def test_a_sample_finds_a_stale_graph_and_the_report_says_what_was_left_out(torch, tmp_path):
    _, report = check(tmp_path, write(tmp_path, "job.py", LONG_JOB), options=["--sample", "10"])
    assert [cause["source"] for cause in report["causes"]] == ["model.run"]
    sampled, refused = report["check"]["gaps"]
    assert 45 <= sampled["count"] == 60 - report["check"]["compared"] and "--sample 1" in sampled["why"]
    assert (refused["function"], refused["calls"]) == ("talks", [1]) and "could not be undone" in refused["why"]


def test_nothing_compared_is_a_failure(tmp_path):
    run = sotdb("check", write(tmp_path, "idle.py", "print('ran')"))
    assert run.returncode == 1 and "ran" in run.stdout and "Nothing was compared" in run.stdout


def test_a_call_that_runs_no_graph_is_not_said_to_agree(torch, tmp_path):
    text = "import torch\ntorch._dynamo.config.disable = True\ntorch.compile(torch.neg, backend='eager')(torch.ones(1))"
    run, report = check(tmp_path, write(tmp_path, "off.py", text))
    assert (run.returncode, report["check"]["compared"]) == (1, 0) and "no graph" in report["check"]["gaps"][0]["why"]


def test_effects_on_a_module_count_wherever_the_program_lies(torch, tmp_path):
    (folder := tmp_path / "my-packages").mkdir()
    write(folder, "state.py", "seen = []")
    text = """
        import torch, state

        layer = torch.nn.Linear(1, 1)
        f = torch.compile(lambda x: layer(x), backend="eager")
        f(torch.ones(1))
        layer.register_forward_hook(lambda *given: state.seen.append(1))
        f(torch.ones(1))
    """
    assert "`state.seen` afterwards" in warm.sotdb("check", write(folder, "main.py", text), cwd=folder).stdout


@pytest.mark.parametrize("words", [("check", "--sample", "0"), ("explain", "--sample", "5")])
def test_a_sample_needs_a_number_and_a_check(words):
    run = sotdb(*words, STALE)
    assert run.returncode == 2 and "--sample needs" in run.stderr


def blocks():
    return re.findall(r"(?ms)^```console\n\$ sotdb ([^\n]*)\n(.*?)^```", (ROOT / "docs/check.md").read_text())


def test_the_report_of_the_manual(torch):
    command, shown = blocks()[0]
    assert warm.sotdb(*command.split(), cwd=ROOT).stdout.strip() == shown.strip()


def test_the_session_of_the_manual_and_its_recording(torch, tmp_path):
    command, shown = blocks()[1]
    *options, program = command.split()
    typed = [word for line in re.findall(r"(?m)^\(sotdb\) (.*)", shown) for word in ("-ex", line)]
    run = warm.sotdb(*options, "--batch", "--record", tmp_path / "run", *typed, program, cwd=ROOT)
    assert all(line in run.stdout for line in shown.splitlines() if not line.startswith("(sotdb)")), run.stdout
    replayed = sotdb("replay", "--batch", "-ex", "catch Mismatch", "-ex", "run", "-ex", "bt", tmp_path / "run")
    assert "`self.act` was replaced" in replayed.stdout and "#0 forward" in replayed.stdout
    store = ("--db", tmp_path / "store.db")
    assert sotdb("triage", *store, "import", tmp_path / "run").returncode == 0
    assert "stale_graph" in sotdb("triage", *store, "list", "--event", "Mismatch").stdout


def test_sarif_has_an_error_at_the_line(torch):
    run = warm.sotdb("check", "--format", "sarif", STALE, cwd=ROOT)
    (result,) = json.loads(run.stdout)["runs"][0]["results"]
    assert (result["ruleId"], result["level"]) == ("stale_graph", "error")
    assert result["locations"][0]["physicalLocation"]["region"]["startLine"] == 12


def test_our_own_translator_is_checked_as_by_check_backend(torch, tmp_path):
    run, report = check(tmp_path, ROOT / "samples/miscompiled.py")
    assert run.returncode == 1
    assert [(each["event"], each["reason"], each["line"]) for each in report["causes"]] == [
        ("Mismatch", "backend_mismatch", 20)
    ]
