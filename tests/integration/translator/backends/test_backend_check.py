"""`--check-backend`, `--backend` and `--tolerance`."""

import json
import re
from pathlib import Path

import pytest

from support.debugging import ROOT, comparable, play, sotdb, write

FAULTY = Path(__file__).with_name("faulty.py")


def test_each_fault_is_traced_to_its_line():
    pytest.importorskip("torch")
    run = sotdb("explain", "--check-backend", "--format", "json", FAULTY)
    causes = json.loads(run.stdout)["causes"]
    lines = FAULTY.read_text().splitlines()
    blamed = {
        lines[cause["line"] - 1].partition("# ")[2]: cause["detail"]
        for cause in causes
        if cause["reason"] == "backend_mismatch"
    }
    assert set(blamed) == {"in_place", "fused", "gradient", "damaging"}
    assert blamed["in_place"].startswith(
        "iadd(v1, 1): the result differs in 4 of 4 elements by more than the tolerance"
    )
    assert "the gradient of an input" in blamed["gradient"] and "an input, afterwards," in blamed["damaging"]
    assert [cause["detail"] for cause in causes if cause["reason"] == "backend_failed"] == ["KeyError: 'kernel'"]
    assert run.returncode == 1 and "Traceback" not in run.stderr
    assert "checked 8 calls of compiled code; 4 differed" in run.stderr


def test_the_page():
    pytest.importorskip("torch")
    transcript = re.search(r"(?s)```console\n(.*?)```", (ROOT / "docs" / "backends.md").read_text())[1]
    assert comparable(play(transcript, ROOT)) == comparable(transcript)


def test_a_program_that_uses_torch_compile_is_checked_within_the_tolerance_given(tmp_path):
    pytest.importorskip("torch")
    source = """
        import torch

        def rough(module, inputs):
            return lambda *inputs: [output * 1.01 for output in module(*inputs)]

        double = torch.compile(backend=rough)(lambda x: x * 2)
        print([double(torch.ones(1)).item() for _ in range(3)])
    """
    options = ["--native", "--check-backend", "--tolerance", "0.02"]
    run = sotdb("run", "--batch", *options, write(tmp_path, "program.py", source))
    assert (run.returncode, run.stdout) == (0, "[2.0, 2.0, 2.0]\n")
    assert run.stderr == "sotdb: checked 2 calls of compiled code; 0 differed.\n"


def test_the_options_say_when_they_can_do_nothing():
    sample = ROOT / "samples" / "attention.py"
    run = sotdb("run", "--batch", "--check-backend", "--backend", "eager", sample)
    assert run.returncode == 0 and "no compiled code was checked" in run.stderr
    run = sotdb("run", "--batch", "--tolerance", "tight", sample)
    assert run.returncode == 2 and "--tolerance needs a number above 0" in run.stderr
