"""`sotdb triage import`: real logs give the right causes, places and counts, in whatever form people have them."""

import bz2
import gzip
import json
import lzma
import random
import re
import resource
import shutil
import sqlite3
import subprocess
import sys

import pytest

from support.debugging import environment, python, sotdb
from support.triage import LOGS, PROGRAMS, break_record, brief, log, place, traceback

BREAK, MISS, FALLBACK, INNER = "BreakGraphError", "GuardMiss", "FallbackError", "InnerError"
BRANCH, PRINT, ASKED = "data_dependent_branch", "failed_to_trace_builtin_operator", "call_to_torch_dynamo_graph_break"


def once(file, *places):
    return {f"{file}:{each}": 1 for each in places}


def ranker(after_loop):
    resumed = once("ranker.py", "16 forward", "5 clamp_scores", "6 clamp_scores", "17 forward", "18 forward")
    return [
        (BREAK, BRANCH, {"ranker.py:6 clamp_scores": 4}, []),
        (BREAK, PRINT, {"ranker.py:18 forward": 2}, []),
        (BREAK, ASKED, {"ranker.py:25 smooth": 1}, after_loop),
        (MISS, "shape_changed", resumed, []),
        (MISS, "value_changed", {"ranker.py:30 scale": 8}, ["recompile_limit"]),
    ]


RING = [("Crash", "assertion_failed", {"ring.c:7 ring_put": 1}, [])]
PADDLE_MISSES = [
    (MISS, "shape_changed", {"paddle_ranker.py:16 forward": 3, "paddle_ranker.py:5 clamp_scores": 2}, []),
    (MISS, "dtype_changed", {"paddle_ranker.py:5 clamp_scores": 2}, []),
]
PADDLE_REPORTED = [
    (BREAK, BRANCH, {"paddle_ranker.py:5 clamp_scores": 2}, []),
    (BREAK, "array_data_read", {None: 2}, []),
    (BREAK, "psdb", {"paddle_ranker.py:22 smooth": 1}, []),
]
TWO_RANKS_RESUMED = once("two_ranks.py", "18 step", "12 rescale", "20 step", "13 rescale", "22 step")
ANSWERS = {
    "dynamo/breaks_2.10": ranker([]),
    "dynamo/breaks_2.13": ranker(["frame_skipped"]),
    "dynamo/torch_trace": [
        (BREAK, BRANCH, {"gate.py:6 pick": 4}, []),
        (MISS, "dtype_changed", once("gate.py", "11 step", "4 pick", "6 pick", "12 step"), []),
    ],
    "dynamo/two_ranks": [
        (BREAK, ASKED, {"two_ranks.py:20 step": 3}, []),
        (BREAK, PRINT, {"two_ranks.py:8 report": 2}, []),
        (BREAK, BRANCH, {"two_ranks.py:13 rescale": 4}, []),
        (MISS, "shape_changed", TWO_RANKS_RESUMED, []),
    ],
    "dynamo/fullgraph": [(BREAK, BRANCH, {"strict.py:5 keep_positive": 1}, [])],
    "dynamo/backend_failure": [(INNER, "backend_compiler_failed", {"lower.py:7 toy_backend": 1}, [])],
    "dynamo/c_assert": RING,
    "dynamo/faulthandler": RING,
    "dynamo/varied": [
        (BREAK, "array_data_read", {"varied.py:5 read": 1}, []),
        (BREAK, PRINT, {"varied.py:10 guarded": 1}, ["frame_skipped"]),
        (MISS, "state_changed", {"varied.py:16 double": 2}, []),
        (MISS, "type_changed", {"varied.py:21 choose": 1}, []),
        (INNER, "torch_runtime_error", {"varied.py:36 <lambda>": 1}, []),
    ],
    "paddle/level2": [
        *PADDLE_MISSES,
        (MISS, "value_changed", {"paddle_ranker.py:29 scale": 2}, []),
        (BREAK, "psdb", {"paddle_ranker.py:22 smooth": 1}, ["frame_abandoned"]),
        (FALLBACK, "frame_skipped", {"paddle_ranker.py:33 refused": 1}, []),
    ],
    "paddle/level3": [
        *PADDLE_MISSES,
        (MISS, "value_changed", {"paddle_ranker.py:30 scale": 2}, []),
        (BREAK, BRANCH, {"paddle_ranker.py:6 clamp_scores": 5}, []),
        (BREAK, "array_data_read", {"paddle_ranker.py:18 forward": 2}, []),
        (BREAK, "psdb", {"paddle_ranker.py:25 smooth": 1}, ["frame_abandoned"]),
        (FALLBACK, "frame_skipped", {"paddle_ranker.py:34 refused": 1}, []),
    ],
    "paddle/report": [
        *PADDLE_REPORTED,
        (MISS, "recompiled", {"paddle_ranker.py:5 clamp_scores": 2}, []),
        (MISS, "recompiled", {"paddle_ranker.py:29 scale": 2}, []),
        (MISS, "recompiled", {"paddle_ranker.py:16 forward": 1}, []),
    ],
    "paddle/serialized": PADDLE_REPORTED,
    "paddle/inner_error": [(INNER, "inner_error", {"paddle_mismatch.py:5 project": 1}, [])],
}


def each_line(change):
    return lambda text: b"".join(change(line) + b"\n" for line in text.splitlines())


def amid(*others):
    """Another line after every few."""

    def change(text):
        pick = random.Random(1)
        return each_line(lambda line: line + (b"\n" + pick.choice(others) if pick.random() < 0.3 else b""))(text)

    return change


OUTPUT = (b"epoch 3 step 120 loss 0.25", b"Epoch: 3", b"saving [1/2] to /tmp/x.pt", b'{"loss": 0.5}', b"INFO:root:ok")
FORMS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "gzip in parts": lambda text: gzip.compress(text[:50]) + gzip.compress(text[50:]),
    "xz": lambda text: lzma.compress(text, preset=0),
    "bzip2": bz2.compress,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "crlf through a terminal": lambda text: text.replace(b"\n", b"\r\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "colour": each_line(lambda line: b"\x1b[1;31m" + line.replace(b"File", b"\x1b[0mFile\x1b[35m") + b"\x1b[0m\x1b[K"),
    "GitHub": each_line(lambda line: b"2026-03-01T10:00:00.1234567Z " + line),
    "GitLab": each_line(lambda line: b"2026-03-01T10:00:00.123456Z 01O " + line),
    "Jenkins": each_line(lambda line: b"[2026-03-01T10:00:00.123Z] " + line),
    "time of day": each_line(lambda line: b"[10:00:00] " + line),
    "Kubernetes": each_line(lambda line: b"2026-03-01T10:00:00.123456789+01:00 stderr F " + line),
    "ts": each_line(lambda line: b"Mar 01 10:00:00 " + line),
    "Buildkite": each_line(lambda line: b"\x1b_bk;t=1772359200000\x07" + line),
    "Ray": each_line(lambda line: b"\x1b[36m(Worker pid=12, ip=10.0.0.1)\x1b[0m " + line),
    "own output": amid(*OUTPUT),
    "invalid UTF-8": amid(b"caf\xe9 \xff\xfe\xc3", b"\0\0\0\xed\xa0\x80"),
    "progress bar": lambda text: re.sub(
        rb"(?m)^(?=\S*[VW]1225 |Traceback|Fatal)", b"\r 50%|##| 3/6 [00:01<00:01]", text
    ),
    "byte order mark": lambda text: b"\xef\xbb\xbf" + text,
    "UTF-16": lambda text: text.decode().replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.decode().encode("utf-16-be"),
    "emptied while it was written": lambda text: bytes(5002) + text,
    "no last line end": lambda text: text.rstrip(b"\n"),
    "cut-off end": lambda text: text + b"V1225 04:10:00.000000 9 torch/_dynamo/x.py:1] [9/0] [__graph_breaks] Graph br",
}
FORMS["all at once"] = lambda text: gzip.compress(FORMS["crlf"](FORMS["GitHub"](FORMS["colour"](amid(*OUTPUT)(text)))))


def stored(store):
    """Each run's sightings, straight from the store, which saves a command for each."""
    runs = {}
    query = """SELECT name, content, sightings.rank, count FROM runs JOIN inputs ON run = runs.id
               LEFT JOIN sightings ON input = inputs.id LEFT JOIN texts ON texts.id = cause"""
    for name, cause, rank, count in sqlite3.connect(store.path).execute(query):
        runs.setdefault(name, []).extend([(json.loads(cause), rank, count)] if cause else [])
    return runs


def essence(sightings, more=("consequences",)):
    keys = ("event", "reason", "file", "line", "function", "statement", "old", "new", "identity", *more)
    return sorted((str([cause[key] for key in keys]), str(rank), count) for cause, rank, count in sightings)


@pytest.mark.sanitized
@pytest.mark.parametrize("name", ANSWERS)
def test_a_real_log_gives_its_answers_in_every_form(store, name):
    # Equal bytes would be one import, so each form gets a line of its own.
    store.add({form: change(f"in the form {form}\n".encode() + log(name)) for form, change in FORMS.items()})
    assert brief(store.causes("--run", "plain")) == sorted(ANSWERS[name], key=str)
    runs = stored(store)
    assert {form: essence(runs[form]) for form in FORMS} == dict.fromkeys(FORMS, essence(runs["plain"]))
    assert len(store.causes()) == len(ANSWERS[name])


def test_every_log_has_answers():
    paths = [*LOGS.glob("dynamo/*.log"), *LOGS.glob("paddle/*.log")]
    assert {f"{path.parent.name}/{path.stem}" for path in paths} == set(ANSWERS)


@pytest.mark.parametrize("label", [b"[rank%d]: ", b"[default%d]:", b"%2d: ", b"[1,%d]<stderr>:"])
def test_ranks_may_alternate_line_by_line(store, label):
    names = [name for name in ANSWERS if name != "dynamo/two_ranks"]
    queues = [[label % rank + line for line in log(name).splitlines(True)][::-1] for rank, name in enumerate(names)]
    pick, lines = random.Random(2), []
    while queues := [queue for queue in queues if queue]:
        lines.append(pick.choice(queues).pop())
    store.add({"mixed": b"".join(lines)} | {f"alone/rank{rank}.log": log(name) for rank, name in enumerate(names)})
    runs = stored(store)
    assert essence(runs["mixed"], ()) == essence(runs["alone"], ())
    assert {rank for _, rank, _ in runs["mixed"]} == set(range(len(names)))


def test_processes_without_ranks_are_told_apart_by_their_ids(store):
    first, second = log("dynamo/breaks_2.10").splitlines(True), log("dynamo/breaks_2.13").splitlines(True)
    store.add({"both": b"".join(map(bytes.__add__, first, second)) + b"".join(second[len(first) :])})
    assert sorted(row["count"] for row in store.causes()) == [2, 4, 8, 10, 16]


@pytest.mark.sanitized
@pytest.mark.parametrize("name", ["dynamo/breaks_2.10", "dynamo/two_ranks", "dynamo/torch_trace", "paddle/level3"])
def test_a_log_that_is_cut_anywhere_has_no_cause_that_the_whole_lacks(store, name):
    text = log(name)
    telling = [found.end() for found in re.finditer(rb"Reason|actual|ranker.py|== |Graph\]|, line|mismatch", text)]
    pick = random.Random(3)
    cuts = {f"cut{end}": text[:end] for end in (pick.choice(telling) + pick.randrange(12) for _ in range(40))}
    store.add({"whole": text} | cuts)
    runs = store.by_run()
    assert all(runs[cut] <= runs["whole"] for cut in cuts if cut in runs)
    assert len({frozenset(each) for each in runs.values()}) > 1


def test_a_cut_off_archive_gives_what_it_has(store):
    packed = gzip.compress(log("dynamo/breaks_2.13"))
    run = store.add({"job.log.gz": packed[:-20]})
    assert "job.log.gz: it could be read only up to byte" in run.stderr
    assert sum(row["count"] for row in store.causes("--event", "break")) == 7


def test_a_bad_record_is_named_and_the_import_goes_on(store):
    damaged = break_record().splitlines(True)[0]
    run = store.add({"job.log": break_record(line=1) + damaged + break_record(line=2, statement="other()")})
    assert "job.log: passed over 1 record cut off, damaged or of an unknown form, the first at line 7" in run.stderr
    assert [row["line"] for row in store.causes()] == [1, 2]


def test_files_that_give_nothing_are_named_and_the_rest_are_imported(store):
    folder = store.folder / "logs"
    (folder / "deep").mkdir(parents=True)
    (folder / "notes.txt").write_text("nothing here\n")
    (folder / "weights.bin").write_bytes(random.Random(4).randbytes(20000))
    (folder / "newer.json").write_text('{"format": 99, "causes": []}')
    (folder / "loop").symlink_to(folder)
    (folder / "deep" / "job.log").write_bytes(log("dynamo/c_assert"))
    run = store.run("import", "missing.log", "logs", status=1)
    assert run.stderr.splitlines() == [
        "sotdb: cannot read missing.log: No such file or directory",
        "sotdb: logs/newer.json: this is a report of format 99, and this sotdb reads up to format 1; upgrade sotdb",
        "sotdb: logs/notes.txt: nothing was recognised",
        "sotdb: logs/weights.bin: nothing was recognised",
    ]
    assert store.report()["runs"] == ["logs/deep/job.log"]


def test_standard_input_may_be_compressed(store):
    command = [sys.executable, "-m", "sotdb", "triage", "import"]
    subprocess.run(command, input=gzip.compress(log("dynamo/two_ranks")), cwd=store.folder, check=True)
    store.run("import", "-", input=log("dynamo/c_assert").decode())
    assert {run: len(causes) for run, causes in store.by_run().items()} == {"stdin": 4, "stdin#2": 1}


def test_warnings_alone_tell_of_their_causes(store):
    lines = (log("dynamo/varied") + log("dynamo/breaks_2.10")).splitlines(True)
    store.add({"quiet.log": b"".join(line for line in lines if line.startswith(b"W"))})
    assert brief(store.causes()) == [
        (BREAK, "array_data_read", {"varied.py:5 read": 1}, []),
        (MISS, "value_changed", {"ranker.py:30 scale": 1}, ["recompile_limit"]),
    ]


def test_a_trace_tells_of_the_recompile_limit_in_its_metrics(store):
    before, _, last = log("dynamo/torch_trace").rpartition(b'"fail_type": null, "fail_reason": null')
    store.add(
        {"job.log": before + b'"fail_type": "Unsupported", "fail_reason": "Dynamo recompile limit exceeded"' + last}
    )
    [row] = store.causes("--event", "guard")
    assert [(each["reason"], each["function"]) for each in row["consequences"]] == [("recompile_limit", "step")]


def test_paddle_reports_add_nothing_to_a_log_that_has_told_of_the_same(store):
    store.add({"job.log": log("paddle/level3") + log("paddle/report")})
    assert brief(store.causes()) == sorted(ANSWERS["paddle/level3"], key=str)


def test_a_full_cache_in_paddle_is_a_consequence_of_the_misses(store):
    call = re.search(rb".*start to translate: <code object scale.*\n", log("paddle/level2"))[0]
    store.add({"job.log": log("paddle/level2") + (call + b"[Cache] Exceed max cache size, skip it\n") * 3})
    assert brief(store.causes("--reason", "value")) == [
        (MISS, "value_changed", {"paddle_ranker.py:29 scale": 2}, ["recompile_limit"])
    ]


# ---- Tracebacks and crashes, from real processes ----

FAILING = """
def load(table):
    return table["rate"]

def wrapped():
    try:
        load({})
    except KeyError as error:
        raise RuntimeError("no settings") from error

def handled():
    try:
        load({})
    except KeyError:
        return 1 / 0

def library():
    import json
    json.loads("{")

def grouped():
    errors = []
    for function in (handled, library):
        try:
            function()
        except Exception as error:
            errors.append(error)
    raise ExceptionGroup("two", errors[1:])

class Odd(Exception):
    pass

def custom():
    raise Odd("first line\\nSecond: line")

def segfault():
    import ctypes
    ctypes.string_at(0)

import sys
globals()[sys.argv[1]]()
"""


@pytest.mark.parametrize(
    "function, reason, where, consequences",
    [
        ("wrapped", "key_error", "3 load", ["runtime_error"]),
        ("handled", "zero_division_error", "15 handled", []),
        ("library", "json_decode_error", "19 library", []),
        ("grouped", "json_decode_error", "19 library", []),
        ("custom", "odd", "34 custom", []),
        ("segfault", "segmentation_fault", "38 segfault", []),
    ],
)
def test_a_failing_program(store, function, reason, where, consequences):
    (store.folder / "failing.py").write_text(FAILING)
    run = python("-X", "faulthandler", "failing.py", function, cwd=store.folder, ASAN_OPTIONS="handle_segv=0")
    store.add({"job.log": run.stderr + "Finished: 1\n"})
    assert brief(store.causes()) == [("Crash", reason, {f"failing.py:{where}": 1}, consequences)]


def test_a_real_assertion_is_the_cause_that_the_saved_logs_have(store):
    subprocess.run(["cc", "-DRING_MAIN", PROGRAMS / "ring.c", "-o", store.folder / "other"], check=True)
    run = subprocess.run([store.folder / "other"], capture_output=True, cwd=store.folder)
    store.add(
        {"a": run.stderr + b"Aborted (core dumped)\n", "b": log("dynamo/c_assert"), "c": log("dynamo/faulthandler")}
    )
    [row] = store.causes()
    assert (row["count"], row["message"]) == (3, 'Assertion `at < 4 && "ring is full"\' failed')
    assert [place(frame) for frame in row["stack"]] == ["feed.py:13 fill", "feed.py:20 main", "feed.py:23 <module>"]


def dump(*functions, base=0x55):
    frames = ["llvm::sys::PrintStackTrace(llvm::raw_ostream&)", "SignalHandler(int)", "abort", *functions]
    lines = [
        f" #{level} 0x{base + level:016x} {name} (/opt/{base}/bin/opt+0x{level})" for level, name in enumerate(frames)
    ]
    return "Stack dump:\n0.\tProgram arguments: opt\n" + "\n".join(lines) + "\n"


ASSERTION = "opt: /build/lib/Fold.cpp:40: int ns::fold(int): Assertion `n > 0' failed.\n"
UNREACHABLE = "unknown opcode 17\nUNREACHABLE executed at /build/lib/Fold.cpp:90!\n"
PADDLE_DUMP = """--------------------------------------
C++ Traceback (most recent call last):
--------------------------------------
0   paddle::pybind::eager_api_add(_object*)
1   phi::AddKernel(phi::CPUContext const&)

----------------------
Error Message Summary:
----------------------
FatalError: `Segmentation fault` is detected by the operating system.
"""


@pytest.mark.sanitized
def test_a_crash_is_classed_by_its_assertion_else_its_unreachable_message_else_its_stack(store):
    store.add(
        {
            "asserted": ASSERTION + dump("ns::fold(int)", "main"),
            "asserted elsewhere": ASSERTION.replace("/build", "/src").replace(":40", ":44") + dump("other()"),
            "another assertion": ASSERTION.replace("n > 0", "n > 1") + dump("ns::fold(int)", "main"),
            "unreachable": UNREACHABLE + dump("ns::fold(int)", "main"),
            "unreachable again": UNREACHABLE.replace("17", "23") + dump("other()"),
            "dumped": dump("ns::fold(int)", "main"),
            "dumped again": dump("ns::fold(int)", "main", base=0x7F00),
            "dumped elsewhere": dump("ns::split(int)", "main"),
            "paddle": PADDLE_DUMP,
            "thrown": "terminate called after throwing an instance of 'c10::Error'\n"
            "  what():  bad 0x7f12\nAborted (core dumped)\n",
            "glog": "F0301 10:00:00.123456  4242 ops.cc:12] Check failed: a == b (1 vs. 2) \n",
            "glog again": "F0302 11:00:00.654321 17 ops.cc:12] Check failed: a == b (3 vs. 4) \n",
            "cuda": "/x/Indexing.cu:14: select: block: [0,0,0], thread: [1,0,0] Assertion `i < n` failed.\n",
            "bare": "run.sh: line 3:  77 Segmentation fault      (core dumped) python train.py\n",
        }
    )
    assert {tuple(row["runs"]): (row["reason"], row["detail"] or row["message"]) for row in store.causes()} == {
        ("asserted", "asserted elsewhere"): ("assertion_failed", "Assertion `n > 0' failed"),
        ("another assertion",): ("assertion_failed", "Assertion `n > 1' failed"),
        ("unreachable", "unreachable again"): ("unreachable", "unknown opcode 17"),
        ("dumped", "dumped again"): ("stack_dump", "ns::fold < main"),
        ("dumped elsewhere",): ("stack_dump", "ns::split < main"),
        ("paddle",): ("segmentation_fault", "phi::AddKernel < paddle::pybind::eager_api_add"),
        ("thrown",): ("uncaught_exception", "c10::Error: bad 0x7f12"),
        ("glog", "glog again"): ("assertion_failed", "Assertion `a == b (1 vs. 2)' failed"),
        ("cuda",): ("assertion_failed", "Assertion `i < n' failed"),
        ("bare",): ("segmentation_fault", "the process crashed"),
    }


def test_what_the_launcher_and_other_ranks_say_folds_into_the_failure(store):
    peer = traceback("RuntimeError: [gloo/pair.cc:534] Connection closed by peer [10.0.0.2]:4242", function="reduce")
    launcher = traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ", function="launch")
    store.add({"job/rank0.log": peer + launcher, "job/rank1.log": log("dynamo/c_assert"), "lonely.log": peer})
    assert [(row["reason"], row["runs"], len(row["consequences"])) for row in store.causes()] == [
        ("assertion_failed", ["job"], 2),
        ("runtime_error", ["lonely.log"], 0),
    ]


# ---- The installed frameworks ----


def explained(folder, program, **variables):
    """Runs a copy of the program under `explain`, and leaves its log and its report in the folder."""
    shutil.copy(PROGRAMS / program, folder)
    run = sotdb("explain", "--format", "json", "-o", "report.json", program, cwd=folder, **variables)
    (folder / "job.log").write_text(run.stdout + run.stderr)
    return json.loads((folder / "report.json").read_text())["causes"]


def test_dynamo_gives_the_same_signatures_live_in_its_log_and_in_its_trace(store):
    pytest.importorskip("torch")
    rows = explained(store.folder, "varied.py", TORCH_LOGS="graph_breaks,recompiles", TORCH_TRACE="trace")
    store.add({"saved.log": log("dynamo/varied")})
    store.run("import", "job.log", "trace")
    saved, logged, traced = store.by_run().values()
    assert saved == logged == traced and len(saved) == 5
    assert {row["signature"] for row in rows if row["event"] in (BREAK, MISS)} < saved


def test_the_installed_paddle_logs_what_its_live_target_sees(store):
    if python("-c", "import importlib.util as u; assert u.find_spec('paddle')").returncode:
        pytest.skip("Paddle is not installed")
    rows = explained(store.folder, "paddle_ranker.py", SOT_LOG_LEVEL=3)
    store.run("import", "job.log", "report.json")
    logged = {row["signature"]: row["count"] for row in store.causes("--run", "job.log")}
    assert logged == {row["signature"]: row["count"] for row in rows if row["reason"] != "graph_too_small"}
    assert len(logged) == 7


# ---- Limits ----


def import_capped(store, pieces):
    """With 400 MB of address space and 60 CPU seconds, from a pipe."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (400 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    command = [sys.executable, "-m", "sotdb", "triage", "import"]
    with open(store.folder / "errors", "w+") as errors:
        options = {"cwd": store.folder, "env": environment(), "stdin": subprocess.PIPE, "stderr": errors}
        with subprocess.Popen(command, preexec_fn=cap, **options) as child:
            child.stdin.writelines(pieces)
        errors.seek(0)
        assert child.returncode == 0, errors.read()
        return errors.read()


def test_a_line_and_a_record_larger_than_memory(store):
    frames = b'  File "a.py", line 1, in f\n' * 40000
    pieces = (
        [b"x" * 10**6] * 450 + [b"\nTraceback (most recent call last):\n"] + [frames] * 20 + [log("dynamo/c_assert")]
    )
    import_capped(store, pieces)
    assert brief(store.causes()) == RING


def test_a_line_that_is_all_near_misses(store):
    opening = b"Traceback (most recent call last):\n"
    lines = [piece * 100_000 + b"\n" for piece in (b'File "', b"a:1", b"[1]:", b"/-", b" # ")]
    import_capped(store, [opening, *lines, b"torch._dynamo.exc.Odd: x\n", log("dynamo/c_assert")])
    assert RING[0] in brief(store.causes())


def test_causes_past_the_limit_are_left_out_and_counted(store):
    errors = import_capped(store, (break_record(line=line, statement=None).encode() for line in range(1, 20011)))
    assert "left out 10 records: one log may have 20000 causes" in errors


def test_more_processes_than_can_be_followed_at_once(store):
    import_capped(store, (break_record(rank=rank).encode() for rank in range(20000)))
    assert sqlite3.connect(store.path).execute("SELECT count(*), sum(count) FROM sightings").fetchone() == (
        20000,
        20000,
    )


def test_paddle_report_with_invalid_utf8_in_a_reason(tmp_path):
    (tmp_path / "report.log").write_bytes(
        b"BreakGraphReasonInfo (breakgraph_reason):\nBreakGraphInlineCallBreak (1):\n"
        b'\tFile "/srv/train/model.py", line 5, in gate encountered breakgraph error caused by\n'
        b"    OpcodeInlineExecutor want break graph when simula\xea\xea control flow.\n"
    )
    run = sotdb("triage", "import", "report.log", cwd=tmp_path)
    assert (run.returncode, run.stderr) == (0, "")
