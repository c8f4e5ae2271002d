"""A kernel that ends the process is named by the recording, and bundled by `sotdb collect`."""

import json
import signal
import tarfile

import pytest

from support.debugging import sotdb, write
from support.kernels import TRIALS, build

PROGRAM = """
    import resource
    import sys

    import numpy as np
    import sotdb

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    kernels = sotdb.load_kernels("trials")

    def step(x):
        kernels.axpy(0, x, x)
        kernels.crash_if_negative(x * 2)

    captured = sotdb.capture(step)
    if sys.argv[1] != "recording":
        captured(np.ones(2))
    (step if sys.argv[1] == "plain" else captured)(-np.ones(2))
"""


@pytest.mark.parametrize("how", ["plain", "recording", "replay"])
def test_a_crash_is_named_and_bundled(how, tmp_path):
    write(tmp_path, "program.py", PROGRAM)
    manifest = build(TRIALS, write(tmp_path, "good/aaa.json", "{").parent)
    crash = sotdb("run", "--batch", "--record", "tape", "program.py", how, cwd=tmp_path, SOTDB_KERNEL_PATH="good")
    assert crash.returncode == -signal.SIGSEGV

    replay = sotdb("replay", "--batch", "-ex", "continue", "tape", cwd=tmp_path)
    assert "trials.crash_if_negative" in replay.stdout and "program.py:12" in replay.stdout

    write(tmp_path, "bad/trials.json", '{"format": 99}')
    collected = sotdb("collect", "tape", "-o", "crash.tar.gz", cwd=tmp_path, SOTDB_KERNEL_PATH="absent:bad:good")
    assert collected.returncode == 0, collected.stderr
    with tarfile.open(tmp_path / "crash.tar.gz") as bundle:
        files = {each.name.rpartition("/")[2]: bundle.extractfile(each).read() for each in bundle if each.isfile()}
    assert json.loads(files["trials.json"]) == json.loads(manifest.read_text())
    assert files["libtrials.so"] == manifest.with_name("libtrials.so").read_bytes()
