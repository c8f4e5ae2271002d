"""CPython's own regression tests pass under capture."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.mark.skipif(not (find_spec("test") and find_spec("test.test_grammar")), reason="this Python lacks its tests")
def test_regression_tests_pass_in_the_executor():
    script = Path(__file__).parents[2] / "oracle" / "run.py"
    run = subprocess.run([sys.executable, script, "--json"], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert run.stdout, run.stderr
    totals = json.loads(run.stdout)
    assert totals["unlisted"] == {}
    assert totals["tests"] > 2500
    assert totals["passed"] >= 0.99 * totals["tests"]
    assert totals["executed"] >= 0.9 * totals["tests"]
