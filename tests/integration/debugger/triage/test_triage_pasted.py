"""Logs as people paste them: of any release of torch, in any of its formats, and with tracebacks restyled or cut."""

import io
import json
import re

import pytest

from support.triage import LOGS, brief, log, traceback

BREAK, MISS, FALLBACK, INNER = "BreakGraphError", "GuardMiss", "FallbackError", "InnerError"
BRANCH, PRINT, ITEM = "data_dependent_branch", "failed_to_trace_builtin_operator", "array_data_read"


def listed(store, text, problem=""):
    """The causes of one log, of which nothing but `problem` may be passed over."""
    run = store.run("-", "--format", "json", input=text if isinstance(text, str) else text.decode())
    assert problem in run.stderr and bool(problem) == bool(run.stderr), run.stderr
    return json.loads(run.stdout)["causes"]


def expect(*rows):
    return sorted(rows, key=str)


# ---- From the field ----

STRICT = (BREAK, BRANCH, {"strict.py:5 route": 1}, [])
FIELD = {
    "old_breaks": [(BREAK, PRINT, {"tagger.py:13 tag": 1}, []), (BREAK, BRANCH, {"tagger.py:5 clip": 1}, [])],
    "old_prefix": [
        (MISS, "shape_changed", {"speech.py:31 encode": 1}, []),
        (MISS, "value_changed", {"speech.py:58 decode": 1}, []),
    ],
    "constraint": [(MISS, "constraint_violated", {"constraint.py:6 pooled": 1}, [])],
    "fatal_limit": [(MISS, "value_changed", {"limitfull.py:6 pick": 1}, ["fail_on_recompile_limit_hit"])],
    "parameter_limit": [(MISS, "shape_changed", {"optim.py:40 shrink": 1}, ["recompile_limit"])],
    "recompile_error": [(MISS, "shape_changed", {"errrec.py:6 guide": 1}, [])],
    "wont_convert": [
        (INNER, "inductor_error", {"wont2.py:7 gate": 1}, ["frame_skipped"]),
        (INNER, "inductor_error", {"wont2.py:12 norm": 1}, ["frame_skipped"]),
    ],
    "headless": [STRICT],
    "styled_traceback": [STRICT],
    "printed_twice": [(*STRICT[:3], ["runtime_error"])],
}
FATAL = {"constraint", "fatal_limit", "recompile_error", "headless", "styled_traceback", "printed_twice"}


@pytest.mark.sanitized
@pytest.mark.parametrize("name", sorted(path.stem for path in LOGS.glob("field/*.log")))
def test_a_log_from_the_field_gives_its_answers(store, name):
    rows = listed(store, log(f"field/{name}"))
    assert brief(rows) == expect(*FIELD[name])
    assert {row["fatal"] for row in rows} == {name in FATAL}


def test_a_pasted_log_may_lack_its_last_line_end(store):
    assert not store.add({name: log(f"field/{name}").rstrip(b"\n") for name in FIELD}).stderr
    assert {run: len(causes) for run, causes in store.by_run().items()} == {name: len(FIELD[name]) for name in FIELD}


def test_the_field_logs_are_told_in_their_own_terms(store):
    names = ["constraint", "fatal_limit", "parameter_limit"]
    _, fixed, fatal, parameter = store.run(*(LOGS / "field" / f"{name}.log" for name in names)).stdout.split("\n\n")
    fixed, fatal = sorted([fixed, fatal], key=lambda text: "limitfull" in text)
    assert "tokens.size()[0] is marked dynamic, and is fixed to 12" in fixed
    assert "fatal, 1 time" in fatal and "eagerly" not in fatal
    assert "group[0]" in parameter and "force_parameter_static_shapes = False" in parameter and "pad" not in parameter


@pytest.mark.sanitized
def test_field_logs_of_ranks_that_alternate_line_by_line(store):
    queues = [
        [b"[rank%d]:" % rank + line for line in log(f"field/{name}").splitlines(True)]
        for rank, name in enumerate(FIELD)
    ]
    lines = [queue[index] for index in range(max(map(len, queues))) for queue in queues if index < len(queue)]
    rows = listed(store, b"".join(lines))
    ranks = {(row["reason"], rank) for row in rows for rank in row["ranks"]}
    assert ranks == {(row[1], rank) for rank, answers in enumerate(FIELD.values()) for row in answers}


def test_workers_without_ranks_are_told_apart_by_their_labels(store):
    first, second = (
        traceback(f"{name}: no", line=line).splitlines(True) for line, name in enumerate(["KeyError", "OSError"], 1)
    )
    rows = listed(
        store, "".join(f"(Worker_TP0 pid=5) {one}(Worker_TP1 pid=6) {other}" for one, other in zip(first, second))
    )
    assert {(row["reason"], row["line"]) for row in rows} == {("key_error", 1), ("os_error", 2)}


# ---- Tracebacks ----


def test_a_traceback_as_pytest_quotes_it(store):
    quoted = b"".join(b"E       " + line for line in log("field/headless").splitlines(True))
    failure = b"    def test_decode():\n>       decode(x)\n" + quoted + b"\ntests/test_strict.py:9: Unsupported\n"
    assert brief(listed(store, failure * 2)) == [(BREAK, BRANCH, {"strict.py:5 route": 2}, [])]


def test_the_tail_of_any_traceback(store):
    rows = listed(store, "    main()\n" + traceback("KeyError: 1").partition("\n")[2])
    assert brief(rows) == [("Crash", "key_error", {"model.py:6 forward": 1}, [])]


def test_a_cell_of_a_notebook(store):
    text = f"""{"-" * 75}
KeyError                                  Traceback (most recent call last)
Cell In[4], line 1
----> 1 load({{}})

Cell In[3], line 2, in Table.load(table)
      1 def load(table):
----> 2     return table["rate"]

KeyError: 'rate'
"""
    [row] = listed(store, text)
    assert (row["file"], row["line"], row["function"]) == ("Cell In[3]", 2, "load")
    assert (row["statement"], row["message"]) == ('return table["rate"]', "KeyError: 'rate'")


@pytest.mark.parametrize("width, encoding", [(100, "utf-8"), (72, "utf-8"), (100, "ascii")])
def test_a_traceback_that_rich_draws_is_the_cause_that_python_prints(store, width, encoding):
    console = pytest.importorskip("rich.console")
    from traceback import format_exc

    path = store.folder / "a_folder_whose_name_makes_the_box_wrap_the_path" / "settings.py"
    path.parent.mkdir()
    path.write_text("def load(table):\n    if True:\n        return table['rate']\n\n\nload({})\n")
    drawn = io.TextIOWrapper(io.BytesIO(), encoding)
    try:
        exec(compile(path.read_text(), path, "exec"), {})
    except KeyError:
        console.Console(file=drawn, width=width, legacy_windows=encoding == "ascii").print_exception(width=width)
        printed = format_exc()
    drawn.seek(0)
    [row] = listed(store, drawn.read() + printed)
    assert (row["count"], row["file"], row["line"], row["function"]) == (2, str(path), 3, "load")


def test_dynamo_is_known_in_a_box_without_the_module_of_its_exception(store):
    frames = [
        "/srv/app/strict.py:15 in <module>",
        "",
        "/opt/env/site-packages/torch/_dynamo/eval_frame.py:1177 in wrap",
    ]
    box = [f"╭{' Traceback (most recent call last) ':─^80}╮", *(f"│ {each:78} │" for each in frames), f"╰{'─' * 80}╯"]
    message = log("field/headless").decode().removeprefix("torch._dynamo.exc.")
    assert brief(listed(store, "\n".join([*box, message]))) == [STRICT]


# ---- Releases and formats ----


def released(guard_line, after_loop):
    resumed = ["12 tag", "14 tag", "6 clip", "7 clip", "15 tag", "16 tag"]
    return expect(
        (BREAK, PRINT, {"releases.py:14 tag": 2}, []),
        (BREAK, BRANCH, {"releases.py:7 clip": 4}, []),
        (BREAK, ITEM, {"releases.py:16 tag": 2}, []),
        (BREAK, PRINT, {"releases.py:22 looped": 1}, after_loop),
        (MISS, "shape_changed", {f"releases.py:{each}": 1 for each in resumed}, []),
        (MISS, "value_changed", {f"releases.py:{guard_line} pick": 8}, ["recompile_limit"]),
        (INNER, "backend_compiler_failed", {"releases.py:35 refuse": 1}, ["frame_skipped"]),
    )


RELEASES = {"2.8": released(26, []), "2.14": released(27, ["frame_skipped"]), "short": released(27, ["frame_skipped"])}


@pytest.mark.sanitized
@pytest.mark.parametrize("name", RELEASES)
def test_one_program_on_several_releases(store, name):
    assert brief(listed(store, log(f"releases/{name}"))) == RELEASES[name]


@pytest.mark.parametrize("label", [b"", b"[2026-03-01 10:00:00,000][torch._dynamo][DEBUG] - "])
def test_a_format_of_the_users_own(store, label):
    text = re.sub(rb"(?m)^(DEBUG|WARNING):torch[\w.]+:", label, log("releases/short"))
    assert brief(listed(store, text)) == RELEASES["short"]


def test_the_programs_traceback_ends_a_record_in_the_short_format(store):
    record = "DEBUG:torch._dynamo.guards.__recompiles:Recompiling function f in /srv/a.py:3\n    - 0/0: n == 1\n"
    assert brief(listed(store, record + traceback("KeyError: 1"))) == [
        ("Crash", "key_error", {"model.py:6 forward": 1}, []),
        (MISS, "value_changed", {"a.py:3 f": 1}, []),
    ]


# These records follow the format strings in torch/_dynamo of each release.


def logged(release, *records):
    """Each record is its tag, or None for a warning, and its text."""
    lines = []
    for number, (tag, text) in enumerate(records):
        if release in ("2.1", "2.2"):
            name = f"symbolic_convert.__{tag}: [DEBUG]" if tag else "convert_frame: [WARNING]"
            header = f"[rank0]:[2024-03-02 09:12:40,{number:03}] [0/0] torch._dynamo.{name}"
        else:
            header = f"V0302 09:12:40.{number:06} 140230493284160 torch/_dynamo/a.py:1] [0/0]"
            header += f" [__{tag}]" if tag else ""
        lines += [f"{header} {line}\n" for line in text.split("\n")]
    return "".join(lines)


FRAMES = '  File "/srv/model.py", line 6, in forward\n    n = x.item()\n'
WARNED = (
    "Graph break from `Tensor.item()`, consider setting:\n    ...\nto include these operations in the captured graph.\n"
)
WARNED_AT = (None, f"{WARNED}\nGraph break: from user code at:\n{FRAMES}")
AT = "in user code at /srv/model.py:6\n"


def raised(message):
    return traceback(f"torch._dynamo.exc.Unsupported: {message}", file="/opt/site-packages/torch/_dynamo/exc.py")


def broke(text):
    return ("graph_breaks", f"Graph break{text}")


ITEM_RECORDS = {
    "2.1": [broke(f": Tensor.item from user code at:\n{FRAMES}")] * 2,
    "2.3": [broke(f": from user code at:\n{FRAMES}{raised('Tensor.item')}")] * 2,
    "2.4": [(None, WARNED), *[broke(f": from user code at:\n{FRAMES}{raised('Tensor.item')}")] * 2],
    "2.5": [WARNED_AT, *[broke(f": from user code at:\n{FRAMES}{raised('Tensor.item')}")] * 2],
    "2.6": [
        WARNED_AT,
        broke(f" {AT}Reason: Unsupported: Tensor.item\nUser code traceback:\n{FRAMES}"),
        broke(f" (details suppressed) {AT}Reason: Unsupported: Tensor.item"),
    ],
    "2.7": [
        WARNED_AT,
        broke(f" {AT}Graph Break Reason: Tensor.item\nUser code traceback:\n{FRAMES}"),
        broke(f" (user stack suppressed due to duplicate graph break) {AT}Graph Break Reason: Tensor.item"),
    ],
}


@pytest.mark.sanitized
def test_a_break_is_one_cause_on_every_older_release(store):
    assert not store.add({release: logged(release, *records) for release, records in ITEM_RECORDS.items()}).stderr
    assert brief(store.causes()) == [(BREAK, ITEM, {"model.py:6 forward": 2 * len(ITEM_RECORDS)}, [])]


def test_a_warning_with_no_place_still_counts(store):
    assert brief(listed(store, logged("2.4", (None, WARNED)))) == [(BREAK, ITEM, {None: 1}, [])]


def test_a_skip_is_folded_beneath_the_break_on_its_line(store):
    jump = broke(f" {AT}Reason: Data-dependent jump\nUser code traceback:\n{FRAMES}")
    skip = broke(f": skip: from user code at:\n{FRAMES}{raised('should_compile_partial_graph=False')}")
    rows = listed(store, logged("2.6", jump, skip))
    assert brief(rows) == [(BREAK, BRANCH, {"model.py:6 forward": 1}, ["frame_skipped"])]


@pytest.mark.parametrize(
    "told, reason",
    [
        ("set env var TORCHDYNAMO_REPORT_GUARD_FAILURES=1 to debug further", "recompiled"),
        ("triggered by the following guard failure: L['name'] == \"it's\"", "value_changed"),
    ],
)
def test_the_recompiles_and_the_limit_of_2_1(store, told, reason):
    recompile = ("recompiles", repr(("Recompiling function forward in /srv/model.py:5", told)))
    limit = "torch._dynamo hit config.cache_size_limit (64)\n   function: 'forward' (/srv/model.py:5)\n"
    [row] = listed(store, logged("2.1", recompile, (None, f"{limit}to diagnose recompilation issues, set env")))
    assert brief([row]) == [(MISS, reason, {"model.py:5 forward": 1}, ["recompile_limit"])]
    assert row["source"] == ("name" if reason == "value_changed" else None)


@pytest.mark.parametrize("release", ["2.2", "2.14"])
def test_a_record_that_is_not_understood_is_counted(store, release):
    records = [("graph_breaks", "Capture paused\n  somewhere"), ("recompiles", "Again"), ("guards", "GUARDS:")]
    problem = "passed over 2 records cut off, damaged or of an unknown form, the first at line 1"
    assert listed(store, logged(release, *records), problem) == []


def test_a_recompile_on_what_a_break_read_is_folded_beneath_it(store):
    assert brief(listed(store, log("releases/exposed"))) == [
        (BREAK, ITEM, {"exposed.py:6 scale": 1}, ["value_changed"]),
        (BREAK, "dynamic_shape_operator", {"exposed.py:12 keep": 1}, ["shape_changed"]),
    ]


# ---- With no action ----


def test_files_are_listed_as_if_imported_and_no_store_is_left(store):
    paths = [LOGS / "dynamo" / "two_ranks.log", LOGS / "field"]
    run = store.run(*paths, "--event", "break")
    assert list(store.folder.iterdir()) == []
    store.run("import", *paths)
    assert run.stdout == store.run("list", "--event", "break").stdout and "rank 1 differs" in run.stdout
    before = store.path.read_bytes()
    assert len(store.report(LOGS / "field" / "headless.log")["causes"]) == 1
    assert store.path.read_bytes() == before


def test_a_file_that_is_missing_fails_and_an_input_is_never_written_over(store):
    (store.folder / "job").write_bytes(log("field/headless"))
    run = store.run("missing.log", "job", status=1)
    assert "cannot read missing.log" in run.stderr and "strict.py:5" in run.stdout
    assert "an input" in store.run("job", "-o", "job", status=2).stderr
    assert "--db needs an action" in store.run("job", "--db", "x.db", status=2).stderr
    assert (store.folder / "job").read_bytes() == log("field/headless")
