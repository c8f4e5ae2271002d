"""The debugger on the real TorchDynamo."""

import importlib.util
import re

import pytest

from support.adapters import PROGRAMS, assert_true_frames, causes_of, frames_in, look_at_everything, offset_of, session
from support.debugging import ROOT, Terminal, python, sotdb, write

pytestmark = pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="torch is not installed")


def consequences(cause):
    return [(row["event"], row["reason"], row["function"]) for row in cause["consequences"]]


def test_explain_finds_the_causes_in_ranker():
    report, causes = causes_of("ranker.py")
    assert {key: cause["count"] for key, cause in causes.items()} == {
        ("BreakGraphError", "data_dependent_branch", 6): 4,
        ("BreakGraphError", "failed_to_trace_builtin_operator", 18): 2,
        ("BreakGraphError", "call_to_torch_dynamo_graph_break", 25): 1,
        ("GuardMiss", "shape_changed", 36): 5,
        ("GuardMiss", "value_changed", 30): 8,
    }
    shape, value = causes["GuardMiss", "shape_changed", 36], causes["GuardMiss", "value_changed", 30]
    assert (shape["dimension"], shape["old"], shape["new"]) == (0, "2", "3")
    assert (value["source"], value["old"], value["new"]) == ("tag", "'t'", "'tt'")
    assert consequences(value) == [("FallbackError", "recompile_limit", "scale")]
    in_loop = causes["BreakGraphError", "call_to_torch_dynamo_graph_break", 25]
    assert consequences(in_loop) == [("FallbackError", "frame_skipped", "smooth")]
    branch = causes["BreakGraphError", "data_dependent_branch", 6]
    assert [frame["function"] for frame in branch["stack"]] == ["clamp_scores", "forward"]
    assert all(cause["translator"] == "dynamo" and cause["seconds"] > 0 for cause in causes.values())
    assert report["graphs"] == 16


def test_explain_finds_the_causes_in_gate():
    _, causes = causes_of("gate.py")
    assert {key: cause["count"] for key, cause in causes.items()} == {
        ("BreakGraphError", "data_dependent_branch", 6): 4,
        ("GuardMiss", "dtype_changed", 17): 4,
    }
    dtype = causes["GuardMiss", "dtype_changed", 17]
    assert (dtype["old"], dtype["new"]) == ("Float", "Double")


def test_errors_and_skipped_frames_are_events_at_their_origin():
    _, causes = causes_of("failures.py")
    assert {(event, reason, cause["function"], cause["count"]) for (event, reason, _), cause in causes.items()} == {
        ("BreakGraphError", "data_dependent_branch", "keep_positive", 1),
        ("InnerError", "backend_compiler_failed", "activate", 1),
        ("InnerError", "torch_runtime_error", "project", 1),
        ("InnerError", "internal_torch_dynamo_error", "sabotaged", 1),
        ("FallbackError", "no_operations", "idle", 1),
        ("GuardMiss", "state_changed", "moody", 1),
    }
    assert not any(cause["consequences"] for cause in causes.values())


def test_a_session_through_a_break_its_restart_and_its_resumption():
    offset = offset_of("ranker.py", "forward", 19, "LOAD_CONST")
    commands = [
        ("catch BreakGraphError", "Catchpoint 1"),
        ("run", "--> ranker.py:6 in clamp_scores"),
        ("bt", "#1 forward (ranker.py:17)"),
        ("locals", "s = linear: f32[2,4]\n"),
        ("stack", "  [0] gt: bool[]\n"),
        ("why", "gt(max_1, 4.0)"),
        ("sir", "linear.max()"),
        ("guards", "TENSOR_MATCH L['x']"),
        ("up", "#1 forward (ranker.py:17)"),
        ("print x", "l_x_: f32[2,4] min "),
        ("print self.proj.in_features + x.shape[0]", "6\n"),
        ("print model(x).shape", "(2, 4)"),
        ("origin x", "It was read from L['x']."),
        ("dis 1", "CALL"),
        ("down", "#0 clamp_scores"),
        (
            "step",
            "[dynamo restarted forward (attempt 2), to stop short of the break at ranker.py:6]\nforward (ranker.py:17)",
        ),
        ("delete", ""),
        ("tbreak clamp_scores", "2"),
        ("continue", "[dynamo traces clamp_scores again, as a frame of its own: inlining it failed at ranker.py:6]"),
        (f"tbreak ranker.py:19 in forward at {offset}", "3"),
        ("continue", f"+{offset} LOAD_CONST"),
        ("tbreak op linear", "4"),
        ("continue", "[dynamo recompiles forward: tensor 'x' size mismatch at index 0. expected 2, actual 3]"),
        ("tbreak ranker.py:8 if s.shape[0] == 3", "5"),
        ("continue", "clamp_scores (ranker.py:8)"),
        ("catch FallbackError", "6"),
        ("continue", "graph break in loop"),
        ("bt", "#0 smooth (ranker.py:25)"),
        ("continue", "[recompile_limit]"),
        ("info graphs", "FX_0/1 from ranker.py:16 in forward: 1 operation"),
    ]
    answers = session("ranker.py", *(command for command, _ in commands))
    for (command, expected), answer in zip(commands, answers, strict=True):
        assert expected in answer, command
    assert "FX_0/2" not in answers[-1]


def test_looking_changes_nothing(tmp_path):
    plain, looked, output = look_at_everything("looked_at.py", tmp_path)
    assert looked == plain
    assert "TENSOR_MATCH" in plain and "def forward(" in plain
    frames = frames_in(output)
    assert len(frames) > 1000
    assert_true_frames([frame for frame in frames if not frame[1].startswith("<")])
    assert not re.search(r"(?m)^(___stack|#\d+ torch_dynamo_resume)", output)


def test_values_include_the_writes_that_dynamo_has_put_off():
    answers = session(
        "varied.py",
        "tbreak varied.py:44",
        "run",
        "print calls, tally.count, len(parts), table['size'], settings.gain",
        "tbreak varied.py:32",
        "catch GuardMiss",
        "continue",
        "print gain",
        "continue",
        "print width",
    )
    assert answers[2] == "(1, 1, 3, 2, 0.5)\n"
    assert answers[6] == "0.5\n"
    assert answers[7].startswith("result 88.0 1\n") and "GuardMiss" in answers[7] and answers[8] == "3\n"


@pytest.mark.skipif(importlib.util.find_spec("transformers") is None, reason="transformers is not installed")
def test_a_stop_inside_mixtral():
    answers = session(
        "mixtral.py",
        "tbreak modeling_mixtral.py:rotate_half",
        "run",
        "bt all",
        "print x.shape",
        "tbreak modeling_mixtral.py:MixtralAttention.forward",
        "continue",
        "print self.layer_idx, type(self).__name__",
        "continue",
    )
    frames = frames_in(answers[2])
    assert_true_frames(frames)
    own = [name for name, file, *_ in frames if file.endswith("modeling_mixtral.py")]
    assert own == ["rotate_half", "apply_rotary_pos_emb", "forward", "forward", "forward", "forward"]
    assert answers[3] == "(1, 2, 5, 8)\n"
    assert answers[6] == "(1, 'MixtralAttention')\n"
    assert "same as eager: True" in answers[7]


@pytest.mark.parametrize(("phase", "function"), [("tracing", "outer"), ("backend", "short")])
def test_ctrl_c_shows_the_line_that_is_being_compiled(phase, function):
    with Terminal("-m", "sotdb", "run", "-ex", "run", "slow.py", phase, cwd=PROGRAMS) as terminal:
        terminal.child.expect("busy")
        terminal.child.sendintr()
        assert re.search(r"Interrupted\.\n(endless|short) \(slow\.py:\d+\)\n +\d+ \| ", terminal.wait())
        assert frames_in(terminal.type("bt"))[-1][0] == function
        assert "cannot show its cache" in terminal.type("cache")
        assert "cannot show side effects" in terminal.type("effects")
        if phase == "tracing":
            assert "slow.py" in terminal.type("next")
        terminal.child.sendline("quit")
        assert terminal.status() == 0


def test_faults_and_missing_parts_never_reach_the_program(tmp_path):
    program = write(
        tmp_path,
        "program.py",
        """
        import sys
        import torch._dynamo
        import sotdb
        from torch._dynamo import convert_frame

        if sys.argv[1] == "missing":
            del convert_frame.get_and_maybe_log_recompilation_reasons
        sotdb.add_breakpoint(__file__, 13)
        if sys.argv[1] == "fault":
            sotdb.adapters.dynamo.Dynamo.offsets = lambda self, executor: 1 / 0

        def double(x):
            return x * 2

        print(torch.compile(double, backend="eager", fullgraph=True)(torch.ones(2)).tolist())
        """,
    )
    missing, fault = python(program, "missing"), python(program, "fault")
    assert missing.stdout == fault.stdout == "[2.0, 2.0]\n"
    assert "it has no torch._dynamo.convert_frame.get_and_maybe_log_recompilation_reasons" in missing.stderr
    assert fault.stderr.count("the dynamo adapter failed (ZeroDivisionError") == 1


def test_adapters_load_only_with_their_framework(tmp_path):
    source = (
        "import sys\nprint([name for name in sys.modules if name.startswith(('torch', 'paddle', 'sotdb.adapters.'))])"
    )
    assert sotdb("run", "--batch", write(tmp_path, "program.py", source)).stdout == "[]\n"


def test_one_rank_has_the_terminal_under_torchrun():
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
    ]
    command = [*launcher, "--local-addr=127.0.0.1", "-m", "sotdb", "run", "--rank", "1", "ranks.py"]
    with Terminal(*command, cwd=PROGRAMS, GLOO_SOCKET_IFNAME="lo") as terminal:
        output = terminal.wait() + terminal.type("break ranks.py:7") + terminal.type("run")
        assert terminal.type("print rank") == "1\n"
        terminal.child.sendline("continue")
        terminal.child.expect("The program exited with status 0")
        output += terminal.child.before + terminal.wait()
        terminal.child.sendline("quit")
        assert terminal.status() == 0
        output += terminal.child.before
    assert output.count("Type 'help'") == output.count("Breakpoint 1, scale") == 1
    assert "rank 0 has [5.0, 5.0]" in output and "rank 1 has [5.0, 5.0]" in output


def test_the_sample():
    run = sotdb("run", "--batch", "-x", "samples/compiled.sotdb", "samples/compiled.py", cwd=ROOT)
    assert run.returncode == 0, run.stderr
    assert [frame[0] for frame in frames_in(run.stdout)] == ["clip", "forward"]
    assert "2 causes" in run.stdout


def test_a_write_shows_through_whatever_holds_the_object(tmp_path):
    write(
        tmp_path,
        "nested.py",
        """
        import torch
        class Box:
            def __init__(self, **fields):
                vars(self).update(fields)
        class Slotted:
            __slots__ = ("o",)
        @torch.compile(backend="eager", fullgraph=True)
        def step(x, h, unread, slotted, model):
            h.o.n += 1
            h.log.append(7)
            model[0].calls = 5
            return x + 1
        inner, slotted, model = Box(n=1), Slotted(), torch.nn.Sequential(torch.nn.ReLU())
        slotted.o, model[0].calls = inner, 0
        holder = Box(o=inner, log=[], same=3)
        step(torch.ones(2), holder, Box(rows=[{"o": inner}]), slotted, model)
        print("after", inner.n, holder.log)
        """,
    )
    looks = ["h.o.n", "h.log", "h.same", "unread.rows[0]['o'].n", "holder.o.n", "model[0].calls", "slotted"]
    commands = ["break nested.py:12", "run", *(f"print {look}" for look in looks), "continue"]
    *shown, ending = session("nested.py", *commands, cwd=tmp_path)[2:]
    assert "".join(shown).splitlines() == ["2", "[7]", "3", "2", "2", "5", "<Slotted, changed by the traced code>"]
    assert "after 2 [7]" in ending
