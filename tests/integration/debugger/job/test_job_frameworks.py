"""`--steps`, `--trace-only`, forks and the progress line under the frameworks' own translators."""

import importlib.util
import json

import pytest

from support import warm
from support.debugging import Terminal, write


def needs(package):
    return pytest.mark.skipif(importlib.util.find_spec(package) is None, reason=f"{package} is not installed")


TORCH = """
    import torch
    def broken(graph, inputs):
        raise SystemError("the backend ran")
    ones, compiled, eager = torch.ones, torch.compile(backend=broken), torch.compiler.disable
"""
PADDLE = """
    import paddle
    ones, compiled, eager = paddle.ones, paddle.jit.to_static(full_graph=False), paddle.jit.not_to_static
"""
JOB = """
    import itertools, os

    @compiled
    def inner(x):
        return x + 1

    @compiled
    def step(x):
        return eager(lambda: inner(x * 2))()

    @compiled
    def clip(x):
        return x if x.sum() > 0 else -x

    if os.fork() == 0:
        clip(ones([2]))
        os._exit(0)
    os.wait()
    for number in itertools.count(1):
        step(ones([2 if number < 4 else 5]))
        print("step", number)
"""


@pytest.mark.parametrize(
    "head",
    [pytest.param(TORCH, marks=needs("torch")), pytest.param(PADDLE, marks=needs("paddle"))],
    ids=["dynamo", "paddle"],
)
def test_an_endless_job_with_a_worker(tmp_path, head):
    options = ("--steps", "3", "--trace-only", "--format", "json", "-o", tmp_path / "report.json")
    run = warm.sotdb("explain", *options, write(tmp_path, "job.py", head + JOB))
    assert (run.returncode, run.stdout) == (0, "step 1\nstep 2\nstep 3\n"), run.stderr
    causes = {cause["reason"]: cause for cause in json.loads((tmp_path / "report.json").read_text())["causes"]}
    branch = causes["data_dependent_branch"]
    assert (branch["function"], branch["child_processes"]) == ("clip", 1) and branch["seconds"] > 0
    assert "shape_changed" not in causes


@needs("torch")
def test_a_terminal_shows_a_long_compile_and_then_takes_the_line_away(tmp_path):
    source = """
        import torch

        def slow(graph, inputs):
            input()
            return graph.forward

        torch.compile(lambda x: x + 1, backend=slow)(torch.ones(2))
    """
    with Terminal("-m", "sotdb", "explain", write(tmp_path, "slow.py", source), TERM="xterm") as terminal:
        terminal.child.expect(r"\rsotdb: compiling for \d+ s: the backend has <lambda> \(slow.py:7\)")
        terminal.child.sendline()
        terminal.child.expect(r"\r {40,}\r\s*1 graph")
        assert "compiling" not in terminal.wait()
