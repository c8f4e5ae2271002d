"""`sotdb reduce` writes a small script that shows a cause, with nothing of the program's but lines of code."""

import json
import re
import signal
import subprocess
import sys
import tarfile

import pytest

from support import warm
from support.debugging import environment, python, sotdb, write

LIBRARY = """
    import dataclasses, functools
    import numpy as np

    def logged(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)
        return wrapper

    @dataclasses.dataclass
    class Config:
        limit: float
        mode: str
        api_key: str
        folder: str

    class Gate:
        def __init__(self, config):
            self.config, self.weight, self.unused = config, np.full(4, 0.73125), np.ones(9)

        @logged
        def __call__(self, x):
            y = x * self.weight
            if self.config.mode == "strict" and self.config.api_key and self.config.folder != "/home/ada/data":
                for _ in range(2):
                    if y.max() > self.config.limit:
                        y = y / 2
            return y
"""
MAIN = """
    import numpy as np, sotdb
    from library import Config, Gate

    gate = Gate(Config(1.5, "strict", "q8Zr2LmXw93KdPq7", "/home/ada/runs"))

    @sotdb.capture
    def step(x):
        return gate(np.tanh(x)) + 1

    for size in (1, 4):
        step(np.full(size, 0.61875))
"""


def causes_of(folder, script, *options):
    done = warm.sotdb("explain", "--format", "json", *options, script, cwd=folder)
    return json.loads(done.stdout)["causes"]


def reduced(folder, *options, run=sotdb):
    done = run("reduce", "-o", "out/small.py", *options, "main.py", cwd=folder)
    assert done.returncode == 0, done.stderr
    return (folder / "out/small.py").read_text()


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, "library.py", LIBRARY)
    write(tmp_path, "main.py", MAIN)
    (tmp_path / "out").mkdir()
    return tmp_path


@pytest.mark.parametrize("event", ["BreakGraphError", "GuardMiss"])
def test_the_script_shows_the_chosen_cause_alone_in_a_folder_and_has_nothing_private(folder, event):
    cause = next(each for each in causes_of(folder, "main.py") if each["event"] == event)
    script = reduced(folder, "--cause", cause["signature"][:8], "--time", "1")
    assert script.startswith(f"# Python {sys.version.split()[0]}, numpy ") and f"Expect: {event} [" in script
    assert len(script.splitlines()) < 60
    assert not re.search("library|ada|q8Zr|73125|61875|unused|" + re.escape(str(folder)), script)
    assert cause["reason"] in [each["reason"] for each in causes_of(folder / "out", "small.py")]
    assert python("small.py", cwd=folder / "out").returncode == 0


def test_a_draft_that_is_not_shrunk_has_nothing_private_either(folder):
    script = reduced(folder, "--time", "0")
    assert "if y.max() > self.config.limit:  # here" in script and "'strict'" in script
    assert not re.search("ada|q8Zr|73125|61875|unused", script)


def test_a_fault_that_needs_a_value_keeps_only_that_value(folder):
    program = """
        import numpy as np, sotdb
        @sotdb.capture
        def step(x):
            return x.tolist() if np.isinf(x).any() else x
        step(np.array([0.125, 0.375, 0.625, np.inf, 0.875]))
    """
    write(folder, "main.py", program)
    cause = next(each for each in causes_of(folder, "main.py") if each["reason"] == "array_data_read")
    script = reduced(folder, "--cause", cause["signature"])
    assert (
        "needs particular values, so 1 of" in script
        and "(3, math.inf)" in script
        and "25" not in script.partition("import")[2]
    )


def test_an_interruption_leaves_the_best_script_so_far(folder):
    command = [sys.executable, "-m", "sotdb", "reduce", "-o", "out/small.py", "main.py"]
    slow = LIBRARY.replace("if y.max() >", "if __import__('time').sleep(0.2) or y.max() >")
    write(folder, "library.py", slow)
    with subprocess.Popen(command, cwd=folder, env=environment(), stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Shrinking"))
        process.send_signal(signal.SIGTERM)
        assert "Stopped early" in process.stderr.read()
    assert process.returncode == 0 and "# here" in (folder / "out/small.py").read_text()


@pytest.mark.parametrize(
    ("options", "program", "status", "message"),
    [
        ((), MAIN, 2, "name the script to write with -o FILE"),
        (("-o", "main.py"), MAIN, 2, "main.py"),
        (("-o", "small.py", "--cause", "zz"), MAIN, 1, "'zz' names none of the run's causes"),
        (("-o", "small.py"), "print(1)", 1, "the run has no break"),
        (("-o", "small.py"), "import absent", 1, "No module named 'absent'"),
    ],
)
def test_nothing_is_written_without_a_cause(folder, options, program, status, message):
    before = write(folder, "main.py", program).read_text()
    done = sotdb("reduce", *options, "main.py", cwd=folder)
    assert done.returncode == status and message in done.stderr
    assert not (folder / "small.py").exists() and (folder / "main.py").read_text() == before


def test_a_bundle_has_the_script_that_it_is_given(folder):
    write(folder, "small.py", "import numpy\n")
    sotdb("explain", "--record", "run", "main.py", cwd=folder)
    assert sotdb("collect", "run", "--script", "absent.py", "-o", "a.tar.gz", cwd=folder).returncode == 2
    assert sotdb("collect", "run", "--script", "small.py", "-o", "a.tar.gz", cwd=folder).returncode == 0
    with tarfile.open(folder / "a.tar.gz") as bundle:
        member = next(each for each in bundle if each.name.endswith("reduced.py"))
        assert bundle.extractfile(member).read() == b"import numpy\n"


STALE = """
    import torch

    class Stage(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = torch.nn.Linear(3, 3), torch.nn.Linear(3, 2)

        def forward(self, x):
            x = self.first(x)
            return self.second(x) + 1

    net = Stage()
    compiled = torch.compile(net, backend="eager")
    compiled(torch.ones(3))
    net.second.register_forward_hook(lambda module, args, output: output * 10)
    compiled(torch.ones(3))
"""


def test_the_script_of_a_stale_graph_has_the_change_and_fails_by_itself(folder):
    pytest.importorskip("torch")
    write(folder, "main.py", STALE)
    script = reduced(folder, "--time", "0", run=warm.sotdb)
    assert "Mismatch [stale_graph]" in script and "register_forward_hook" in script and "first" not in script
    assert "Tensor-likes are not close" in warm.python("small.py", cwd=folder / "out").stderr
