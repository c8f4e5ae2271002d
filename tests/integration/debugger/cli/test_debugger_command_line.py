"""`sotdb run` and `sotdb explain`: starting programs, and capturing them with no edit."""

import json
import re
import subprocess
import sys

import pytest

from support.debugging import PROGRAMS, ROOT, batch, environment, output_of, python, sotdb, write

pytestmark = pytest.mark.sanitized


@pytest.mark.parametrize(
    "arguments, error",
    [
        (["run", "missing.py"], "cannot read missing.py: No such file or directory"),
        (["run", "."], ". has no __main__.py to run"),
        (["run"], "name a script, or a module with -m"),
        (["run", "-m", "missing.inner"], "there is no module named 'missing.inner'"),
        (["run", "-x"], "-x needs its FILE"),
        (["run", "--bach", "layers.py"], "unknown option '--bach'; did you mean '--batch'?"),
        (["layers.py"], "unknown command 'layers.py'; did you mean 'sotdb run layers.py'?"),
        (["explain", "--format", "xml", "layers.py"], "unknown format 'xml' (the formats are text, json"),
        (["explain", "-o", "no/such", "layers.py"], "cannot write no/such: No such file or directory"),
        (["run", "--capture", "scale", "layers.py"], "--capture needs FILE:QUALNAME or MODULE:QUALNAME, not 'scale'"),
        (
            ["run", "--capture", "layers.py:Stack", "layers.py"],
            "--capture layers.py:Stack: layers.py defines no function 'Stack'; did you mean 'Stack.forward'?",
        ),
    ],
)
def test_wrong_usage_is_one_line(arguments, error):
    run = sotdb(*arguments)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert run.stderr.startswith(f"sotdb: {error}")


def test_a_syntax_error_is_one_line(tmp_path):
    write(tmp_path, "broken.py", "x = 1\ny = (\n")
    run = batch("broken.py", cwd=tmp_path)
    assert (run.returncode, run.stderr) == (1, "broken.py:2: SyntaxError: '(' was never closed\n")


@pytest.mark.parametrize("ending", ["", "sys.exit(3)", "sys.exit('words')", "1 / 0"])
@pytest.mark.parametrize("form", [["package/tool.py"], ["-m", "package.tool"]], ids=["script", "module"])
def test_a_program_runs_as_under_python(tmp_path, form, ending):
    source = f"""
        import atexit, pickle, sys, threading, time, sotdb
        class Kept: pass
        sotdb.capture(lambda: 1)()
        print(__name__, __file__, __package__, sys.argv, sys.path[0], type(pickle.loads(pickle.dumps(Kept()))))
        atexit.register(print, "at exit")
        threading.Thread(target=lambda: (time.sleep(0.1), print("from a thread"))).start()
        {ending}
    """
    write(tmp_path, "package/tool.py", source)
    plain = python(*form, "-x", "--help", cwd=tmp_path)
    debugged = sotdb("run", "--batch", *form, "-x", "--help", cwd=tmp_path)
    assert (debugged.returncode, debugged.stdout, debugged.stderr) == (plain.returncode, plain.stdout, plain.stderr)


def test_with_no_terminal_nothing_waits_on_an_open_pipe():
    command = [sys.executable, "-m", "sotdb", "run", "-ex", "break scale", "layers.py"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=PROGRAMS, env=environment(), start_new_session=True, text=True, **pipes) as run:
        assert run.wait(120) == 0
        assert run.stdout.read().count("Breakpoint 1, scale") == 6
        assert run.stderr.read().count("no terminal") == 1


def test_the_debugger_prints_past_a_redirection_by_the_program(tmp_path):
    source = """
        import contextlib, io, sotdb
        with contextlib.redirect_stdout(io.StringIO()) as kept:
            sotdb.capture(lambda n: n)(5)
        print(repr(kept.getvalue()))
    """
    assert output_of(write(tmp_path, "quiet.py", source), "start", "print n").endswith("\n5\n''\n")


def test_a_forked_child_is_left_alone(tmp_path):
    source = """
        import os, sotdb
        @sotdb.capture
        def f(who):
            return who
        child = os.fork()
        if child:
            os.waitpid(child, 0)
        print(f("parent" if child else "child"))
    """
    printed = output_of(write(tmp_path, "forks.py", source), "break f", "run", "print who", cwd=tmp_path)
    assert printed.count("Breakpoint 1, f") == 1 and "\nchild\n" in printed and printed.endswith("'parent'\nparent\n")


@pytest.fixture
def project(tmp_path):
    write(tmp_path, "nets/__init__.py", "from nets.model import Net")
    model = """
        class Net:
            def forward(self, n):
                return n + 1

            @staticmethod
            def helper(n):
                def inner(m):
                    return m * 2
                return inner(n)
    """
    write(tmp_path, "nets/model.py", model)
    main = "from nets import Net\ndef step(n):\n    return Net().forward(n) + Net().helper(n)\nprint(step(1))\n"
    write(tmp_path, "train.py", main)
    return tmp_path


@pytest.mark.parametrize(
    "name, place",
    [
        ("train.py:step", "step (train.py:3)"),
        ("__main__:step", "step (train.py:3)"),
        ("train:step", "step (train.py:3)"),
        ("nets/model.py:Net.forward", "forward (nets/model.py:3)"),
        ("model.py:forward", "forward (nets/model.py:3)"),
        ("nets.model:Net.helper", "helper (nets/model.py:7)"),
        ("nets.model:Net.helper.<locals>.inner", "inner (nets/model.py:8)"),
        ("nets:Net.forward", "forward (nets/model.py:3)"),
        ("nets:Net.helper", "helper (nets/model.py:7)"),
    ],
)
@pytest.mark.parametrize("form", [["train.py"], ["-m", "train"]], ids=["script", "module"])
def test_capture_needs_no_edit(project, form, name, place):
    run = sotdb("run", "--batch", "--capture", name, "-ex", "start", *form, cwd=project)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.startswith(place) and run.stdout.endswith("\n4\n")
    assert python("-c", "import nets; print(type(nets.Net.forward).__name__)", cwd=project).stdout == "function\n"


@pytest.mark.parametrize(
    "name, problem",
    [
        ("other.py:f", "the program did not import other.py"),
        ("nets.model:Net.froward", "nets.model defines no function 'Net.froward'; did you mean 'Net.forward'?"),
    ],
)
def test_a_capture_that_met_nothing_is_reported(project, name, problem):
    assert f"sotdb: --capture {name}: {problem}\n" in batch("train.py", options=["--capture", name], cwd=project).stderr


def test_native_imports_no_framework(tmp_path):
    program = write(tmp_path, "bare.py", "import sys\nprint([name in sys.modules for name in ('torch', 'paddle')])")
    assert output_of(program, options=["--native"]) == "[False, False]\n"


def test_explain_gives_one_row_per_root_cause():
    run = sotdb("explain", "--format", "json", "events.py")
    report = json.loads(run.stdout)
    assert run.stderr == python("events.py").stdout
    assert [(row["event"], row["reason"], row["line"], row["count"]) for row in report["causes"]][:2] == [
        ("FallbackError", "exception_groups", 15, 1),
        ("BreakGraphError", "data_dependent_branch", 7, 3),
    ]
    assert sorted(row["reason"] for row in report["causes"]) == [
        "data_dependent_branch",
        "dtype_changed",
        "exception_groups",
        "value_changed",
    ]
    first = report["causes"][1]
    assert (report["format"], first["translator"], first["function"]) == (1, "sotdb", "clip")
    assert first["file"] == str(PROGRAMS / "events.py") and first["hint"] and first["seconds"] > 0
    again = json.loads(sotdb("explain", "--format=json", "events.py").stdout)
    assert {row["signature"] for row in again["causes"]} == {row["signature"] for row in report["causes"]}


def test_explain_totals_agree_with_the_counters(tmp_path):
    source = (PROGRAMS / "events.py").read_text() + "print(sotdb.stats()['translations'], sotdb.stats()['ops'])\n"
    run = sotdb("explain", "--format", "json", "-o", "report.json", write(tmp_path, "counted.py", source), cwd=tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    assert run.stdout.endswith(f"\n{report['graphs']} {report['operations']}\n")


def test_explain_reports_on_a_program_that_fails():
    run = sotdb("explain", "faults.py")
    assert run.returncode == 1 and "ValueError: the end" in run.stderr and "1 graph with" in run.stdout


def test_explain_tells_how_to_capture_something(tmp_path):
    assert "--capture FILE:QUALNAME" in sotdb("explain", write(tmp_path, "idle.py", "pass")).stdout


@pytest.mark.parametrize(
    "sample, script, expected",
    [
        ("attention.py", "attention.sotdb", ["[data_dependent_branch]", "#1 attend", "matmul(", "[shape_changed]"]),
        ("fallback.py", "fallback.sotdb", ["FallbackError", "[exception_groups]", "embed (samples/fallback.py:23)"]),
    ],
)
def test_sample(sample, script, expected):
    printed = output_of(f"samples/{sample}", options=["-x", f"samples/{script}"], cwd=ROOT)
    assert [text for text in expected if text not in printed] == []
    assert printed.splitlines()[-1] == python(f"samples/{sample}", cwd=ROOT).stdout.splitlines()[-1]


def test_the_mended_sample_gives_the_same_answers():
    assert python("samples/ranker.py", cwd=ROOT).stdout == python("samples/ranker_fixed.py", cwd=ROOT).stdout != ""


@pytest.mark.parametrize("arguments", [["explain", "events.py"], ["opcodes", "events.py"], ["man"]], ids=" ".join)
def test_output_to_a_full_disk_is_an_error(arguments):
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "sotdb", *arguments]
        run = subprocess.run(command, cwd=PROGRAMS, stdout=full, stderr=subprocess.PIPE, text=True)
    assert run.returncode != 0
    assert re.search("sotdb: cannot write .*: No space left on device", run.stderr)
