"""A replay shows what the live run did, and can go backwards."""

import re
import shutil
import sys

import pytest

from sotdb._trace import streams
from support.debugging import ROOT, Terminal, comparable, play, sotdb, write
from support.recordings import (
    FIXTURES,
    LOOKS,
    PROGRAMS,
    assert_replay_is_live,
    record,
    replay,
    session,
    slices_of,
    views,
)

pytestmark = pytest.mark.sanitized


@pytest.fixture(scope="module")
def tour(tmp_path_factory):
    return record("tour.py", tmp_path_factory.mktemp("tour"), SOTDB_RECORD_SLICE="4K")


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    return record("steps.py", tmp_path_factory.mktemp("steps"))


def recorded(tmp_path, source, **variables):
    write(tmp_path, "program.py", "import numpy as np, sotdb\n" + re.sub(r"(?m)^ {8}", "", source))
    return record("program.py", tmp_path / "recording", cwd=tmp_path, **variables)


def test_every_instruction_shows_as_it_did_live_from_both_sides(tour):
    assert assert_replay_is_live("tour.py", tour, (*LOOKS, "effects", "dis 2")) > 500


def test_changes_that_no_instruction_names_show_as_they_did_live(tmp_path):
    recording = record("changes.py", tmp_path)
    assert assert_replay_is_live("changes.py", recording, (*LOOKS, "effects")) > 200
    shown = replay(recording, "break changes.py:41", "run", "print layer._hooks, other._hooks, layer.seen, other.seen")
    assert shown[2] == "({'before': v0: f64[2]}, {}, set(), {4})\n"


def test_a_symbolic_integer_shows_in_a_process_that_has_captured_nothing(tmp_path):
    source = """
        f = sotdb.capture(lambda x, n: x * (n + 1))
        for n in range(2, 20):
            f(np.ones(1), n)
        """
    *_, shown = replay(recorded(tmp_path, source), "goto end", "reverse-stepi", "stack")
    assert re.search(r"s\d: \d+\n", shown)


@pytest.mark.parametrize(
    ("start", "encoding"), [("", "utf-8"), ("", "utf-8-sig"), ("#!/usr/bin/env python\n# coding: latin-1\n", "latin-1")]
)
def test_a_source_is_listed_in_its_own_encoding(tmp_path, start, encoding):
    line = "import sotdb; sotdb.capture(lambda: 'café')()"
    (tmp_path / "program.py").write_text(f"{start}{line}\n", encoding)
    recording = record("program.py", tmp_path / "recording", cwd=tmp_path)
    (tmp_path / "program.py").unlink()
    assert f"| {line}\n" in replay(recording, "start")[0]


def test_cache_hits_of_a_module_and_symbolic_scalars(tmp_path):
    recording = recorded(
        tmp_path,
        """
        class Model:
            def __call__(self, x, n):
                kept = x[x > 0]
                print(end="")
                return np.zeros(len(kept)) * n

        model = sotdb.capture(Model())
        for n in (1, 1, 2, 3):
            model(np.ones(3), n)
        """,
    )
    assert assert_replay_is_live(tmp_path / "program.py", recording) > 50
    assert "s0: int = n" in replay(recording, "goto end", "sir")[1]


@pytest.mark.parametrize(
    "commands",
    [
        ["break clip", "run", "bt", "args", "next", "step", "finish", "until", "list", "continue", "info breakpoints"],
        ["catch All", "run", "why", "pe", "sir", "guards", "continue", "info events", "info graphs", "cache", "why 1"],
        ["break op exp", "run", "opcode", "origin scores", "print scores.shape", "print [q.ndim, len(k)]", "dis all"],
        ["break steps.py:8 if scores.shape[0] == 4", "display limit", "run", "up", "locals", "frame 0", "nexti 3"],
        ["catch GuardMiss", "run", "args", "why", "sir", "step", "tbreak opcode BINARY_OP", "continue", "stack"],
        ["start", "next 2", "watch _", "continue", "delete", "finish", "step", "info threads"],
    ],
    ids=lambda commands: commands[0],
)
def test_commands_answer_as_they_do_live(steps, commands):
    def plain(texts):
        text = re.sub(r"(?m)^(\[a cache hit.*|done)\n| (min \S+ max \S+|value \S+)$", "", "".join(texts))
        return re.sub(r"(?m)^(These guards|It was made by).*\n(  .*\n)*", r"\1\n", text)

    assert plain(replay(steps, *commands)) == plain(session("run", "steps.py", commands))


def test_a_breakpoint_fires_in_a_cache_hit_and_says_so(steps):
    *_, stop, where = replay(steps, "break steps.py:14", "ignore 1 1", "run", "info recording")
    assert stop.startswith("[a cache hit of SIR_0: what the graph did not read may be unknown]\nBreakpoint 1, attend")
    assert where.endswith("in step 2.\n")


def test_reverse_steps_retrace_lines_and_frames(steps):
    moves = ["reverse-finish", "reverse-next", "reverse-next", "reverse-next", "reverse-next"]
    shown = replay(steps, "break steps.py:8", "run", "delete", "reverse-step", *moves, "continue", "reverse-step 2")
    lines = [int(re.search(r"steps.py:(\d+)", text)[1]) for text in shown[3:]]
    assert lines[:6] == [7, 16, 16, 15, 14, 14]
    assert "start of the recording" in shown[8] and "end of the recording" in shown[9]


def test_reverse_continue_stops_at_each_kind_of_breakpoint(tour):
    _, _, exception, error, _, _, event, _, _, watch = replay(
        tour, "goto end", "catch exception LookupError", "reverse-continue", "pe",
        "delete", "catch GuardMiss", "reverse-continue", "delete", "watch self.calls", "reverse-continue",
    )  # fmt: skip
    assert "Raised KeyError('unknown')" in exception and error.endswith("KeyError: 'unknown'\n")
    assert event.startswith("GuardMiss")
    assert "self.calls changed\n  old: 2\n  new: 1" in watch and "self.calls += 1" in watch


def test_the_journal_follows_the_position(steps):
    whole, _, early, graphs, _, late = replay(
        steps, "info events", "goto event 1", "info events", "info graphs", "goto end", "info events"
    )
    assert late == whole and "GuardMiss" in whole
    assert len(early.splitlines()) == len(graphs.splitlines()) == 1


@pytest.mark.parametrize("text", ['{"pid": 7}', ' {"pid": 7}\n', '{"pid": 7, "host": NaN, "argv": [1.5]}'])
def test_the_facts_of_a_process_are_any_json_object(text):
    assert streams.facts_from(text) == streams.facts_from("{}") | {"pid": 7}


@pytest.mark.parametrize("text", ['{"pid": 7} 8', '{"pid": 7', "[7]", "pid"])
def test_other_facts_are_refused(text):
    with pytest.raises(ValueError):
        streams.facts_from(text)


def test_expressions_read_what_was_recorded_and_refuse_the_rest(tour):
    commands = [
        "print layer.calls, len(layer.seen)",
        "print Pair",
        "print len(many), many[3]",
        "print x.dtype, x.shape",
    ]
    assert replay(tour, "break tour.py:64", "run", *commands)[2:] == [
        "(1, 1)\n", "<class Pair>\n", "(150, 3)\n", "('float32', (2, 2))\n"
    ]  # fmt: skip
    for expression, error in [("sum(many)", "only 100 of its 150"), ("many[-1]", "only 100"), ("x.max()", "no values")]:
        run = sotdb("replay", "--batch", "-ex", "goto end", "-ex", f"print {expression}", tour)
        assert run.returncode == 1 and error in run.stderr


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("goto 99999999999999999999", "there is no instruction"),
        ("goto event 900", "there is no event 900"),
        ("goto step 5", "there is no step 5; the recording has 4 steps"),
        ("goto nowhere", "go to an instruction's number"),
        ("reverse-step", "has not been played yet"),
    ],
)
def test_a_place_that_is_not_there(steps, command, error):
    run = sotdb("replay", "--batch", "-ex", command, steps)
    assert run.returncode == 1 and error in run.stderr


def test_catch_nan(tmp_path):
    source = """
        np.seterr(all="ignore")
        f = sotdb.capture(lambda x: np.log(x) + 1)
        f(np.ones(2)), f(-np.ones(2)), f(-np.ones(3))
        """
    for name, variables, step in [("new", {}, 3), ("all", {"SOTDB_RECORD_NAN": 1}, 2)]:
        _, stop, where = replay(recorded(tmp_path / name, source, **variables), "catch nan", "run", "info recording")
        assert "log made a NaN." in stop and where.endswith(f"in step {step}.\n")


def test_no_array_contents_are_written(tmp_path):
    recording = recorded(
        tmp_path,
        """
        import array
        class Own(np.ndarray):
            pass
        secret = np.full(4, 1234566.0) + 1
        others = [secret.view(Own), slice(secret), array.array("d", secret)]
        sotdb.capture(lambda x, more: (x + 1, more))(secret, others)
        """,
    )
    data = b"".join(path.read_bytes() for path in slices_of(recording))
    assert b"1234567" not in data and b"1.234567" not in data and bytes.fromhex("0000000087d63241") not in data


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_fixture_opens_with_no_sources_and_no_framework(tmp_path, name):
    """It was made by Python 3.11, whichever this is."""
    write(tmp_path, "numpy.py", "raise SystemExit('imported')")
    shutil.copytree(FIXTURES / name, tmp_path / "moved")
    facts, _, stop, graph, code = replay(
        "moved", "info recording", "break steps.py:17", "run", "sir 0", "dis all", cwd=tmp_path
    )
    assert "244 instructions, 12 events and 4 steps" in facts and "on Python 3.11" in facts
    assert "17 |     return np.exp(scores)" in stop and "= matmul(q, v0)" in graph
    assert "PRECALL" in code


def test_both_formats_show_the_same_at_every_instruction():
    looks = ("bt all", "stack", "locals", "sir", "up", "locals")
    first, second = (
        views("replay", FIXTURES / name, "start", "stepi", 244, looks) for name in ("format-1", "format-2")
    )
    assert str(first) == str(second).replace("/tmp/demo/", "") and "= matmul(q, v0)" in str(first)


def test_dynamos_fixture_opens_with_no_framework(tmp_path):
    write(tmp_path, "torch.py", "raise SystemExit('imported')")
    facts, _, _, variables, graph, guards = replay(
        FIXTURES / "format-2-dynamo", "info recording", "break compiled.py:11", "run", "locals", "sir", "guards",
        cwd=tmp_path,
    )  # fmt: skip
    assert "100 instructions, 1 event and 2 steps" in facts
    assert variables == "x = l_x_: f32[2,4]\nfound = [mul: f32[2,4], mul_1: f32[2,4]]\n"
    assert "= mul(l_x_, 3)" in graph and "CLOSURE_MATCH G['scale']" in guards


def test_the_fixture_with_sizes_opens_with_no_framework(tmp_path):
    write(tmp_path, "torch.py", "raise SystemExit('imported')")
    commands = ("catch size length", "run", "print ids.shape", "print length", "delete", "goto end", "shapes 0/0")
    _, stop, shape, length, _, _, shapes = replay(FIXTURES / "format-3-sizes", *commands, cwd=tmp_path)
    assert stop.startswith("Constrained: ids.shape[0] > 4\n") and "7 |     if length > 4:" in stop
    assert shape == f"({length.strip()},)\n" and length.endswith(": 9\n")
    assert "ids.shape[0] = 9, at least 5" in shapes and "u0: made by mask.nonzero() in window" in shapes


def test_a_live_stop_goes_back_and_returns_to_the_present():
    looks = ["bt", "stack", "locals", "sir"]
    past = ["reverse-stepi 30", *looks, "reverse-continue", "goto event 1", "stepi 3", "continue"]
    shown = session("run", "tour.py", ["break tour.py:68", "run", *looks, *past, *looks, "delete", "continue"])
    assert "start of the translation's history" in shown[11] and shown[12].startswith("BreakGraphError")
    assert shown[14].startswith("Back at the present.") and shown[15:19] == shown[2:6] != shown[7:11]


def test_going_back_changes_neither_results_nor_graphs():
    def graphs(*moves):
        return session("run", "steps.py", ["tbreak steps.py:17", "run", *moves, "continue", "sir all", "cache"])[-3:]

    assert graphs("reverse-continue", "next", "continue") == graphs()


def test_at_a_terminal(steps):
    with Terminal("-m", "sotdb", "replay", steps, cwd=PROGRAMS) as terminal:
        assert "'goto'" in terminal.wait()
        assert "end of the recording" in terminal.type("run")
        assert "end of the recording" in terminal.type("continue")
        assert "steps.py:17" in terminal.type("rs") and "steps.py:15" in terminal.type("")
        assert "steps.py:14" in terminal.type("start")
        terminal.child.sendeof()
        assert terminal.status() == 0


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="it counts the instructions of Python 3.11")
def test_the_example_in_the_manual(tmp_path):
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    (example,) = re.findall(r"(?s)```console\n(.*?)```", (ROOT / "docs" / "recording.md").read_text())
    played = play(example, tmp_path).replace(f"{tmp_path}/", "")
    assert re.sub(" +", " ", comparable(played)) == re.sub(" +", " ", comparable(example))


def test_a_script_that_never_goes_back_keeps_no_past():
    run = sotdb(
        "run", "--batch", "-ex", "break tour.py:68", "-ex", "run", "-ex", "info recording", "tour.py", cwd=PROGRAMS
    )
    assert "no history" in run.stdout + run.stderr
