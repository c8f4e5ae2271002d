"""Under `--native`, a program prints what it prints under python."""

import importlib.util
from pathlib import Path

import pytest

from support import warm

PROGRAMS = Path(__file__).with_name("programs")


@pytest.mark.parametrize("framework", ["torch", "paddle"])
def test_wrappers_and_controls_keep_their_meaning(framework, tmp_path):
    if importlib.util.find_spec(framework) is None:
        pytest.skip(f"{framework} is not installed")
    program = f"{framework}_controls.py"
    plain = warm.python(program, cwd=PROGRAMS)
    assert plain.returncode == 0, plain.stderr
    native = warm.sotdb("explain", "--native", "-o", tmp_path / "report.txt", program, cwd=PROGRAMS)
    assert (native.returncode, native.stdout) == (0, plain.stdout), native.stderr
