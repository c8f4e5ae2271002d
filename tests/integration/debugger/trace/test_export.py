"""`sotdb export`"""

import contextlib
import json
import sqlite3
import subprocess
import sys
import time

import pytest

from support.debugging import environment, python, sotdb, write
from support.recordings import PROGRAMS, instructions_in, record

pytestmark = pytest.mark.sanitized


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    for rank in (0, 1):
        assert python("steps.py", cwd=PROGRAMS, SOTDB_RECORD=folder, RANK=rank, WORLD_SIZE=2).returncode == 0
    return folder


def ask(path, query):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute(query).fetchall()


def counts(path):
    return {
        name: ask(path, f"SELECT count(*) FROM {name}")[0][0] for (name,) in ask(path, "SELECT name FROM sqlite_master")
    }


def export(recording, *arguments):
    run = sotdb("export", recording, *arguments)
    assert (run.returncode, run.stdout) == (0, ""), run.stderr


def test_which_step_recompiled_is_one_query_and_exporting_again_adds_nothing(ranks, tmp_path):
    path = tmp_path / "export.db"
    export(ranks, "--sqlite", path)
    assert ask(path, "SELECT rank, step FROM steps WHERE misses > 0") == [(0, 4), (1, 4)]
    rows = ask(path, "SELECT graphs, hits, breaks, duration > 0 FROM steps WHERE rank = 0")
    assert rows == [(4, 1, 2, 1), (0, 5, 2, 1), (0, 5, 2, 1), (4, 1, 2, 1)]
    assert ask(path, "SELECT sum(instructions) FROM steps WHERE rank = 0") == [(instructions_in(ranks),)]
    assert ask(path, "SELECT text FROM statements WHERE graph = 1 AND stream = 1 LIMIT 2") == [
        ("k.T",),
        ("matmul(q, v0)",),
    ]
    assert ask(path, "SELECT value FROM changes WHERE local = 'scores' LIMIT 1") == [("v1: f64[8,8]",)]
    assert len({count for _, count in ask(path, "SELECT kind, count(*) FROM frames GROUP BY kind")}) == 1
    before = counts(path)
    assert [name for name, count in before.items() if count == 0] == ["problems", "exceptions", "effects", "kernels"]
    export(ranks, "--sqlite", path)
    assert counts(path) == before


def test_an_interrupted_export_can_be_run_again(tmp_path):
    source = "import numpy, sotdb\nsotdb.capture(lambda x: x + sum([n for n in range(20000)]))(numpy.ones(1))"
    recording, path = record(write(tmp_path, "long.py", source), tmp_path / "recording"), tmp_path / "export.db"
    export(recording, "--sqlite", tmp_path / "whole.db")
    with subprocess.Popen(
        [sys.executable, "-m", "sotdb", "export", recording, "--sqlite", path], env=environment()
    ) as child:
        while child.poll() is None and not (path.exists() and path.stat().st_size > 500_000):
            time.sleep(0.005)
        child.kill()
    export(recording, "--sqlite", path)
    assert counts(path) == counts(tmp_path / "whole.db")


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ("PRAGMA user_version = 2", "format 2, and this sotdb writes format 1"),
        ("PRAGMA application_id = 1", "did not make"),
    ],
)
def test_another_database_is_left_alone(ranks, tmp_path, change, error):
    path = tmp_path / "export.db"
    export(ranks, "--sqlite", path)
    ask(path, change)
    before = path.read_bytes()
    run = sotdb("export", ranks, "--sqlite", path)
    assert run.returncode == 1 and error in run.stderr and path.read_bytes() == before


def test_the_trace_has_a_track_for_each_rank_and_its_slices_nest(ranks, tmp_path):
    export(ranks, "--perfetto", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = [event["args"]["name"].partition(",")[0] for event in events if event["ph"] == "M"]
    assert names == ["rank 0", "MainThread", "rank 1", "MainThread"]
    slices = [(each["ts"], each["ts"] + each["dur"]) for each in events if each["ph"] == "X" and each["pid"] == 1]
    assert len(slices) == 4 + 8 and min(slices)[0] >= 0
    assert not any(a[0] < b[0] < a[1] - 0.002 and a[1] < b[1] - 0.002 for a in slices for b in slices)
    assert sum(event["name"].startswith("GuardMiss") for event in events) >= 2


def test_wrong_usage_and_places_that_cannot_be_written(ranks, tmp_path):
    assert sotdb("export", ranks).returncode == sotdb("export", tmp_path, "--sqlite", tmp_path / "x").returncode == 2
    for option, path in [("--sqlite", tmp_path / "absent" / "x"), ("--perfetto", "/dev/full")]:
        run = sotdb("export", ranks, option, path)
        assert run.returncode == 1 and str(path) in run.stderr
