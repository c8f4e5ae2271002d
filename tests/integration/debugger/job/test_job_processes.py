"""One report for a program's child processes, and for all the ranks of a job."""

import json
import os
import site
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.debugging import python, sotdb, write

HEAD = """
    import multiprocessing, os, signal, subprocess, sys
    import numpy as np
    import sotdb

    @sotdb.capture
    def clip(x):
        return x if x.sum() > 0 else -x

    @sotdb.capture
    def double(x):
        return x * 2

    def work(number=0):
        return clip(np.ones(2))

    def child(*options, **settings):
        return subprocess.Popen([sys.executable, *options, __file__, "child"], **settings)

    if sys.argv[1:] == ["child"]:
        work()
    elif __name__ == "__main__":
"""


def program(tmp_path, *lines):
    (tmp_path / "temporary").mkdir(exist_ok=True)
    return write(tmp_path, "job.py", HEAD + "".join(f"        {line}\n" for line in lines))


def explain(tmp_path, *lines, options=()):
    run = sotdb("explain", "--format", "json", *options, program(tmp_path, *lines), TMPDIR=tmp_path / "temporary")
    assert run.returncode == 0, run.stderr
    assert not os.listdir(tmp_path / "temporary")
    return json.loads(run.stdout)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_every_call_of_a_pool_is_counted_though_its_workers_are_killed(tmp_path, method):
    report = explain(tmp_path, f"with multiprocessing.get_context('{method}').Pool(2) as p: p.map(work, range(100))")
    (cause,) = report["causes"]
    assert (cause["reason"], cause["function"], cause["count"]) == ("data_dependent_branch", "clip", 100)
    assert report["calls"] == 100 and cause["child_processes"] == report["other_processes"] and "unseen" not in report


def test_a_cause_is_one_row_with_one_signature_wherever_it_is_met(tmp_path):
    (alone,) = explain(tmp_path, "work()")["causes"]
    killed = "if os.fork() == 0: work(); os.kill(os.getpid(), signal.SIGKILL)"
    (shared,) = explain(tmp_path, "work()", killed, "os.wait(); child().wait(); os._exit(0)")["causes"]
    assert (shared["count"], shared["child_processes"], shared["signature"]) == (3, 2, alone["signature"])


def test_a_worker_that_only_python_joins_is_waited_for(tmp_path):
    late = "multiprocessing.get_context('spawn').Process(target=work).start()"
    assert len(explain(tmp_path, late)["causes"]) == 1


def test_a_child_that_never_imports_sotdb_takes_the_options(tmp_path):
    if not any("SOTDB_JOB" in each.read_text() for path in site.getsitepackages() for each in Path(path).glob("*.pth")):
        pytest.skip("sotdb is not installed")
    write(tmp_path, "model.py", "def clip(x):\n    return x if x.sum() > 0 else -x\n")
    start = "subprocess.run([sys.executable, '-c', 'import model, numpy; model.clip(numpy.ones(2))'], cwd=sys.path[0])"
    (cause,) = explain(tmp_path, start, options=("--capture", "model:clip"))["causes"]
    assert cause["file"].endswith("model.py")


def test_the_gate_fails_a_new_cause_in_a_worker(tmp_path):
    gate = ("explain", "--baseline", tmp_path / "baseline.json")
    assert sotdb(*gate, "--update-baseline", program(tmp_path, "double(np.ones(2))")).returncode == 0
    run = sotdb(*gate, program(tmp_path, "double(np.ones(2))", "child().wait()"))
    assert run.returncode == 1 and "met in 1 child process" in run.stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("child(env={k: v for k, v in os.environ.items() if k != 'SOTDB_JOB'}).wait()", "job.py`, which did not load"),
        (
            "p = subprocess.Popen([sys.executable, '-c', 'import sotdb; print(flush=True); input()'], stdin=-1, "
            "stdout=-1, stderr=-3); p.stdout.readline()",
            "which was still running",
        ),
    ],
)
def test_what_was_not_seen_is_said(tmp_path, line, words):
    path = program(tmp_path, "double(np.ones(2))", line)
    text = sotdb("explain", path).stdout
    assert "no causes in what was seen" in text and "Not seen: " in text and words in text
    (invocation,) = json.loads(sotdb("explain", "--format", "sarif", path).stdout)["runs"][0]["invocations"]
    assert words in invocation["toolExecutionNotifications"][0]["message"]["text"]


def test_the_steps_of_a_pool_s_worker_end_the_program(tmp_path):
    endless = "with multiprocessing.get_context('fork').Pool(1) as p: p.map(work, range(100)); signal.pause()"
    assert explain(tmp_path, endless, options=("--steps", "3"))["causes"][0]["count"] == 3


def run_ranks(tmp_path, ranks, *options, **variables):
    uneven = "if os.environ['RANK'] != '0': double(np.ones(2)); double(np.ones(3))"
    command = ("-m", "sotdb", "explain", *options, program(tmp_path, "work()", uneven))
    job = {"WORLD_SIZE": 3, "TMPDIR": tmp_path / "temporary", **variables}
    with ThreadPoolExecutor() as threads:
        runs = list(threads.map(lambda rank: python(*command, RANK=rank, **job), ranks))
    assert not any(run.returncode for run in runs) and not any(run.stdout for run in runs[1:])
    assert not os.listdir(tmp_path / "temporary")
    return runs[0].stdout


def test_all_ranks_give_one_report(tmp_path):
    report = json.loads(run_ranks(tmp_path, range(3), "--rank", "all", "--format", "json"))
    ranks = {cause["reason"]: cause["ranks"] for cause in report["causes"]}
    assert ranks == {"data_dependent_branch": [0, 1, 2], "shape_changed": [1, 2]} and "unseen" not in report


def test_ranks_that_were_not_seen_are_said(tmp_path):
    assert "Not seen: 2 of the 3 ranks; --rank all" in run_ranks(tmp_path, [0])
    text = run_ranks(tmp_path, [0, 1], "--rank", "all", LOCAL_WORLD_SIZE=2)
    assert "Not seen: 1 of the 3 ranks" in text and "SOTDB_JOB_FOLDER" in text and "  on ranks 0-1\n" in text
