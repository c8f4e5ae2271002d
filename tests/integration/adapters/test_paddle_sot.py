"""The debugger on the real Paddle SOT, which runs only in processes of its own."""

import importlib.util
import re
from pathlib import Path

import pytest

from sotdb.adapters._common import reason_from
from support.adapters import PROGRAMS, assert_true_frames, causes_of, frames_in, look_at_everything, offset_of, session
from support.debugging import Terminal, write

pytestmark = pytest.mark.skipif(importlib.util.find_spec("paddle") is None, reason="paddlepaddle is not installed")


def consequences(cause):
    return [(row["reason"], row["function"]) for row in cause["consequences"]]


def test_explain_gives_one_row_for_each_cause():
    _, causes = causes_of("paddle_scorer.py", MIN_GRAPH_SIZE=0)
    assert {key: cause["count"] for key, cause in causes.items()} == {
        ("BreakGraphError", "data_dependent_branch", 6): 4,
        ("BreakGraphError", "builtin_function", 18): 1,
        ("BreakGraphError", "psdb", 27): 1,
        ("GuardMiss", "shape_changed", 38): 4,
        ("GuardMiss", "value_changed", 32): 19,
    }
    assert consequences(causes["BreakGraphError", "psdb", 27]) == [("frame_abandoned", "smooth")]
    assert consequences(causes["GuardMiss", "value_changed", 32]) == [("recompile_limit", "scale")]
    shape = causes["GuardMiss", "shape_changed", 38]
    assert (shape["source"], shape["dimension"], shape["old"], shape["new"]) == ("x", 0, "2", "3")
    assert all(cause["translator"] == "paddle" and cause["seconds"] > 0 for cause in causes.values())


def test_outcomes_for_which_paddle_raises_nothing_are_events():
    _, causes = causes_of("paddle_failures.py")
    assert {(event, reason, cause["function"]) for (event, reason, _), cause in causes.items()} == {
        ("BreakGraphError", "data_dependent_branch", "top_branch"),
        ("FallbackError", "graph_too_small", "small"),
        ("FallbackError", "frame_skipped", "refused"),
        ("InnerError", "inner_error", "project"),
        ("GuardMiss", "dtype_changed", "attempt"),
    }
    before_and_after = [("graph_too_small", "top_branch")] * 2
    assert consequences(causes["BreakGraphError", "data_dependent_branch", 7]) == before_and_after


def test_a_session_through_a_break_a_resume_function_and_a_loop():
    offset = offset_of("paddle_scorer.py", "forward", 21, "CALL")
    commands = [
        ("catch BreakGraphError", "Catchpoint 1"),
        ("run", "--> paddle_scorer.py:6 in clamp_scores"),
        ("bt", "#1 forward (paddle_scorer.py:17)"),
        ("locals", "s = var_1: f32[2,4]\n"),
        ("why", "var_3: bool[]   = var_2.__gt__(4.0)"),
        ("sir", "SIR_0(var_0: f32[2,4])"),
        ("guards", "x: f32[2,4]"),
        ("up", "#1 forward"),
        ("print self.proj.weight.shape[0] + x.shape[0]", "6\n"),
        ("print model(paddle.ones([7, 4])).shape[0]", "7\n"),
        ("delete", ""),
        ("tbreak clamp_scores", "2"),
        ("continue", "[paddle traces clamp_scores again, as a frame of its own"),
        ("tbreak paddle_scorer.py:20 if step == 1", "3"),
        ("continue", "[paddle resumes forward after the break at paddle_scorer.py:18]"),
        ("bt", "#0 forward (paddle_scorer.py:20)"),
        ("locals", "step = 1\n"),
        ("next", "forward (paddle_scorer.py:19)"),
        ("next", "forward (paddle_scorer.py:21)"),
        (f"tbreak paddle_scorer.py:21 in forward at {offset}", "4"),
        ("continue", f"+{offset} CALL"),
        ("catch GuardMiss", "5"),
        ("continue", "guard: x.shape[0] == 2"),
        ("print x.shape", "[symint_0: 3, 4]"),
        ("guards 0", "x.shape[1] == 4"),
    ]
    answers = session("paddle_scorer.py", *(command for command, _ in commands), "quit", MIN_GRAPH_SIZE=0)
    for (command, expected), answer in zip(commands, answers[:-1], strict=True):
        assert expected in answer, command
    assert len(frames_in(answers[15])) == 1


def test_looking_changes_nothing(tmp_path):
    plain, looked, output = look_at_everything("paddle_looked_at.py", tmp_path, MIN_GRAPH_SIZE=0)
    assert looked == plain
    assert "StatementIR" in plain and "frame.f_locals['x'].shape[0]" in plain
    frames = frames_in(output)
    assert len(frames) > 500
    assert_true_frames(frames)
    assert not re.search(r"(?m)^(#\d+ )?\$resume", output)


def test_a_stop_inside_resnet():
    answers = session(
        "paddle_resnet.py",
        "tbreak resnet.py:BasicBlock.forward if x.shape[1] == 128",
        "run",
        "bt all",
        "print x.shape, type(self).__name__",
        "next 3",
        "locals",
        "continue",
        "explain",
    )
    frames = frames_in(answers[2])
    assert_true_frames(frames)
    assert [file.rpartition("/")[2] for _, file, *_ in frames] == ["resnet.py", "layers.py", "container.py"]
    assert answers[3] == "([1, 128, 4, 4], 'BasicBlock')\n"
    assert re.search(r"out = var_\d+: f32\[1,128,4,4\]", answers[5])
    assert "same as eager: True" in answers[6]
    assert re.search(r"1 time, .*\[library_frame_skipped\]\n  --> .*/resnet.py:\d+ in forward", answers[7])


def test_paddles_own_breakpoints_land_at_our_prompt():
    with Terminal("-m", "sotdb", "run", "paddle_own_breakpoints.py", cwd=PROGRAMS, MIN_GRAPH_SIZE=0) as terminal:
        terminal.wait()
        first = terminal.type("run")
        assert "has no code at or after line 700" in first and "Breakpoint 1, inner (" in first
        assert "Stopped by psdb.breakpoint().\ninner (paddle_own_breakpoints.py:8)" in terminal.type("continue")
        assert terminal.type("print y") == "var_1: f32[2]\n"
        assert "has no values while it is being traced" in terminal.type("print y.sum()")
        assert "BreakGraphError" in terminal.type("continue")
        assert "compile_function" in terminal.type("continue")
        assert "compile_function" in terminal.type("continue")
        assert "result [3.0, 3.0]\nStopped by psdb.breakpoint(), outside translation." in terminal.type("continue")
        assert "exited with status 0" in terminal.type("continue")


def test_each_way_to_break_miss_or_decline_is_told_in_its_own_words():
    _, causes = causes_of("paddle_reasons.py", MIN_GRAPH_SIZE=0)
    rows = {cause["function"]: cause for cause in causes.values()}
    assert len(rows) == len(causes)
    assert {function: (row["reason"], row["line"]) for function, row in rows.items()} == {
        "optional_mask": ("tensor_tested_for_none", 8),
        "masked": ("tensor_tested_for_none", 18),
        "forget_gradient": ("unrecorded_operation", 29),
        "scaled": ("type_changed", 34),
        "shifted": ("type_changed", 38),
        "defaulted": ("none_changed", 42),
        "doubled": ("requires_grad_changed", 46),
        "indexed": ("length_changed", 51),
        "noisy": ("builtin_function", 55),
        "mapped": ("frame_skipped", 60),
        "without_gradients": ("handlers_skipped", 65),
        "careful": ("handlers_skipped", 70),
        "rows": ("frame_skipped", 76),
    }
    assert {function: (row["source"], row["old"], row["new"]) for function, row in rows.items() if row.get("old")} == {
        "scaled": ("scale", "Tensor", "float"),
        "shifted": ("shift", "int", "float"),
        "defaulted": ("shift", "None", "2"),
        "doubled": ("x.stop_gradient", "True", "False"),
        "indexed": ("len(sizes)", "1", "2"),
    }
    assert "has_mask" in rows["optional_mask"]["hint"] and rows["mapped"]["detail"]


def test_operations_and_breakpoints_go_by_paddles_own_names():
    names = "add", "matmul", "gelu"
    shown = session(
        "paddle_operations.py", *(f"break op {name}" for name in names), "run", "continue", "continue", "continue"
    )
    assert [re.search(r"Breakpoint (\d), step \(\S+:(\d+)", text).groups() for text in shown[3:6]] == [
        ("1", "6"),
        ("2", "7"),
        ("3", "8"),
    ]
    assert "listed [18] True False" in shown[6]


def test_every_reason_can_be_listed_and_caught_and_pe_shows_paddles_own_frames():
    commands = "info reasons", "catch BreakGraphError unrecorded_operation", "catch FallbackError handlers_skipped"
    listed, *_, stop, traceback = session("paddle_reasons.py", *commands, "run", "pe", MIN_GRAPH_SIZE=0)
    assert "in forget_gradient" in stop
    assert re.search(r'Inside the translator:.*callable.py", line \d+, in call_function', traceback, re.DOTALL)
    exceptions = (Path(importlib.util.find_spec("paddle").origin).parent / "jit/sot/utils/exceptions.py").read_text()
    kinds = re.findall(
        r"(?m)^class (?!DataDependency(?:Control|Operation|Break)|InlineCall)(\w+)Break\w*\(", exceptions
    )
    assert len(kinds) > 10 and [kind for kind in kinds if f" {reason_from(kind)}\n" not in listed] == []


def test_a_write_shows_through_whatever_holds_the_object(tmp_path):
    source = """
        import paddle
        class Box:
            def __init__(self, **fields):
                vars(self).update(fields)
        def step(x, h, unread):
            h.o.n += 1
            h.log.append(7)
            return x + 1
        holder = Box(o=Box(n=1), log=[])
        paddle.jit.to_static(step, full_graph=False)(paddle.ones([2]), holder, Box(rows=[{"o": holder.o}]))
        """
    write(tmp_path, "nested.py", source)
    look = "print h.o.n, h.log, unread.rows[0]['o'].n, holder.o.n"
    assert session("nested.py", "break nested.py:8", "run", look, cwd=tmp_path)[2] == "(2, [7], 2, 2)\n"
