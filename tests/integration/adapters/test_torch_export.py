"""torch.export, strict or not, and torch.onnx.export."""

import json
import os
import re
import shlex
import shutil

import pytest

from support.adapters import PROGRAMS, assert_true_frames, frames_in, look_at_everything, torch_is_before
from support.debugging import ROOT, comparable, write
from support.warm import python, sotdb

pytest.importorskip("torch")

OBSTACLES = PROGRAMS / "export_obstacles.py"
needs_aot_compile = pytest.mark.skipif(torch_is_before(10), reason="aot_compile is followed from torch 2.10")


def line_of(mark, program=OBSTACLES):
    return next(number for number, line in enumerate(program.read_text().splitlines(), 1) if line.endswith(f"# {mark}"))


def explained(*arguments, cwd=PROGRAMS):
    """The report, its causes' reasons by line, and the run."""
    run = sotdb("explain", "--format", "json", *arguments, cwd=cwd)
    assert "sotdb:" not in run.stderr, run.stderr
    report = json.loads(run.stdout)
    reasons = {cause["line"]: cause["reason"] for cause in report["causes"]}
    assert len(reasons) == len(report["causes"]) and "other_processes" not in report
    return report, reasons, run


def answers(*commands, arguments, subcommand="run", cwd=PROGRAMS):
    script = "".join(f"{command}\nprint '====='\n" for command in commands)
    run = sotdb(subcommand, "--batch", "-x", "-", *arguments, cwd=cwd, input=script)
    assert run.returncode == 0 and "adapter failed" not in run.stderr, run.stdout + run.stderr
    return run.stdout.split("'====='\n")


def test_every_obstacle_is_listed_and_the_program_runs_once():
    report, reasons, run = explained(OBSTACLES, "many")
    assert reasons == {
        line_of("branch"): "data_dependent_branch",
        line_of("size"): "size_from_data",
        line_of("kernel"): "missing_fake_kernel",
        line_of("numpy"): "array_data_read",
        line_of("loop"): "constraint_violated",
    }
    causes = {cause["line"]: cause for cause in report["causes"]}
    assert all(cause["fatal"] and cause["event"] != "InnerError" for cause in causes.values())
    assert [frame["line"] for frame in causes[line_of("branch")]["stack"]] == [line_of("branch"), line_of("call")]
    assert causes[line_of("kernel")]["stack"][0]["function"] == "forward"
    assert "lengths.max().item()" in causes[line_of("size")]["detail"]
    (export,) = report["exports"]
    assert (export["exported"], export["obstacles"], export["unseen"]) == (False, 5, None)
    assert '"x": {1: Dim("length")}' in export["dynamic_shapes"]
    assert run.stderr.count("forward ran") == 1
    (result,) = re.findall(r"(?m)^result .*", python(OBSTACLES, "many").stdout)
    assert result in run.stderr


def test_a_strict_export_lists_what_dynamo_would_meet_next():
    report, reasons, _ = explained(OBSTACLES, "strict")
    assert set(reasons) == {line_of("frame"), line_of("sign")} and reasons[line_of("sign")] == "data_dependent_branch"
    assert report["exports"][0]["strict"] and report["exports"][0]["obstacles"] == 2


@needs_aot_compile
def test_an_exception_is_a_cause_only_if_it_ends_the_export():
    report, reasons, _ = explained("--export-once", OBSTACLES, "forgiving", "mismatched", "misnamed", "aot")
    assert reasons == {
        line_of("mismatch"): "exception_raised",
        line_of("misnamed"): "invalid_arguments",
        line_of("branch"): "data_dependent_branch",
    }
    assert report["graphs"] == 1 and "exports" not in report


def test_a_survey_changes_no_file(tmp_path):
    report, _, _ = explained(OBSTACLES, "logging", cwd=tmp_path)
    assert (tmp_path / "calls.txt").read_text() == "called\n"
    assert report["exports"][0]["unseen"] == "to run the model again would change a file"


@pytest.mark.skipif(torch_is_before(10), reason="this torch cannot export the loop with symbolic sizes")
def test_the_sizes_that_the_code_allows():
    program = PROGRAMS / "export_sizes.py"
    report, reasons, _ = explained(program)
    pairs, fixed = report["exports"]
    assert not reasons and pairs["tried"] == fixed["tried"] == "and it exports"
    assert pairs["dynamic_shapes"] == (
        '{"x": {0: Dim("x_0", max=100), 1: 2 * Dim("_x_1")}, '
        '"extra": Extra(bias={0: Dim("x_0", max=100) + 1}, scale=None)}'
    )
    assert pairs["limits"][0]["text"].startswith("extra.scale.shape[0] is 1 in the example")
    assert fixed["dynamic_shapes"] == '{"x": {1: Dim("x_1")}}'
    assert [(row["text"], row["line"]) for row in fixed["limits"]] == [("x.shape[0] == 3", line_of("loop", program))]


LOOKS = ("bt", "up", "locals", "print self.calls", "sir")


def assert_at_the_branch(backtrace, _, variables, calls, graph):
    frames = frames_in(backtrace)
    assert_true_frames(frames)
    assert [frame[2] for frame in frames] == [line_of("branch"), line_of("call")]
    assert re.search(r"(?m)^x = x: f32\[s\d+,s\d+,4\]$", variables) and calls == "1\n"
    assert re.search(r"linear: f32\[s\d+,s\d+,4\] += linear\(x, p_linear_weight, p_linear_bias\)", graph)


def test_stops_in_the_default_export_and_in_its_recording(tmp_path):
    setting = (f"break export_obstacles.py:{line_of('call')}", "catch BreakGraphError", "run")
    looks = ("print x.shape[1] + 1", "print torch.ones(3).sum().item()", "step", "finish", "continue", *LOOKS, "shapes")
    printed = answers(*setting, *looks, arguments=("--record", tmp_path, OBSTACLES, "many"))
    assert f"Breakpoint 1, forward (export_obstacles.py:{line_of('call')})" in printed[2]
    assert printed[3:5] == ["6\n", "3.0\n"] and "linear.py" in printed[5] and "Value returned: linear" in printed[6]
    assert "[data_dependent_branch]" in printed[7]
    assert_at_the_branch(*printed[8:13])
    assert "x.shape[1] = 5" in printed[13]
    replayed = answers("catch BreakGraphError", "continue", *LOOKS, arguments=(tmp_path,), subcommand="replay")
    assert_at_the_branch(*replayed[2:7])


@needs_aot_compile
def test_stops_in_a_strict_export_and_in_aot_compile():
    setting = (f"break export_obstacles.py:{line_of('frame')}", "break Limit.forward", "catch BreakGraphError", "run")
    commands = ("print x.ndim", "continue", "continue", "next", "continue")
    printed = answers(*setting, *commands, arguments=(OBSTACLES, "strict", "aot"))
    assert "Breakpoint 1, forward" in printed[3] and printed[4] == "3\n" and "BreakGraphError" in printed[5]
    assert "Breakpoint 2, forward" in printed[6] and "# branch" in printed[7] and "data_dependent_branch" in printed[8]


def test_looking_changes_neither_the_program_nor_what_its_own_tracer_hears(tmp_path):
    plain, looked, output = look_at_everything("export_looked_at.py", tmp_path)
    assert plain == looked and "'line'" in plain
    assert_true_frames([frame for frame in frames_in(output) if "export_looked_at" in frame[1]])
    run = sotdb("explain", "--record", tmp_path / "recording", "export_looked_at.py", tmp_path / "made", cwd=PROGRAMS)
    assert "sotdb:" not in run.stderr and (tmp_path / "made").read_text() == plain


ONNX = """
    import torch

    class Model(torch.nn.Module):
        def forward(self, x):
            x = x if x.sum() > 0 else -x
            return x * int(x.max())

    class Special(torch.nn.Module):
        def forward(self, x):
            y = torch.special.bessel_j0(x)
            return torch.special.airy_ai(y)

    for model in (Model(), Special()):
        try:
            torch.onnx.export(model.eval(), (torch.ones(3, 4),), verbose=False)
        except torch.onnx.OnnxExporterError:
            pass
"""


def test_onnx_tries_two_ways_and_each_obstacle_is_one_cause(tmp_path):
    pytest.importorskip("onnxscript")
    report, reasons, _ = explained(write(tmp_path, "model.py", ONNX), cwd=tmp_path)
    assert list(map(reasons.get, sorted(reasons))) == [
        "data_dependent_branch",
        "array_data_read",
        *["no_onnx_operator"] * 2,
    ]
    assert [export["model"] for export in report["exports"]] == ["Model", "Special"]


def test_the_manual_takes_a_model_from_a_failed_export_to_a_dynamic_one(tmp_path):
    """UPDATE_TRANSCRIPTS=1 rewrites the transcripts."""
    page = ROOT / "docs" / "sizes.md"
    section = re.search(r"(?ms)^## Exporting a model\n.*?(?=^## |\Z)", page.read_text())[0]
    (tmp_path / "samples").mkdir()
    shutil.copy(ROOT / "samples" / "tagger.py", tmp_path / "samples")
    (tmp_path / "tagger.diff").write_text(re.search(r"(?ms)^```diff\n(.*?)^```", section)[1])

    def played(block):
        first, *rest = block[1].splitlines()
        words = shlex.split(first)[2:]
        commands = [line.removeprefix("(sotdb) ") for line in rest if line.startswith("(sotdb) ")]
        if not commands:
            return f"```console\n{first}\n{sotdb(*words, cwd=tmp_path).stdout.lstrip()}```"
        printed = answers(*commands, "quit", arguments=words[1:], cwd=tmp_path)
        session = "".join(f"(sotdb) {command}\n{output}" for command, output in zip(commands, printed))
        return f"```console\n{first}\n{session}```"

    followed = re.sub(r"(?ms)^```console\n(.*?)^```", played, section)
    if os.environ.get("UPDATE_TRANSCRIPTS"):
        page.write_text(page.read_text().replace(section, followed))
    assert comparable(followed) == comparable(section)
    assert "torch.Size([7, 3])" in followed and "(tried, and it exports)" in followed
