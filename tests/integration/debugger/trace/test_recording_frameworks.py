"""Recordings of TorchDynamo and of Paddle SOT."""

import importlib.util
import re

import pytest

from support.debugging import Terminal, output_of, python, write
from support.recordings import assert_replay_is_live, instructions_in, record, replay, session, views


@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="needs torch")
def test_every_instruction_of_dynamo_shows_as_it_did_live_from_both_sides(tmp_path):
    recording = record("dynamo_tour.py", tmp_path)
    assert assert_replay_is_live("dynamo_tour.py", recording) > 150
    _, stop, _, operation, steps = replay(
        recording, "catch GuardMiss", "run", "break op relu", "continue", "info steps"
    )
    assert "size mismatch at index 0" in stop and "relu()" in operation
    assert [row.split()[-2] for row in steps.splitlines()[1:] if row.endswith("forward")] == ["0", "2"]
    assert "(nothing translated)" in steps.splitlines()[2]


def test_what_dynamo_changes_behind_a_variable_shows_as_it_did_live(tmp_path):
    pytest.importorskip("torch")
    recording = record("dynamo_changes.py", tmp_path)
    assert assert_replay_is_live("dynamo_changes.py", recording) > 150


def test_what_dynamo_holds_in_inputs_cells_and_branches_shows_as_it_did_live(tmp_path):
    pytest.importorskip("torch")
    recording = record("dynamo_holders.py", tmp_path)
    assert assert_replay_is_live("dynamo_holders.py", recording) > 150


@pytest.mark.parametrize("capture", ["sotdb.capture(cut)", "torch.compile(cut, backend='eager', dynamic=True)"])
def test_slices_with_bounds_that_vary_show_as_they_did_live(tmp_path, capture):
    pytest.importorskip("torch")
    source = f"""
        import sotdb, torch

        def cut(x, end):
            part, unused = slice(1, x.shape[0] - 1), slice(end, None)
            return x[part, : x.shape[1] // 2]

        {capture}(torch.ones(5, 4), torch.tensor(2))
        """
    program = write(tmp_path, "cut.py", source)
    recording = record(program, tmp_path / "recording")
    count = assert_replay_is_live(program, recording)
    assert re.search(r"unused = slice\(.*i64\[\], None, None\)", replay(recording, f"goto {count}", "locals")[1])


def test_tensors_that_our_operations_reshape_show_as_they_did_live(tmp_path):
    pytest.importorskip("torch")
    program = write(
        tmp_path,
        "reshape.py",
        """
        import sotdb, torch

        @sotdb.capture
        def reshape(x):
            y = x + 1
            y.data = torch.ones(2, 4)
            values, places = torch.zeros(1).resize_(0), torch.zeros(1, dtype=torch.int64).resize_(0)
            torch.max(y, 0, out=(values, places))
            return values + places

        reshape(torch.ones(2))
        """,
    )
    assert assert_replay_is_live(program, record(program, tmp_path / "recording")) > 40


@pytest.mark.skipif(importlib.util.find_spec("paddle") is None, reason="needs Paddle")
def test_paddle_records_under_plain_python_and_goes_back_at_a_live_stop(tmp_path):
    program = write(
        tmp_path,
        "model.py",
        """
        import paddle, sotdb

        def scale(x, by):
            return x * by

        def forward(x):
            found = []
            for by in (2, 3):
                found.append(scale(x, by))
            return found[0] + found[1]

        paddle.jit.to_static(forward, full_graph=False, backend=None)(paddle.ones([2]))
        """,
    )
    run = python(program, SOTDB_RECORD=tmp_path / "recording", MIN_GRAPH_SIZE=0)
    assert run.returncode == 0 and "sotdb:" not in run.stderr, run.stderr
    count, looks = instructions_in(tmp_path / "recording"), ("bt", "stack", "locals", "sir")
    forwards = ["start", *looks] + ["stepi", *looks] * (count - 1)
    shown = session("run", program, [*forwards, "reverse-stepi 5", *looks], MIN_GRAPH_SIZE=0)
    live = [
        [re.sub(r" min \S+ max \S+", "", text) for text in shown[start + 1 : start + 5]]
        for start in range(0, len(shown), 5)
    ]
    assert count > 30 and live[-1] == live[-7]
    assert views("replay", tmp_path / "recording", "start", "stepi", count, looks) == live[:-1]


COMPILED = """
    import torch
    def inner(x):
        y = x + 1
        z = y * 2
        return z - 3
    @torch.compile(backend="eager")
    def outer(x):
        x = x.sin()
        return inner(x)
    outer(torch.ones(2))
"""


def test_dynamos_past_at_a_prompt_starts_in_the_function_that_has_the_breakpoint(tmp_path):
    pytest.importorskip("torch")
    write(tmp_path, "program.py", COMPILED)
    with Terminal("-m", "sotdb", "run", "program.py", cwd=tmp_path) as terminal:
        terminal.wait()
        terminal.type("break program.py:5")
        terminal.type("run")
        assert "z = y * 2" in terminal.type("reverse-step")
        start = terminal.type("reverse-continue")
        assert "start of the translation's history" in start and "y = x + 1" in start


def test_a_script_that_goes_back_has_all_of_dynamos_past(tmp_path):
    pytest.importorskip("torch")
    program = write(tmp_path, "program.py", COMPILED)
    assert "x = x.sin()" in output_of(program, "break program.py:5", "run", "reverse-continue")
