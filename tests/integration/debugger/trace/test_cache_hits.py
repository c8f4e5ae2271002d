"""A cache hit in a replay shows its own values, or says that they are unknown."""

import contextlib
import re
import sqlite3

import pytest

from support.debugging import sotdb, write
from support.recordings import FIXTURES, PROGRAMS, instructions_in, record, replay, session, views

SCALING = """
    import numpy as np, sotdb

    @sotdb.capture
    def f(x, step, unused):
        y = x * step
        return y

    for step in range(10, 16):
        f(np.ones(2), step, [step])
    """


def line_of(text):
    return next(number for number, line in enumerate((PROGRAMS / "hits.py").read_text().split("\n"), 1) if text in line)


def batch(recording, *commands):
    run = sotdb("replay", "--batch", *(word for command in commands for word in ("-ex", command)), recording)
    return run.stdout, run.stderr


@pytest.fixture(scope="module")
def hits(tmp_path_factory):
    return record("hits.py", tmp_path_factory.mktemp("hits"))


@pytest.fixture(scope="module")
def scaling(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scaling")
    return record(write(folder, "scaling.py", SCALING), folder / "recording")


@pytest.mark.parametrize("step", [10, 12, 14, 15])
def test_a_condition_stops_once_as_it_does_live(scaling, step):
    _, first, value, second = replay(scaling, f"break f if step == {step}", "run", "print step", "continue")
    assert "Breakpoint 1" in first and value == f"{step}\n" and "end of the recording" in second


@pytest.mark.parametrize("condition", ["unused == [14]", "unused[0] > 99", "unused is None", "type(unused) is int"])
def test_a_condition_that_cannot_be_decided_says_so(scaling, condition):
    shown, errors = batch(scaling, f"break f if step == 14 and {condition}", "run", "locals")
    assert "The condition of breakpoint 1 failed" in errors and "unknown" in errors
    assert "step = 14\nunused = <unknown>\n" in shown


def test_no_instruction_shows_a_value_of_another_call(hits):
    looks = ("locals", "stack", "sir", "bt")
    count = instructions_in(hits)
    live = views("run", "hits.py", "start", "stepi", count, looks)
    for number, (real, shown) in enumerate(zip(live, views("replay", hits, "start", "stepi", count, looks)), 1):
        for real_line, line in zip("".join(real).split("\n"), "".join(shown).split("\n"), strict=True):
            pattern = re.escape(re.sub(r"\{[^{]*<unknown>\}", "<unknown>", line)).replace("<unknown>", ".*")
            assert re.fullmatch(pattern, real_line), f"instruction {number}"


def test_a_hit_has_what_its_graph_read_and_wrote_and_no_more(hits):
    known = ["self.count", "self.gain", "self.busy", "self.options['rate']", "x.shape", "scales", "label", "title"]
    unknown = ["self.unread", "self.seen", "self.options['note']"]
    stop = [f"break hits.py:{line_of('return low')} if rows == 16", "run"]
    commands = [*stop, *(f"print {each}" for each in known + unknown), "up", "print passed", "print offset"]
    shown, live = replay(hits, *commands, "print epoch", "print spare"), session("run", "hits.py", commands)
    assert "cache hit" in shown[1] and shown[2:10] == live[2:10]
    assert shown[10:13] + shown[-2:] == ["<unknown>\n"] * 5
    assert shown[14:16] == live[14:16] == ["1600\n", "6\n"]


def test_a_field_is_unknown_until_the_graph_writes_it(hits):
    shown = replay(hits, "break forward if x.shape[0] == 16", "run", "print self.busy", "print self.count")
    assert shown[2:] == ["<unknown>\n", "6\n"]


def test_a_cached_break_shows_the_sizes_and_scalars_of_its_own_call(hits):
    commands = ["catch BreakGraphError", "ignore 1 6", "run", "sir", "print step", "print kept.shape"]
    shown, live = replay(hits, *commands), session("run", "hits.py", commands)
    assert shown[3:] == live[3:] and "16" in shown[4]
    assert re.search(r"x: f64\[(s\d+),4\].*where \1 = 16", shown[3], re.S) and "(f64[15,2], f64[15,2])" in shown[3]


def test_a_replay_that_hands_over_shows_the_sizes_of_its_own_call(tmp_path):
    source = """
        import numpy as np, sotdb

        @sotdb.capture
        def f(x, n):
            doubled = x * 2
            column = doubled[:, :1] + 1
            del doubled
            return column - 1 if n > 14 else column

        for n in range(10, 16):
            f(np.ones((n, 3)), n)
        """
    program = write(tmp_path, "turn.py", source)
    graph = session("run", program, ["run", "sir 3"])[1]
    assert re.findall(r"f64\[(\d+),", graph) == ["15"] * 4 and "where s0 = 15" in graph
    recording = record(program, tmp_path / "recording")
    shown = replay(recording, "break f if n == 15", "run", "next", "print doubled.shape", "goto end", "sir 3")
    assert shown[3::2] == ["(15, 3)\n", graph]


def test_a_watchpoint_follows_a_hits_own_values_and_says_what_it_cannot_see(hits):
    start = ["tbreak forward if x.shape[0] == 16", "run"]
    assert "old: 6\n  new: s" in replay(hits, *start, "watch self.count", "continue")[3]
    shown, errors = batch(hits, *start, "watch self.unread", "continue")
    assert errors.count("Watchpoint 2 cannot see self.unread") == 1 and "changed" not in shown


def test_an_export_has_each_hits_scalars_and_sizes(hits, tmp_path):
    assert sotdb("export", hits, "--sqlite", tmp_path / "out.db").returncode == 0
    with contextlib.closing(sqlite3.connect(tmp_path / "out.db")) as database:
        query = "SELECT value FROM changes WHERE depth IS NULL AND local = ? ORDER BY instruction"
        types = database.execute(query, ["x"]).fetchall()
        steps = database.execute(query, ["s0"]).fetchall()[::2]  # Each call has two graphs.
    assert types == [(f"f64[{rows},4]",) for rows in range(13, 17)] and steps == [(step,) for step in range(13, 17)]


def test_catch_nan_says_that_it_cannot_see_into_a_hit(tmp_path):
    source = "import numpy as np, sotdb\nf = sotdb.capture(lambda x: x + 1)\nf(np.full(2, np.nan))\nf(np.ones(2))"
    recording = record(write(tmp_path, "nan.py", source), tmp_path / "recording")
    shown, errors = batch(recording, "catch nan", "run", "continue")
    assert shown.count("made a NaN") == 1 and "cache hits were not examined" in errors


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_the_hits_of_a_recording_that_kept_no_values_are_unknown(name):
    _, _, stop, variables, graph = replay(FIXTURES / name, "break steps.py:15", "ignore 1 3", "run", "args", "sir")
    assert "does not have its values" in stop and variables == "q = <unknown>\nk = <unknown>\n" and "[?,?]" in graph


def test_the_fixture_with_values_has_them():
    shown = replay(FIXTURES / "format-2-hits", "break forward if x.shape[0] == 16", "run", "print self.count")
    assert "cache hit" in shown[1] and shown[2] == "6\n"


def test_a_secret_that_varies_is_masked_in_a_hit(tmp_path):
    source = """
        import sotdb
        f = sotdb.capture(lambda password: password + "!")
        for number in range(6):
            f("".join(chr(97 + (number + 3 * index * index) % 26) for index in range(24)))
        """
    recording = record(write(tmp_path, "secret.py", source), tmp_path / "recording")
    last = "".join(chr(97 + (5 + 3 * index * index) % 26) for index in range(24))
    assert last.encode() not in b"".join(path.read_bytes() for path in recording.glob("*/*"))
