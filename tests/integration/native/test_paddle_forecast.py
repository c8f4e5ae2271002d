"""The forecast for Paddle SOT, compared with Paddle SOT."""

import importlib.util
import json
from pathlib import Path

import pytest

from support import warm

pytestmark = pytest.mark.skipif(importlib.util.find_spec("paddle") is None, reason="paddle is not installed")

PROGRAMS = Path(__file__).with_name("programs")
NOT_FORECAST = ("graph_too_small", "no_operations")


def causes(program, report, *options):
    run = warm.sotdb("explain", *options, "--format", "json", "-o", report, program, cwd=PROGRAMS)
    assert run.returncode == 0 and "sotdb:" not in run.stderr, run.stderr
    found = json.loads(report.read_text())["causes"]
    return [each for each in found if each["reason"] not in NOT_FORECAST and not each.get("hidden_behind")]


def places(found):
    return {(each["line"], each["event"]) for each in found}


def signatures(found):
    return {(each["line"], each["reason"], each["signature"]) for each in found}


@pytest.mark.parametrize("program", ["paddle_rules.py", "paddle_recompiles.py"])
def test_the_forecast_has_the_real_places_and_signatures(program, tmp_path):
    real, forecast = causes(program, tmp_path / "real.json"), causes(program, tmp_path / "forecast.json", "--native")
    assert places(forecast) == places(real) != set()
    assert signatures(forecast) <= signatures(real)  # Paddle may break on one line for a second reason.
