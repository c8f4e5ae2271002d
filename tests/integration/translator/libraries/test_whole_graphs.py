"""Everyday uses of the frameworks are one graph, and behave as in plain Python on first calls, hits and hand-overs."""

import importlib.util
from pathlib import Path

import pytest

from support import warm
from support.debugging import write

PROGRAMS = Path(__file__).with_name("programs")


def needs(name):
    return pytest.mark.skipif(importlib.util.find_spec(name) is None, reason=f"{name} is not installed")


@pytest.mark.parametrize(
    "program",
    [pytest.param("modern_torch.py", marks=needs("torch")), pytest.param("everyday_paddle.py", marks=needs("paddle"))],
)
def test_each_case_is_one_graph_with_plain_results_gradients_and_effects(program):
    run = warm.python(program, cwd=PROGRAMS)
    assert run.stdout == "checked\n", run.stdout + run.stderr


@needs("torch")
def test_settings_around_the_call_are_guarded(tmp_path):
    source = """
        import torch, sotdb
        from torch.overrides import TorchFunctionMode
        x = torch.full((2, 2), 1.001)
        def product(x):
            return torch.nn.functional.relu(x @ x) + torch.ones(1).is_meta
        for backend in (None, lambda graph, inputs: torch.fx.experimental.proxy_tensor.make_fx(graph)(*inputs)):
            sotdb.reset()
            captured = sotdb.capture(product, backend=backend, fullgraph=True)
            for dtype in (torch.bfloat16, torch.float16) * 3:
                with torch.autocast("cpu", dtype):
                    got, wanted = captured(x), product(x)
                assert got.dtype == dtype and got.equal(wanted)
            assert sotdb.stats()["translations"] == 2
            class Listening(TorchFunctionMode):
                def __torch_function__(self, function, types, arguments=(), keywords=None):
                    heard.append(function.__name__)
                    return function(*arguments, **(keywords or {}))
            runs = []
            for function in (product, captured, captured, captured):
                heard = []
                with torch.device("meta"), Listening():
                    result = function(x)
                runs.append((heard, result.tolist()))
            assert runs[1:] == runs[:1] * 3, runs
        print("done")
    """
    run = warm.python(write(tmp_path, "settings.py", source))
    assert run.stdout == "done\n", run.stderr


@needs("torch")
def test_a_graph_with_opaque_calls_can_be_shown_and_recorded(tmp_path):
    source = """
        import torch, sotdb
        from torch.utils.checkpoint import checkpoint
        @sotdb.capture
        def step(x):
            with torch.profiler.record_function("block"):
                return checkpoint(lambda y: y.sin() + x, x, use_reentrant=False)
        for _ in range(3):
            step(torch.ones(2, requires_grad=True))
    """
    program, commands = write(tmp_path, "step.py", source), ["run", "sir all", "guards 0", "effects 0"]
    run = warm.sotdb(
        "run", "--record", tmp_path / "trace", *(word for each in commands for word in ("-ex", each)), program
    )
    assert run.returncode == 0, run.stderr
    assert "x.sin()" in run.stdout and "advance(v0)" in run.stdout
