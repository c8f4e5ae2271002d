"""Triage and collect with many causes, and with causes that are met many times. tests/bench has the costs."""

import json
import sqlite3
import tarfile

import pytest

from support.debugging import sotdb

REPEATS = """\
import threading
import numpy as np, sotdb

@sotdb.capture
def often(x):
    for _ in range(2):
        x = x + 1 if x.sum() > 0 else x
    return x

@sotdb.capture
def late(x):
    y = x * 3
    return y - 1 if y.max() > 0 else y

x = np.ones(3)
for _ in range(250):
    often(x)
workers = [threading.Thread(target=lambda: [often(x) for _ in range(100)]) for _ in range(3)]
[worker.start() for worker in workers], [worker.join() for worker in workers]
often(np.ones(5, dtype=np.float32))
late(x), late(x)
"""


def record(folder, source, *options, **variables):
    (folder / "model.py").write_text(source)
    run = sotdb("run", "--batch", "--record", "recording", *options, "model.py", cwd=folder, **variables)
    assert run.returncode == 0, run.stderr


def replay(folder, *commands):
    words = [word for command in commands for word in ("-ex", command)]
    run = sotdb("replay", "--batch", *words, "-ex", "quit", "recording", cwd=folder)
    assert run.returncode == 0, run.stderr
    return run.stdout


def collect(folder, *options):
    run = sotdb("collect", "recording", "-o", "bundle.tar.gz", *options, cwd=folder)
    assert run.returncode == 0, run.stderr
    with tarfile.open(folder / "bundle.tar.gz") as archive:
        return {member.name: archive.extractfile(member).read().decode(errors="replace") for member in archive}


@pytest.mark.parametrize("calls", [1, 2])
def test_collect_names_the_right_one_of_hundreds_of_causes(store, calls):
    source = "import numpy as np, sotdb\nx = np.ones(2)\n"
    for number in range(300):
        source += f"@sotdb.capture\ndef f{number}(x):\n    return x + {number} if x.sum() > 0 else x\n"
        source += f"f{number}(x)\n" * (calls if number else 1)
    record(store.folder, source)
    store.run("import", "recording")
    signatures = {row["function"]: row["signature"] for row in store.causes()}
    assert len(set(signatures.values())) == 300
    for function, options in (
        ("f0", []),
        ("f0", ["--cause", signatures["f0"]]),
        ("f299", ["--cause", signatures["f299"]]),
    ):
        cause = json.loads(collect(store.folder, *options)["manifest.json"])["cause"]
        assert (cause["function"], cause["signature"]) == (function, signatures[function])


@pytest.mark.sanitized
@pytest.mark.parametrize("variables", [{}, {"SOTDB_RECORD_NAN": "1"}], ids=["cache hits", "paths run again"])
def test_import_and_collect_agree_with_a_replay_of_every_event(store, variables):
    record(store.folder, REPEATS, **variables)
    store.run("import", "recording")
    replay(store.folder, "explain json -o whole.json")
    whole = json.loads((store.folder / "whole.json").read_text())["causes"]
    keys = ("signature", "count", "line", "message", "statement", "stack")
    assert [[row[key] for key in keys] for row in store.causes()] == [[row[key] for key in keys] for row in whole]
    assert whole[0]["count"] == 2 * 551
    with sqlite3.connect(store.path) as database:
        steps = [row[0] for row in database.execute("SELECT steps FROM sightings ORDER BY count DESC")]
    database.close()
    assert steps[0] == " ".join(f"{step}:2" for step in range(1, 201)) and "552:1 553:1" in steps

    for row in whole:
        files = collect(store.folder, "--cause", row["signature"])
        position = json.loads(files["manifest.json"])["position"]
        shown = replay(store.folder, f"goto event {position['event']}", "info recording", "sir")
        assert f"At instruction {position['instruction']}, event {position['event']} " in shown
        assert f"model.py:{row['line']}" in shown
        if row["event"] == "BreakGraphError":
            assert files["sir.txt"].strip() in shown and "=>" in files["disassembly.txt"]
