"""Signatures, the store, and the commands that read it."""

import gzip
import json
import os
import re
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys

import pytest

from support.debugging import sotdb
from support.triage import FIXTURES, LOGS, break_record, log, traceback

IMPORT = [sys.executable, "-m", "sotdb", "triage", "import"]


def contents(store):
    return list(sqlite3.connect(store.path).iterdump())


def groups(store):
    return sorted(row["runs"] for row in store.causes())


def test_one_cause_is_one_row_on_any_machine_and_release(store):
    elsewhere = log("dynamo/breaks_2.13").replace(b"srv/train", b"home/ci/work space").replace(b"/opt/venv", b"/usr")
    store.add({"old": log("dynamo/breaks_2.10"), "new": log("dynamo/breaks_2.13"), "elsewhere": elsewhere})
    assert groups(store) == [["elsewhere", "new", "old"]] * 5


def test_signatures_do_not_change_between_releases_of_sotdb(store):
    store.run("import", *(LOGS / "dynamo" / name for name in ("fullgraph.log", "c_assert.log", "torch_trace.log")))
    assert sorted(row["signature"][:6] for row in store.causes()) == ["19613a", "34b1fb", "538cbb", "bf5290"]


def size_record(function="f", dimension=0, actual=3):
    prefix = "V0301 10:00:00.000000 7 t.py:1] [0/1] [__recompiles]"
    return (
        f"{prefix} Recompiling function {function} in /m.py:1\n"
        f"{prefix}     - 0/0: tensor 'x' size mismatch at index {dimension}. expected 2, actual {actual}\n"
    )


SAME = {
    "sizes": (size_record(), size_record(actual=4)),
    "lines inserted": (break_record(line=6), break_record(line=60)),
    "comment": (break_record(statement="print('#')"), break_record(statement="print('#')  # why")),
    "library release": (
        break_record("/a/python3.11/site-packages/lib/layers.py", 10),
        break_record("/b/python3.13/dist-packages/lib/layers.py", 25),
    ),
    "resume function": (break_record(), break_record(function="torch_dynamo_resume_in_forward_at_5")),
    "statement not logged": (break_record(), break_record(statement=None)),
    "address": (traceback("TypeError: <Foo at 0x7f00aa> is odd"), traceback("TypeError: <Foo at 0x55bb10> is odd")),
    "time and size": (
        traceback("MemoryError: 2.50 GiB at 10:01:02, pid 12"),
        traceback("MemoryError: 12 GiB at 23:59:00, pid 99999"),
    ),
    "folders": (traceback("OSError: '/home/a/x.bin' is gone"), traceback("OSError: '/mnt/b/c/x.bin' is gone")),
    "generated names": (
        traceback("KeyError: buf3 of add_12 in tmpa1b2c3d4 for 123e4567-e89b-12d3-a456-426614174000"),
        traceback("KeyError: buf41 of add_7 in tmpzzkq_x0y for aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"),
    ),
}
DIFFERENT = {
    "reason": (break_record(), break_record(kind="Other call")),
    "statement": (break_record(), break_record(statement="print(y)")),
    "function": (break_record(), break_record(function="backward")),
    "file": (break_record(), break_record(file="/srv/other.py")),
    "package": (break_record("/x/site-packages/a/util.py"), break_record("/x/site-packages/b/util.py")),
    "line, with no statement": (break_record(line=6, statement=None), break_record(line=7, statement=None)),
    "exception": (traceback("KeyError: 'a'"), traceback("IndexError: 'a'")),
    "message": (traceback("KeyError: 'a'"), traceback("KeyError: 'b'")),
    "dtype": (traceback("TypeError: got float16"), traceback("TypeError: got float64")),
    "dimension": (size_record(), size_record(dimension=1)),
    "recompiled function": (size_record(), size_record(function="g")),
}


@pytest.mark.parametrize("name", [*SAME, *DIFFERENT])
def test_what_a_signature_tells_apart(store, name):
    store.add(dict(zip("ab", (SAME | DIFFERENT)[name])))
    assert groups(store) == ([["a", "b"]] if name in SAME else [["a"], ["b"]])


@pytest.mark.sanitized
def test_equal_statements_in_one_run_stay_apart_and_keep_their_order_when_they_move(store):
    store.add(
        {
            "job/rank0.log": break_record(line=10),
            "job/rank1.log": break_record(line=20),
            "moved": break_record(line=30) + break_record(line=20),
            "second only": break_record(line=30),
        }
    )
    assert {tuple(row["runs"]): [each["line"] for each in row["places"]] for row in store.causes()} == {
        ("job", "moved"): [10, 20],
        ("job", "moved", "second only"): [20, 30],
    }


def test_files_of_one_name_in_one_process_stay_apart_on_every_machine(store):
    both = break_record("ROOT/a/model.py") + break_record("ROOT/b/model.py")
    store.add({"here": both.replace("ROOT", "/srv"), "there": both.replace("ROOT", "/home/ci/src")})
    assert groups(store) == [["here", "there"]] * 2


def test_a_vague_cause_joins_the_one_that_another_log_knows_better(store):
    store.add({"two": log("paddle/level2"), "three": log("paddle/level3")})
    assert groups(store) == [["three"]] * 2 + [["three", "two"]] * 5


# ---- The store ----


def test_importing_again_changes_nothing(store):
    files = {"job.log": log("dynamo/two_ranks"), "clean.log": "all is well\n"}
    store.add(files)
    before = contents(store)
    again = store.add(files | {"copy.log.gz": gzip.compress(files["job.log"])})
    assert again.stdout.count("already imported, in run job.log") == 2
    assert contents(store) == before


def test_equal_bytes_count_again_for_another_rank_or_a_named_run(store):
    store.add({"job/rank0.log": log("dynamo/c_assert"), "job/rank1.log": log("dynamo/c_assert")})
    for _ in range(2):
        store.run("import", "--run", "again", "job")
    [row] = store.causes()
    assert (row["count"], row["runs"], row["ranks"]) == (4, ["again", "job"], [0, 1])
    assert sqlite3.connect(store.path).execute("SELECT count(*) FROM texts").fetchone() == (2,)


@pytest.mark.sanitized
def test_a_log_that_has_grown_replaces_itself_and_one_written_over_is_a_new_run(store):
    store.add({"job.log": break_record()})
    assert "it has grown" in store.add({"job.log": break_record() * 3}).stdout
    assert [(row["count"], row["runs"]) for row in store.causes()] == [(3, ["job.log"])]
    store.add({"job.log": "restarted\n" + break_record() * 4})
    assert [(row["count"], row["runs"]) for row in store.causes()] == [(7, ["job.log", "job.log#2"])]


@pytest.mark.parametrize(
    "path, run, rank",
    [
        ("logs/job7/rank_3.log", "logs/job7", 3),
        ("logs/job7.rank3.log.gz", "logs/job7", 3),
        ("logs/job7/rank3/stderr.txt", "logs/job7", 3),
        ("log/workerlog.2", "log", 2),
        ("out/attempt_0/5/stderr.log", "out/attempt_0", 5),
        ("trace/dedicated_log_torch_trace_rank_1_ab12.log", "trace", 1),
        ("logs/crank3.log", "logs/crank3.log", None),
    ],
)
def test_a_path_suggests_a_run_and_a_rank(store, path, run, rank):
    store.add({path: break_record()})
    assert [(row["runs"], row["ranks"]) for row in store.causes()] == [([run], [] if rank is None else [rank])]


def test_a_long_record_is_stored_cut_with_its_size(store):
    record = traceback("ValueError: " + "long " * 10000)
    store.add({"job.log": record})
    [row] = store.report("show", store.causes()[0]["signature"])["causes"]
    assert (row["excerpt"]["is_cut"], row["excerpt"]["size"], len(row["excerpt"]["text"])) == (
        True,
        len(record) - 2,
        16384,
    )


def test_several_importers_at_once(store):
    for job in range(6):
        (store.folder / f"job{job}.log").write_bytes(b"job %d\n" % job + log("dynamo/two_ranks"))
    names = [f"job{job}.log" for job in range(6)]
    children = [subprocess.Popen(IMPORT + names[start:] + names[:start], cwd=store.folder) for start in range(4)]
    assert [child.wait() for child in children] == [0] * 4
    assert [(row["count"], row["runs"]) for row in store.causes()] == [(6 * count, names) for count in (5, 4, 3, 2)]


def write_large(store):
    text = "".join(break_record(line=line, statement=f"call({line}, '{'x' * 400}')") for line in range(1, 2500))
    (store.folder / "large.log").write_text(text)


def test_an_import_that_is_killed_while_it_writes_leaves_the_store_whole(store):
    store.add({"first.log": log("dynamo/two_ranks")})
    before, size = store.report(), store.path.stat().st_size
    write_large(store)
    with subprocess.Popen([*IMPORT, "large.log"], cwd=store.folder) as child:
        while store.path.stat().st_size == size:  # Its transaction outgrows SQLite's cache well before it ends.
            os.sched_yield()
        child.send_signal(signal.SIGKILL)
    if (store.folder / "sotdb.db-journal").exists():
        assert store.report() == before
    store.run("import", "large.log")
    assert sqlite3.connect(store.path).execute("SELECT sum(count) FROM sightings").fetchone() == (14 + 2499,)


def test_a_full_disk_is_an_error_and_leaves_the_store_whole(store):
    store.add({"first.log": log("dynamo/two_ranks")})
    before = contents(store)
    write_large(store)

    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000,) * 2)

    run = subprocess.run([*IMPORT, "large.log"], cwd=store.folder, preexec_fn=cap, capture_output=True, text=True)
    assert (run.returncode, "cannot use the store sotdb.db" in run.stderr) == (1, True), run.stderr
    assert contents(store) == before


def test_a_report_that_cannot_be_written_is_an_error(store):
    store.add({"job.log": break_record()})
    with open("/dev/full", "w") as full:
        run = subprocess.run([*IMPORT[:-1], "list"], cwd=store.folder, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (run.returncode, run.stderr) == (1, "sotdb: cannot write the report: No space left on device\n")
    assert "would write over the store" in store.run("list", "-o", "sotdb.db", status=2).stderr


def test_a_store_of_version_1_opens_and_a_newer_one_is_refused(store):
    with sqlite3.connect(store.path) as database:
        database.executescript((FIXTURES / "store-1.sql").read_text())
    assert [(row["signature"], row["count"]) for row in store.causes()] == [("34b1fb4c29c6e65e", 1)]
    store.add({"job.log": log("dynamo/faulthandler")})
    assert [row["count"] for row in store.causes()] == [2]
    sqlite3.connect(store.path).execute("PRAGMA user_version = 2")
    assert "a store of version 2, and this sotdb reads up to version 1" in store.run("list", status=1).stderr


def test_other_files_are_not_taken_for_a_store(store):
    shutil.copy(LOGS / "dynamo" / "fullgraph.log", store.folder / "job.log")
    sqlite3.connect(store.folder / "other.db").execute("CREATE TABLE mine (x)")
    assert "job.log is not a store" in store.run("--db", "job.log", "import", "job.log", status=1).stderr
    assert "not a store of sotdb's" in store.run("--db", "other.db", "import", "job.log", status=1).stderr
    assert "there is no store at sotdb.db" in store.run("list", status=1).stderr
    assert (store.folder / "job.log").read_bytes() == log("dynamo/fullgraph") and not store.path.exists()


# ---- Reading ----


def test_filters(store):
    store.add({"a": log("dynamo/two_ranks"), "b": log("paddle/level2"), "c": "2020-01-02 03:04:05 " + break_record()})

    def counts(*filters):
        return [row["count"] for row in store.causes(*filters)]

    assert counts("--run", "a", "--rank", "0") == [2, 1]
    assert counts("--run", "a", "--rank", "1") == [5, 4, 2]
    assert counts("--event", "guard", "--translator", "dynamo") == [5]
    assert counts("--reason", "branch", "--file", "two_ranks") == [4]
    assert (counts("--run", "c", "--since", "2020-01-02"), counts("--run", "c", "--since", "2020-01-02 04:00")) == (
        [1],
        [],
    )


def test_first_and_last_seen_take_their_year_from_the_file(store):
    (store.folder / "job.log").write_bytes(log("dynamo/breaks_2.13"))
    os.utime(store.folder / "job.log", (1_705_000_000,) * 2)  # January 2024.
    store.run("import", "job.log")
    [row] = store.causes("--reason", "branch")
    assert row["first_seen"] == "2023-12-25T04:07:59" < row["last_seen"] < "2023-12-25T04:09"


@pytest.mark.sanitized
def test_ranks_that_differ_from_most_are_pointed_out(store):
    usual = {f"job/rank{rank}.log": break_record() for rank in (0, 2, 3, 5)}
    store.add(usual | {"job/rank1.log": break_record() * 2, "job/rank4.log": "quiet\n"})
    store.add({"even.log": break_record(rank=0) + break_record(rank=1)})
    report = store.report()
    signature = report["causes"][0]["signature"]
    assert report["outliers"] == [
        {
            "run": "job",
            "ranks": [rank],
            "others": [0, 2, 3, 5],
            "differences": [{"signature": signature, "count": count, "usual": 1}],
        }
        for rank, count in [(1, 2), (4, 0)]
    ]
    assert "In job, rank 4 differs from ranks 0, 2-3, 5:\n  0 times, against 1: " in store.run("list").stdout


@pytest.mark.sanitized
def test_diff(store):
    kept, more = break_record(statement="kept()"), break_record(line=7, statement="more()")
    gone, fresh = break_record(line=8, statement="gone()"), break_record(line=9, statement="fresh()")
    store.add({"logs/monday.log": kept + more + gone, "logs/tuesday.log": kept + more * 3 + fresh, "clean.log": "ok\n"})
    rows = store.report("diff", "monday", "logs/tuesday.log")["causes"]
    assert [(row["baseline"], row["statement"], row["count_before"], row["count"]) for row in rows] == [
        ("new", "fresh()", 0, 1),
        ("absent", "gone()", 1, 0),
        ("updated", "more()", 1, 3),
        ("unchanged", "kept()", 1, 1),
    ]
    assert store.run("diff", "monday", "clean").stdout.count(" -> 0 ") == 3
    assert (
        "there is no run 'friday'; the runs are: logs/monday.log"
        in store.run("diff", "monday", "friday", status=1).stderr
    )


@pytest.mark.sanitized
def test_a_report_is_imported_with_its_signatures_and_its_bad_rows_are_counted(store):
    rows = json.loads(sotdb("explain", "--format", "json", "events.py").stdout)["causes"]
    odd = [
        5,
        {"event": "Party", "reason": "x"},
        {"event": "Crash", "reason": "odd", "line": "6", "stack": [7], "file": []},
    ]
    run = store.add({"report.json": json.dumps({"format": 1, "causes": rows + odd})})
    assert "passed over 2 rows" in run.stderr
    imported = {row["signature"]: row["count"] for row in store.causes() if row["reason"] != "odd"}
    assert imported == {row["signature"]: row["count"] for row in rows}


def test_the_page_has_a_timeline_by_compilation_and_rank(store):
    store.add({"job.log": log("dynamo/two_ranks")})
    steps = sqlite3.connect(store.path).execute("SELECT steps FROM sightings WHERE rank = 1 AND count > 1").fetchall()
    compiles = re.findall(
        rb"rank1.*\[(\d+/\d+)\] .*(?:Recompiling|Graph break.*user code at (\S+))", log("dynamo/two_ranks")
    )
    order = list(dict.fromkeys(each for each, _ in compiles))
    assert steps == [
        (" ".join(f"{order.index(each) + 1}:1" for each, where in compiles if where.endswith(line)),)
        for line in (b":20", b":13")
    ]
    page = store.run("list", "--format", "html").stdout
    assert all(row["signature"] in page for row in store.causes()) and '"step"' in page


@pytest.mark.sanitized
def test_text_from_a_log_stays_text(store):
    store.add({"it's; DROP TABLE runs": traceback("ValueError: \x07\x9b31m \u202e'); --", statement="\x08x")})
    shown = store.run("show", store.causes()[0]["signature"][:5].upper()).stdout
    assert "ValueError: \\x07\\x9b31m \\u202e'); --" in shown and "1 time in it's; DROP TABLE runs" in shown


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "name a file or an action (the actions are import, list, show, diff)"),
        (["lst"], "did you mean 'list'?"),
        (["show"], "show takes one SIGNATURE"),
        (["import", "--rank", "1", "x"], "import takes no --rank"),
        (["list", "--event", "party"], "--event must be"),
        (["list", "--since", "soon"], "--since must be a date"),
        (["list", "--format", "xml"], "the formats are text, json, sarif, html"),
    ],
)
def test_wrong_usage(store, arguments, message):
    assert message in store.run(*arguments, status=2).stderr


# ---- The fuzzer's campaigns ----


def fuzz(store, *arguments, status=0):
    run = sotdb("fuzz", "--db", "sotdb.db", "--jobs", 1, *arguments, cwd=store.folder)
    assert run.returncode == status, run.stdout + run.stderr
    return run


@pytest.mark.sanitized
def test_a_campaign_resumes_where_it_stopped(store):
    fuzz(store, "--seed", 5, "--count", 3)
    resumed = fuzz(store, "--count", 7).stdout.splitlines()
    whole = sotdb("fuzz", "--seed", 5, "--count", 7, cwd=store.folder).stdout.splitlines()
    assert resumed[0] == "seed 5, numpy; resumed after 3 programs"
    assert resumed[-1].rpartition(";")[0] == whole[-1].rpartition(";")[0]
    query = "SELECT number, verdict, content FROM trials JOIN texts ON id = program"
    trials = sqlite3.connect(store.path).execute(query).fetchall()
    assert [trial[:2] for trial in trials] == [(number, "same") for number in range(7)]
    assert trials[4][2] in sotdb("fuzz", "--seed", 5, "--first", 4, "--count", 1, "--print").stdout


def test_a_campaign_with_other_options_or_another_generator_is_refused(store):
    fuzz(store, "--seed", 5, "--count", 1)
    before = contents(store)
    for options in (["--library", "torch"], ["--seed", 5, "--first", 9]):
        assert "has --library numpy --first 0" in fuzz(store, *options, status=1).stderr
    assert contents(store) == before
    with sqlite3.connect(store.path) as database:
        database.execute("UPDATE campaigns SET generator = 'older'")
    assert "generates other programs" in fuzz(store, status=1).stderr


def test_a_finding_is_kept_with_its_reduced_program(store):
    start = "import sys, sotdb; sotdb._core._testing(drop_guard='value'); sys.exit(sotdb._core.main())"
    options = "fuzz --db sotdb.db --seed 1 --jobs 1 --max-findings 1 --reduce-time 0.3".split()
    assert subprocess.run([sys.executable, "-c", start, *options], cwd=store.folder).returncode == 1
    query = "SELECT verdict, content FROM trials JOIN texts ON id = reduced"
    [(verdict, reduced)] = sqlite3.connect(store.path).execute(query)
    [saved] = (store.folder / "sotdb-findings").iterdir()
    assert verdict == "mismatch" and saved.read_text().endswith(reduced)
