"""Paddle's models are one graph each, with equal outputs and gradients."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not find_spec("paddle"), reason="Paddle is not installed")


@pytest.fixture(scope="module")
def results():
    command = [sys.executable, "-m", "models.paddle_models"]
    run = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


@pytest.mark.parametrize("mode", ["eval", "train"])
@pytest.mark.parametrize("model", ["resnet18", "transformer_encoder"])
def test_one_exact_graph(results, model, mode):
    result = results[f"{model}-{mode}"]
    assert result["difference"] is None
    assert (result["translations"], result["replays"]) == (1, 2)
    assert result["breaks"] == result["fallbacks"] == result["inner_errors"] == 0
    assert result["ops"] > 50
