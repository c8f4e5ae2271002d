"""`sotdb.watch`, `sotdb.explain` and `psdb` under each translator, in a program that plain Python runs."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import sotdb
from support import warm
from support.debugging import Terminal, write

PROGRAMS = Path(__file__).with_name("programs")
HEADS = {
    "sotdb": "import numpy, sotdb\ncompile_with, ones = sotdb.capture, numpy.ones\n",
    "dynamo": "import torch\nimport sotdb\nones = torch.ones\n"
    "def compile_with(f): return torch.compile(f, backend='eager')\n",
    "paddle": "import paddle\nimport sotdb\nones = paddle.ones\n"
    "def compile_with(f): return paddle.jit.to_static(f, full_graph=False)\n",
}
PACKAGES = {"sotdb": "numpy", "dynamo": "torch", "paddle": "paddle"}


@pytest.fixture(params=HEADS)
def translator(request):
    if not warm.is_installed(PACKAGES[request.param]):
        pytest.skip(f"needs {PACKAGES[request.param]}")
    return request.param


def output_of(folder, translator, body):
    run = warm.python(write(folder, "main.py", HEADS[translator] + body), cwd=folder)
    assert run.returncode == 0 and "sotdb:" not in run.stderr, run.stdout + run.stderr
    return run.stdout.splitlines()


WATCHING = """
def clip(x):
    x = x * 2
    return x + 1 if x.sum() > 0 else -x
compiled = compile_with(clip)
with sotdb.watch() as report:
    print(len(report.causes))
    compiled(ones([2]))
    print([(cause.translator, cause.reason, cause.function) for cause in report.causes])
with sotdb.watch() as cached:
    compiled(ones([2]))
with sotdb.watch() as later:
    compiled(ones([2, 3]))
print(len(report.causes), sum(cause.event == "GuardMiss" for cause in later.causes), cached.data["graphs"])
again = sotdb.explain(compiled, ones([2]))
print([cause.signature for cause in again.causes] == [report.causes[0].signature], float(again.result.sum()))
"""


def test_a_block_is_reported_on_as_it_runs(tmp_path, translator):
    found = f"[('{translator}', 'data_dependent_branch', 'clip')]"
    assert output_of(tmp_path, translator, WATCHING) == ["0", found, "1 1 0", "True 6.0"]


def test_psdb_means_the_same_under_each_translator(tmp_path, translator):
    shutil.copy(PROGRAMS / "psdb_calls.py", tmp_path)
    lines = output_of(tmp_path, translator, "import psdb_calls\npsdb_calls.run(compile_with, ones)\n")
    assert [line for line in lines if line.split(":")[0].isalpha()] == [
        "plain: BreakGraphError in clip BreakGraphError in clip",
        "whole: fine",
        "outside: FallbackError in stubborn",
        "quiet: [] AssertionError",
        "broken: ['BreakGraphError in broken']",
        "declined: declined",
    ]
    printed = "\n".join(lines)
    assert printed.count("traced|True|") == 2 and printed.count("!\n") == 2


STOPPING = """
def scale(x):
    y = x * 2
    sotdb.psdb.breakpoint()
    return y + 1
def clip(x):
    x = x * 2
    return x if x.sum() > 0 else -x
print("result", float(compile_with(scale)(ones([2])).sum()))
sotdb.add_breakpoint("main.py", clip.__code__.co_firstlineno + 1)
sotdb.add_event("BreakGraphError")
compile_with(clip)(ones([2]))
"""


def test_a_program_can_ask_for_stops(tmp_path, translator):
    write(tmp_path, "main.py", HEADS[translator] + STOPPING)
    with Terminal("main.py", cwd=tmp_path) as terminal:
        assert "Stopped by psdb.breakpoint()" in terminal.wait()
        assert "[2]" in terminal.type("print y")
        stop = terminal.type("continue")
        assert "result 6.0" in stop and "Breakpoint 1, clip (main.py:" in stop
        assert "[data_dependent_branch]" in terminal.type("continue")


@pytest.mark.sanitized
def test_watches_nest_outlast_an_error_and_can_be_pickled():
    branch = sotdb.capture(lambda x: x if x.sum() > 0 else -x)
    with pytest.raises(KeyError), sotdb.watch() as outer:
        sotdb.capture(lambda x: print(end="") or x)(np.ones(2))
        with sotdb.watch() as inner:
            branch(np.ones(2))
        raise KeyError
    branch(np.ones(3))
    assert [cause.reason for cause in inner.causes] == ["data_dependent_branch"] and len(outer.causes) == 2
    copy = pickle.loads(pickle.dumps(outer))
    assert copy.data == outer.data and str(copy) == str(outer) and "data_dependent_branch" in copy.html()


@pytest.mark.sanitized
def test_a_snapshot_stays_as_it_was_and_a_report_knows_what_a_baseline_lacks(tmp_path):
    baseline = tmp_path / "accepted.json"
    with sotdb.watch() as report:
        sotdb.capture(lambda x: x if x.sum() > 0 else -x)(np.ones(2))
        first = report.snapshot()
        sotdb.capture(lambda x: x.tolist())(np.ones(2))
    baseline.write_text(json.dumps({"format": 1, "kind": "baseline", "causes": first.unaccepted(baseline)}))
    assert [cause.reason for cause in first.causes] == ["data_dependent_branch"] and not first.unaccepted(baseline)
    assert [entry.reason for entry in report.unaccepted(baseline)] == ["array_data_read"]
