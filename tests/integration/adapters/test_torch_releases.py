"""What must hold on every supported release of torch, and what happens on any other. See `make test-torch`."""

import importlib.util
import json
import re

import pytest

from sotdb.adapters.torch_releases import RELEASES
from support.adapters import PROGRAMS, assert_true_frames, frames_in
from support.debugging import ROOT, write
from support.warm import sotdb

needs_torch = pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="torch is not installed")
SOURCE = (PROGRAMS / "break_kinds.py").read_text().splitlines()


@needs_torch
@pytest.mark.parametrize("mode", ["flat", "nested"])
def test_each_break_has_its_reason_and_its_consequence(mode):
    run = sotdb("explain", "--format", "json", "break_kinds.py", mode, cwd=PROGRAMS)
    assert run.returncode == 0 and "sotdb:" not in run.stderr, run.stderr
    found = {}
    for cause in json.loads(run.stdout)["causes"]:
        fallbacks = [row for row in cause["consequences"] if row["event"] == "FallbackError"]
        assert all(row["function"] == cause["function"] for row in fallbacks)
        found[cause["line"]] = ", ".join(row["reason"] for row in (cause, *fallbacks))
    assert found == {number: line.partition("# cause: ")[2] for number, line in enumerate(SOURCE, 1) if "# c" in line}


@needs_torch
def test_a_caller_is_at_its_call_after_a_nested_break():
    line, call = (SOURCE.index(text) + 1 for text in ("    return x * 3", "    y = callee(x + 1)"))
    commands = [f"tbreak break_kinds.py:{line}", "run", "bt", "print x.shape", "quit"]
    run = sotdb("run", "--batch", "-x", "-", "break_kinds.py", "nested", cwd=PROGRAMS, input="\n".join(commands))
    frames = frames_in(run.stdout)
    assert [(name, number) for name, _, number, *_ in frames] == [("call", line), ("caller", call)], run.stderr
    assert_true_frames(frames)
    assert "(2,)" in run.stdout


def pretend(folder, body):
    """A package that has torch's name, an old release's number, and the function that every compilation calls."""
    (folder / "torch").mkdir()
    write(folder, "torch/__init__.py", '__version__ = "2.8.0+cpu"')
    write(folder, "torch/_dynamo.py", "import types\nconvert_frame = types.SimpleNamespace(_compile=lambda: 'ran')")
    return write(folder, "program.py", f"import os\nfrom torch._dynamo import convert_frame\n{body}")


@pytest.mark.parametrize("command", [["explain"], ["run", "--batch"], ["check"]])
def test_another_release_is_named_and_fails_the_command(tmp_path, command):
    pretend(tmp_path, "print(convert_frame._compile(), convert_frame._compile())")
    run = sotdb(*command, "program.py", cwd=tmp_path, COLUMNS=120)
    assert run.returncode == 1 and "ran ran" in run.stdout
    assert run.stderr.count("cannot debug torch 2.8.0: sotdb supports torch 2.9 to 2.14") == 1
    assert "sotdb triage" in run.stderr and "--capture" in run.stderr
    assert "hand it to" not in run.stdout and "nothing was captured" not in run.stderr


def test_another_release_fails_the_command_from_a_child_too(tmp_path):
    pretend(tmp_path, "os.wait() if os.fork() else convert_frame._compile()")
    run = sotdb("explain", "program.py", cwd=tmp_path, COLUMNS=120)
    assert run.returncode == 1 and "Not seen: what torch 2.8.0 compiled" in run.stdout


def test_another_release_is_no_fault_while_it_compiles_nothing(tmp_path):
    pretend(tmp_path, "")
    run = sotdb("explain", "program.py", cwd=tmp_path, COLUMNS=120)
    assert (run.returncode, run.stderr) == (0, "")


def test_the_manual_and_the_makefile_name_the_releases_of_the_table():
    oldest, *_, newest = RELEASES
    assert f"| torch | {oldest} to {newest} |" in (ROOT / "docs" / "installing.md").read_text()
    assert re.search(r"TORCH_RELEASES \?= (.*)", (ROOT / "Makefile").read_text())[1].split() == list(RELEASES)
