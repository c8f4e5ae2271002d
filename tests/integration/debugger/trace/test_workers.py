"""A process that ends normally closes its stream, however it exits. One that is killed does not."""

import pytest

from support.debugging import python, sotdb, write

PROGRAM = """
import multiprocessing, os, sys, time
import numpy as np, sotdb

def work(x):
    return float(sotdb.capture(lambda x: x + 1)(np.ones(2) * x)[0])

def work_and_wait(ready):
    work(1)
    ready.set()
    time.sleep(60)

class Data:
    __len__ = lambda self: 4
    __getitem__ = lambda self, index: work(index)

def run(context, target, *arguments):
    process = multiprocessing.get_context(context).Process(target=target, args=arguments)
    process.start()
    return process

if __name__ == "__main__":
    {}
"""


def problems_of(tmp_path, *lines):
    """What is said of each stream."""
    run = python(write(tmp_path, "program.py", PROGRAM.format("\n    ".join(lines))), SOTDB_RECORD=tmp_path / "out")
    assert run.returncode == 0 and run.stderr == ""
    streams = list((tmp_path / "out").iterdir())
    assert streams
    return [sotdb("replay", "--batch", "-ex", "info recording", stream).stderr for stream in streams]


@pytest.mark.parametrize(
    "lines",
    [
        ["run('fork', work, 1).join()"],
        ["work(1)", "run('fork', work, 1).join()"],
        ["run('spawn', work, 1).join()"],
        ["run('forkserver', work, 1).join()"],
        ["with multiprocessing.get_context('fork').Pool(3) as pool: pool.map(work, range(30), 1)"],
        ["work(1)", "os._exit(0)"],
    ],
    ids=["fork", "fork-after-a-call", "spawn", "forkserver", "pool", "exit"],
)
def test_a_normal_end_is_no_crash(tmp_path, lines):
    assert set(problems_of(tmp_path, *lines)) == {""}


@pytest.mark.parametrize("persistent", [False, True])
def test_the_workers_of_a_data_loader_end_normally(tmp_path, persistent):
    pytest.importorskip("torch")
    loader = f"loader = torch.utils.data.DataLoader(Data(), num_workers=1, persistent_workers={persistent})"
    assert problems_of(tmp_path, "import torch", loader, "assert len(list(loader)) == 4") == [""]


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_a_killed_worker_is_cut_off(tmp_path, how):
    start = ["ready = multiprocessing.get_context('fork').Event()", "worker = run('fork', work_and_wait, ready)"]
    [problem] = problems_of(tmp_path, *start, "ready.wait()", f"worker.{how}()", "worker.join()")
    assert "cut off" in problem
