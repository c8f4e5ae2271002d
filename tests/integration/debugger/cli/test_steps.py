"""`--steps` and `--trace-only` under sotdb's own translator."""

import json

import pytest

from support.debugging import sotdb, write

HEAD = """
    import itertools, threading, time
    import numpy as np
    import sotdb

    @sotdb.capture
    def inner(x):
        return x + 1

    @sotdb.capture
    def step(x):
        print(end="")
        return inner(x) * 2

    def train():
        for number in itertools.count(1):
            step(np.ones(2 if number < 3 else 5))
            print("step", number)
"""


def explain(tmp_path, ending, steps):
    program = write(tmp_path, "train.py", HEAD + ending)
    run = sotdb("explain", "--steps", steps, "--format", "json", "-o", tmp_path / "report.json", program)
    assert run.returncode == 0, run.stderr
    return run.stdout, [cause["reason"] for cause in json.loads((tmp_path / "report.json").read_text())["causes"]]


@pytest.mark.parametrize("steps", [2, 3])
def test_the_program_unwinds_after_its_steps(tmp_path, steps):
    output, reasons = explain(tmp_path, "\n    try: train()\n    finally: print('closed')\n", steps)
    assert output.splitlines() == [*(f"step {number + 1}" for number in range(steps)), "closed"]
    assert ("shape_changed" in reasons) == (steps == 3)


@pytest.mark.parametrize(
    "ending",
    [
        "while True:\n        try: train()\n        except BaseException: pass",
        "threading.Thread(target=train).start()\n    time.sleep(1000)",
        "threading.Thread(target=time.sleep, args=(1000,)).start()\n    train()",
        "try: train()\n    except BaseException: raise SystemExit(4)",
    ],
)
def test_nothing_keeps_the_program_from_ending(tmp_path, ending):
    output, reasons = explain(tmp_path, f"\n    {ending}\n", 3)
    assert output == "step 1\nstep 2\nstep 3\n" and "shape_changed" in reasons


def test_a_debugged_program_ends_too(tmp_path):
    run = sotdb("run", "--batch", "--steps", "1", write(tmp_path, "train.py", HEAD + "\n    train()\n"))
    assert (run.returncode, run.stdout) == (0, "step 1\n") and "after 1 step" in run.stderr


def test_trace_only_asks_for_no_backend(tmp_path):
    program = write(tmp_path, "train.py", HEAD + "\n    train()\n")
    run = sotdb("explain", "--steps", "4", "--backend", "no_such_backend", "--trace-only", program)
    assert run.returncode == 0 and "shape_changed" in run.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [(("--steps", "0"), "--steps"), (("--steps", "few"), "--steps"), (("--trace-only", "--check-backend"), "skips")],
)
def test_wrong_usage(tmp_path, options, message):
    run = sotdb("explain", *options, write(tmp_path, "train.py", HEAD))
    assert run.returncode == 2 and message in run.stderr
