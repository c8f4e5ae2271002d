"""`sotdb fuzz`: a seeded run is clean, and a broken translator is caught."""

import hashlib
import importlib.util
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SAVED = Path(__file__).parents[3] / "fuzz"


def command(arguments, prepare=""):
    start = f"import os, sys, sotdb\n{prepare}\nsys.exit(sotdb._core.main())"
    return [sys.executable, "-c", start, "fuzz", *map(str, arguments)]


@pytest.fixture
def fuzz(tmp_path):
    """Runs the command after `prepare`, Python that may sabotage sotdb first."""

    def run(*arguments, prepare=""):
        return subprocess.run(command(arguments, prepare), cwd=tmp_path, capture_output=True, text=True, timeout=900)

    return run


def total(output, name):
    return int(re.search(rf"(\d+) {name}", output.splitlines()[-1]).group(1))


def findings(tmp_path):
    return sorted((tmp_path / "sotdb-findings").glob("*"))


@pytest.mark.sanitized
@pytest.mark.parametrize(("library", "count"), [("numpy", 400), ("torch", 120)])
def test_seeded_run_finds_nothing(fuzz, tmp_path, library, count):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    run = fuzz("--seed", 1, "--count", count, "--library", library, "--max-findings", 1, "--reduce-time", 20)
    assert run.returncode == 0, run.stdout + run.stderr + "".join(path.read_text() for path in findings(tmp_path))
    assert total(run.stdout, "programs") == count
    assert total(run.stdout, "unusable") <= count // 50
    assert total(run.stdout, "replays") > count


@pytest.mark.parametrize("kind", ["value", "type", "absent", "alias"])
def test_it_finds_a_removed_guard(fuzz, tmp_path, kind):
    sabotage = f"sotdb._core._testing(drop_guard={kind!r})"
    run = fuzz("--seed", 1, "--count", 3000, "--max-findings", 1, prepare=sabotage)
    assert run.returncode == 1, run.stdout + run.stderr
    (path,) = findings(tmp_path)
    assert path.stem == hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    assert len(path.read_text().splitlines()) < 50
    assert fuzz(path, prepare=sabotage).returncode == 1
    assert fuzz(path).stdout == f"{path}: same\n"


def test_saved_programs_pass(fuzz):
    paths = sorted(SAVED.glob("*.py"))
    assert fuzz(*paths).stdout.splitlines() == [f"{path}: same" for path in paths]
    script = subprocess.run([sys.executable, SAVED / "format_1.py"], capture_output=True, text=True)
    assert script.stdout == "[2. 2.]\n[3. 3.]\n"


@pytest.mark.parametrize(
    ("verdict", "capture"),
    [("crash", "os.abort()"), ("hang", "any(iter(int, 1))"), ("mismatch", "print('extra') or f")],
)
def test_finding_is_saved_once_and_the_run_goes_on(fuzz, tmp_path, verdict, capture):
    reduce_time = 0 if verdict == "hang" else 60
    arguments = ("--seed", 2, "--count", 2, "--timeout", 0.5, "--reduce-time", reduce_time)
    sabotage = f"sotdb.capture = lambda f: {capture}"
    first = fuzz(*arguments, prepare=sabotage)
    assert first.returncode == 1
    assert re.findall(r"program (\d): (.*)", first.stdout) == [("0", verdict), ("1", verdict)]
    saved = findings(tmp_path)
    assert saved and all(len(path.read_text().splitlines()) < 8 for path in saved if reduce_time)
    assert "2 findings (0 new)" in fuzz(*arguments, prepare=sabotage).stdout
    assert findings(tmp_path) == saved


@pytest.mark.parametrize(
    "change",
    [
        "-0.0",
        "0",
        "numpy.float64(0)",
        "(shared.append(1), 0.0)[1]",
        "(print(1), 0.0)[1]",
        "(warn('w'), 0.0)[1]",
        "1 / 0",
    ]
    + ["(globals().update(other=[]), 0.0)[1]", "(array.fill(1), 0.0)[1]"],
)
def test_each_kind_of_difference_is_seen(fuzz, tmp_path, change):
    (tmp_path / "program.py").write_text(
        "import numpy\nfrom warnings import warn\nshared = other = []\narray = numpy.zeros(2)\n"
        f"def f():\n    return 0.0\ndef wrong():\n    return {change}\nobserve(capture(f)())\n"
    )
    run = fuzz("program.py", prepare="sotdb.capture = lambda f: f.__globals__['wrong']")
    assert run.stdout.startswith("program.py: mismatch\n    plain: ")


def test_programs_depend_only_on_seed_and_number(fuzz):
    both = fuzz("--print", "--seed", 5, "--count", 2).stdout
    first, second = (fuzz("--print", "--seed", 5, "--first", index, "--count", 1).stdout for index in (0, 1))
    assert both == first + second
    assert len({first, second, fuzz("--print", "--seed", 6, "--count", 1).stdout}) == 3


def test_it_stops_by_time(fuzz):
    run = fuzz("--seed", 1, "--time", 0.01, "--jobs", 1)
    assert run.returncode == 0
    assert total(run.stdout, "programs") < 1000


def test_ctrl_c_prints_the_totals_and_leaves_no_child(tmp_path):
    with subprocess.Popen(
        command(["--seed", 1, "--time", 600], "import signal; signal.signal(2, signal.default_int_handler)"),
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        assert process.stdout.readline() == "seed 1, numpy\n"
        os.killpg(process.pid, signal.SIGINT)
        assert "0 findings" in process.stdout.read()
    assert process.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--count", "-1"], "--count must be .* not '-1'"),
        (["--time", "soon"], "--time must be a number of seconds .* not 'soon'"),
        (["--seed"], "--seed needs its N"),
        (["--jobs", "999"], "--jobs must be at most 256"),
        (["--library", "jax"], "--library must be numpy or torch, not 'jax'"),
        (["--loud"], "unknown option '--loud'.*"),
    ],
)
def test_wrong_usage(fuzz, arguments, message):
    run = fuzz(*arguments)
    assert run.returncode == 2
    assert re.fullmatch(f"sotdb: {message}\n", run.stderr)


def test_bad_files_are_reported_and_the_rest_checked(fuzz, tmp_path):
    (tmp_path / "syntax.py").write_text("def (")
    (tmp_path / "windows.py").write_bytes(
        b"\xef\xbb\xbf" + (SAVED / "format_1.py").read_bytes().replace(b"\n", b"\r\n")
    )
    run = fuzz("absent.py", "syntax.py", "windows.py")
    assert run.returncode == 1
    assert re.fullmatch(r"sotdb: absent.py: .*No such file.*\n", run.stderr)
    assert re.fullmatch(r"syntax.py: unusable\n    SyntaxError: .*line 1\)\nwindows.py: same\n", run.stdout)
