"""The requests in detail, under our translator."""

import json
import os

import pytest

from support.dap import PROGRAMS, Client, Refused
from support.debugging import ROOT, write

pytestmark = pytest.mark.sanitized

LOOP = """
    import sotdb

    def add(total, index):

        total += index
        return total

    @sotdb.capture
    def count(times):
        total = 0
        for index in range(times):
            total = add(total, index)
        return total

    print("sum", count(6))
    """


@pytest.fixture
def client(tmp_path):
    with Client(cwd=tmp_path) as client:
        yield client


@pytest.fixture
def loop(tmp_path):
    return write(tmp_path, "loop.py", LOOP)


def stop_in(client, tmp_path, body, before=""):
    """Stops after the statements of a captured function."""
    lines = "".join(f"    {line}\n" for line in [*body.splitlines(), "sotdb.psdb.breakpoint()"])
    (tmp_path / "stop.py").write_text(f"import sotdb\n{before}\n@sotdb.capture\ndef f():\n{lines}f()\n")
    assert client.begin(program="stop.py").go()["reason"] == "breakpoint"


def test_launch_sets_arguments_folder_and_environment(client, tmp_path):
    write(tmp_path, "extra/helper.py", "NAME = 'found'")
    write(
        tmp_path,
        "a b/-show.py",
        """
        import helper, json, os, sys
        variables = os.environ["GIVEN"], "HOME" in os.environ
        print(json.dumps([sys.argv, os.getcwd(), *variables, helper.NAME, sys.stdin.read()]))
        sys.exit(3)
        """,
    )
    environment = {"GIVEN": "é", "HOME": None, "PYTHONPATH": "../extra"}
    client.begin(program="-show.py", cwd="a b", args=["--help", "", "$HOME"], env=environment, unknown=1)
    assert client.finish("configurationDone") == 3
    seen = json.loads(client.output("stdout"))
    assert seen == [["-show.py", "--help", "", "$HOME"], str(tmp_path / "a b"), "é", False, "found", ""]


def test_launch_of_a_module_with_a_capture_and_commands(client, tmp_path):
    write(tmp_path, "plain.py", "import sys\ndef f(x):\n    return x + 1\nprint(f(1), sys.argv[1:])\n")
    client.begin(module="plain", args="one 'two three'", capture=["plain.py:f"], commands=["break plain.py:3"])
    assert client.go()["reason"] == "breakpoint" and client.where() == [("f", 3)]
    assert client.event("breakpoint")["breakpoint"]["line"] == 3
    assert client.finish() == 0 and client.output("stdout") == "2 ['one', 'two three']\n"


@pytest.mark.parametrize(
    ("launch", "cause"),
    [
        ({}, "exactly one of 'program', 'module' and 'recording'"),
        ({"program": "loop.py", "recording": "x"}, "exactly one of"),
        ({"program": "absent.py"}, "cannot read absent.py: No such file"),
        ({"program": "bad.py"}, "bad.py:1: SyntaxError"),
        ({"program": "loop.py", "cwd": "absent"}, "cannot enter absent"),
        ({"program": "loop.py", "capture": "loop.py:ad"}, "did you mean 'add'"),
        ({"program": "loop.py", "args": [1]}, r"'args' must be a list of strings, not \[1\]"),
        ({"program": "loop.py", "env": {"A=B": "c"}}, "cannot set the variable 'A=B'"),
        ({"program": "loop.py", "stopOnEntry": "yes"}, "'stopOnEntry' must be true or false"),
        ({"program": "loop.py\0"}, "no NUL"),
        ({"recording": "absent"}, "absent: No such file"),
        ({"recording": "loop.py", "native": True}, "'native' is for a program"),
    ],
)
def test_a_launch_that_fails_says_why(client, tmp_path, loop, launch, cause):
    write(tmp_path, "bad.py", "def (")
    with pytest.raises(Refused, match=cause):
        client.begin(**launch)
    client.disconnect()


def test_configuration_may_come_before_launch_and_nothing_stops_on_entry_by_default(client, loop):
    with pytest.raises(Refused, match="first request must be 'initialize'"):
        client.threads()
    client.initialize(adapterID="sotdb", linesStartAt1=False, columnsStartAt1=False)
    assert client.break_at(loop, 4)[0]["line"] == 4
    client.configurationDone()
    with pytest.raises(Refused, match="has not started"):
        client.stackTrace(threadId=1)
    assert client.go("launch", program="loop.py")["reason"] == "breakpoint"
    assert [(each["line"], each["column"]) for each in client.frames()] == [(4, 4), (11, 16)]
    for command, cause in [("launch", "only one"), ("initialize", "once"), ("attach", "launch"), ("goto", "not supp")]:
        with pytest.raises(Refused, match=cause):
            client.request(command, {"program": "loop.py"})


def test_no_debug_never_stops(client, loop):
    client.begin(program="loop.py", noDebug=True, stopOnEntry=True).break_at(loop, 5)
    assert client.finish("configurationDone") == 0 and client.output("stdout") == "sum 15\n"


def test_breakpoints_move_are_refused_singly_and_are_replaced_as_a_set(client, loop):
    client.begin(program="loop.py")
    moved, past, bad, top = client.break_at(loop, 4, 99, {"line": 6, "condition": "1 +"}, 15)
    assert moved == {"id": moved["id"], "verified": True, "line": 5}
    assert "no code at or after line 99" in past["message"] and "not an expression" in bad["message"]
    assert "outside any function" in top["message"] and not (past["verified"] or bad["verified"] or top["verified"])
    assert client.go()["hitBreakpointIds"] == [moved["id"]]
    added, kept = client.break_at(loop, {"line": 6, "condition": "index == 4"}, 4)
    assert kept == moved and len(client.console("info breakpoints").splitlines()) == 3
    client.break_at(loop, {"line": 6, "condition": "index == 4"})
    assert client.go("continue")["hitBreakpointIds"] == [added["id"]]
    assert client.values() == {"total": "10", "index": "4"}
    assert client.finish() == 0


@pytest.mark.parametrize(
    ("rule", "indices"), [("5", "45"), ("== 2", "1"), (">4", "45"), ("%3", "25"), ("<= 2", "01"), ("<2", "0")]
)
def test_hit_counts_and_log_messages(client, loop, rule, indices):
    client.begin(program="loop.py")
    _, bad = client.break_at(
        loop,
        {"line": 5, "hitCondition": rule, "logMessage": "at { {0: index}[0] } {"},
        {"line": 6, "hitCondition": "%0"},
    )
    assert "hit count" in bad["message"]
    assert client.finish("configurationDone") == 0
    assert client.output("console").splitlines()[:-1] == [f"at {index} {{" for index in indices]


def test_a_step_goes_on_through_a_log_message(client, loop):
    client.begin(program="loop.py").break_at(
        loop, {"line": 5, "logMessage": "{absent}"}, {"line": 12, "hitCondition": "=1"}
    )
    client.go()
    assert client.go("next")["reason"] == "step" and client.where() == [("count", 11)]
    assert "<NameError: name 'absent' is not defined>" in client.output("console")


def test_a_data_breakpoint(client, loop):
    client.begin(program="loop.py", stopOnEntry=True).go()
    assert client.dataBreakpointInfo(name="[0]")["dataId"] is None
    client.setDataBreakpoints(breakpoints=[{"dataId": "total in count", "condition": "total > 5"}])
    assert client.go("continue")["reason"] == "data breakpoint" and client.values()["total"] == "6"


def test_filters_for_reasons_nans_and_exceptions(client, tmp_path):
    write(
        tmp_path,
        "faults.py",
        """
        import numpy, sotdb
        @sotdb.capture
        def f(x):
            print("a break")
            y = numpy.log(x)
            if y.sum() > 0:
                pass
            return {}["key"]
        f(-numpy.ones(2))
        """,
    )
    client.begin(program="faults.py")
    offered = [each["filter"] for each in client.capabilities["exceptionBreakpointFilters"]]
    assert all(row["verified"] for row in client.setExceptionBreakpoints(filters=offered)["breakpoints"])
    options = [
        {"filterId": "BreakGraphError", "condition": "data_dependent_branch if x.ndim == 1"},
        {"filterId": "exception", "condition": "LookupError"},
    ]
    rows = client.setExceptionBreakpoints(filters=["nan", "Break"], filterOptions=options)["breakpoints"]
    assert [row["verified"] for row in rows] == [True, False, True, True] and "unknown event" in rows[1]["message"]
    seen = []
    for command in ("configurationDone", "continue", "continue"):
        assert client.go(command)["reason"] == "exception"
        seen.append((client.exceptionInfo(threadId=1)["exceptionId"], client.where()[0][1]))
    assert seen == [("nan", 5), ("BreakGraphError", 6), ("KeyError", 8)]
    assert client.finish() == 1 and "KeyError: 'key'" in client.output("stderr")


def test_values_unfold_without_running_the_programs_code(client, tmp_path):
    before = """
import numpy
class Loud(list):
    def __init__(self): self.size = 3
    __repr__ = __iter__ = __len__ = __getitem__ = lambda *_: print("ran")
class Box:
    def __init__(self): self.grid, self._private = numpy.arange(6.0).reshape(2, 3), 1
    __repr__ = __getattr__ = lambda *_: print("ran")
LOUD, BOX = Loud(), Box()
LOUD.append({"a'b": (1, {2}), 3.5: None})
"""
    stop_in(client, tmp_path, "loud, box, text = LOUD, BOX, '\\udc80\\0'", before)
    variables = client.scope("Locals")
    assert variables["text"]["value"] == r"'\udc80\x00'" and variables["text"]["variablesReference"] == 0
    entries = client.children(client.children(variables["loud"])["[0]"])
    assert list(entries) == ['"a\'b"', "3.5"] and "evaluateName" not in entries["3.5"]
    assert client.children(client.children(entries['"a\'b"'])["[1]"])["[0]"]["value"] == "2"
    [(name, grid)] = client.children(variables["box"]).items()
    element = client.children(client.children(grid)["[1]"])["[2]"]
    assert (name, element["value"], element["evaluateName"]) == ("grid", "f64[] value 5", "box.grid[1][2]")
    assert "BOX" in client.scope("Globals") and "__name__" not in client.scope("Globals")
    assert client.finish() == 0 and client.output("stdout") == ""


def test_large_values_come_in_pages(client, tmp_path):
    stop_in(client, tmp_path, "many = MANY", "MANY = list(range(10**6))")
    many = client.scope("Locals")["many"]
    assert many["indexedVariables"] == 10**6 and client.children(many, filter="named") == {}
    assert list(client.children(many, filter="indexed", start=999_998, count=5)) == ["[999998]", "[999999]"]
    everything = client.children(many)
    assert len(everything) == 10_001 and everything["..."]["value"] == "990000 more"


def test_references_expire_and_let_go_of_their_values(client, tmp_path):
    write(
        tmp_path,
        "dying.py",
        """
        import sotdb
        class Noisy:
            def __del__(self): print("freed")
        @sotdb.capture
        def f():
            sotdb.psdb.breakpoint()
        held = [Noisy()]
        f()
        del held
        print("after")
        f()
        """,
    )
    client.begin(program="dying.py").go()
    frame, held = client.frames()[0]["id"], client.scope("Globals")["held"]
    with pytest.raises(Refused, match="is not a frame"):
        client.scopes(frameId=held["variablesReference"])
    with pytest.raises(Refused, match="at no event"):
        client.exceptionInfo(threadId=1)
    client.go("continue")
    assert client.output("stdout") == "freed\nafter\n" and client.frames()[0]["id"] != frame
    with pytest.raises(Refused, match="expired"):
        client.children(held)
    with pytest.raises(Refused, match="expired"):
        client.scopes(frameId=frame)


def test_the_console_takes_commands_and_expressions(client, tmp_path):
    stop_in(client, tmp_path, "q, step, items = 5, 7, (1, 2)")
    for text, answer in [
        ("q", "5"),
        ("step - 1", "6"),
        ("list(items)", "[1, 2]"),
        ("not q", "False"),
        ("p -q", "-5"),
        ("print(q)", "5"),
        ("info threads", "* 1   MainThread               stopped in f (stop.py:6)"),
        ("echo a\necho b", "a\nb"),
        ("", ""),
    ]:
        assert client.console(text) == answer
    for text, cause in [("brak stop.py:3", "did you mean 'break'"), ("absent", "NameError"), ("q = 1", "expression")]:
        with pytest.raises(Refused, match=cause):
            client.console(text)
    assert client.evaluate(expression="items + items", context="watch")["variablesReference"] > 0
    with pytest.raises(Refused, match="NameError"):
        client.evaluate(expression="quit_now or bt", context="hover")
    offers = client.completions(text="x\ninfo gr", line=2, column=8)["targets"]
    assert [(each["label"], each["start"], each["length"]) for each in offers] == [("graphs", 6, 2)]
    assert client.completions(text="'😀' + ite", column=11)["targets"][0] | {"type": ""} == {
        "label": "items",
        "type": "",
        "start": 8,
        "length": 3,
    }
    client.console("`q 4")
    assert client.event("exited") == {"exitCode": 4}


def test_the_client_hears_of_what_commands_do(client, loop):
    client.begin(program="loop.py", stopOnEntry=True).go()
    client.console("break 6")
    made = client.event("breakpoint")
    assert made["reason"] == "new" and made["breakpoint"]["source"]["path"] == str(loop)
    assert client.break_at(loop, 6)[0]["id"] == made["breakpoint"]["id"]
    client.console("commands\nprint index + 100\nend")
    client.console("continue")
    assert client.event("continued") and client.event("stopped") and "100\n" in client.output("console")
    client.console("delete")
    assert client.event("breakpoint")["reason"] == "removed"
    assert client.finish() == 0


def test_columns_count_utf16_units(client, tmp_path):
    path = write(tmp_path, "é😀.py", "import sotdb\n@sotdb.capture\ndef f():\n    return 'é😀', print(1)\nf()\n")
    client.begin(program=str(path)).setExceptionBreakpoints(filters=["BreakGraphError"])
    client.go()
    [frame] = client.frames()
    assert (frame["source"]["path"], frame["column"], frame["endLine"], frame["endColumn"]) == (str(path), 19, 4, 27)


def test_a_source_that_the_client_cannot_open_comes_by_reference(client, tmp_path):
    (tmp_path / os.fsdecode(b"\xff.py")).write_text("def g():\n    x = 1\n    return x\n")
    write(
        tmp_path,
        "main.py",
        r"""
        import runpy, sotdb
        exec("def f(): return g()", space := runpy.run_path("\udcff.py"))
        sotdb.capture(space["f"])()
        """,
    )
    client.begin(program="main.py").setFunctionBreakpoints(breakpoints=[{"name": "g"}])
    client.go()
    inner, outer = (each["source"] for each in client.frames())
    assert "path" not in inner and client.source(**inner)["content"].startswith("def g():")
    with pytest.raises(Refused, match="no source for <string>"):
        client.source(source=outer, sourceReference=outer["sourceReference"])
    client.setBreakpoints(source=inner, breakpoints=[{"line": 3}])
    client.go("continue")
    assert client.where()[0] == ("g", 3)


def test_addresses_are_checked(client, loop):
    client.begin(program="loop.py", stopOnEntry=True).go()
    here = client.frames()[0]["instructionPointerReference"]
    rows = client.disassemble(memoryReference=str(int(here, 16)), offset=-(2**31), instructionCount=3)["instructions"]
    assert [row["presentationHint"] for row in rows] == ["invalid"] * 3
    for arguments, cause in [({"memoryReference": "0x7"}, "not the address"), ({"instructionCount": 10**6}, "at most")]:
        with pytest.raises(Refused, match=cause):
            client.disassemble(**{"memoryReference": here, "instructionCount": 1} | arguments)
    [odd] = client.setInstructionBreakpoints(breakpoints=[{"instructionReference": here, "offset": 1}])["breakpoints"]
    assert "no instruction at offset" in odd["message"]


def test_a_stop_in_another_thread(client, tmp_path):
    write(
        tmp_path,
        "threads.py",
        """
        import sotdb, threading
        work = threading.Thread(target=sotdb.capture(lambda: sotdb.psdb.breakpoint()), name="worker")
        work.start()
        work.join()
        print(threading.active_count())
        """,
    )
    stop = client.begin(program="threads.py").go()
    assert (stop["threadId"], stop["allThreadsStopped"]) == (2, False) and client.where() == [("<lambda>", 2)]
    assert client.threads()["threads"] == [{"id": 1, "name": "MainThread"}, {"id": 2, "name": "worker"}]
    with pytest.raises(Refused, match="thread 1 is not stopped"):
        client.stackTrace(threadId=1)
    assert client.finish() == 0 and client.output("stdout") == "1\n"


BUSY = """
    import sotdb, sys, time
    def spin():
        print("busy")
        while True:
            if sys.argv[1] == "sleeping":
                time.sleep(600)
    try:
        (sotdb.capture(spin) if sys.argv[1] == "translating" else spin)()
    finally:
        print("unwound")
    """


@pytest.mark.parametrize("state", ["translating", "running", "sleeping"])
def test_pause_and_terminate(client, tmp_path, state):
    write(tmp_path, "busy.py", BUSY)
    client.begin(program="busy.py", args=[state]).configurationDone()
    client.await_output("busy")
    assert client.threads()["threads"][0]["id"] == 1
    with pytest.raises(Refused, match="is running"):
        client.evaluate(expression="1")
    assert client.go("pause")["reason"] == "pause" and client.where()[0][0] == "spin"
    assert client.console("sys.argv[1]") == repr(state)
    client.continue_(threadId=1)
    assert client.finish("terminate") == 0 and client.output("stdout") == "busy\nunwound\n"


def test_pause_in_the_middle_of_a_write(client, tmp_path):
    write(tmp_path, "writing.py", "while True: print('busy', flush=True)")
    client.begin(program="writing.py").configurationDone()
    for _ in range(5):
        assert client.go("pause")["reason"] == "pause"
        client.continue_(threadId=1)


def test_a_breakpoint_set_while_the_program_runs(client, tmp_path):
    path = write(tmp_path, "busy.py", BUSY)
    client.begin(program="busy.py", args=["translating"]).configurationDone()
    client.await_output("busy")
    client.break_at(path, 5)
    assert client.event("stopped")["reason"] == "breakpoint"


def test_pause_under_dynamo():
    pytest.importorskip("torch")
    with Client(cwd=PROGRAMS.parents[2] / "adapters" / "programs") as client:
        client.begin(program="slow.py", args=["tracing"]).configurationDone()
        client.await_output("busy")
        assert client.go("pause")["reason"] == "pause"
        assert [name for name, _ in client.where()] == ["endless", "outer"]


def test_a_constrained_size_stops_and_has_a_scope():
    with Client(cwd=ROOT / "tests" / "integration" / "debugger" / "programs") as client:
        client.begin(program="sizes.py")
        client.setExceptionBreakpoints(filters=[], filterOptions=[{"filterId": "size", "condition": "rows.shape[0]"}])
        assert client.go()["description"] == "Constrained: rows.shape[0] == 4" and client.where()[0] == ("pool", 8)
        assert client.exceptionInfo(threadId=1)["exceptionId"] == "size"
        assert client.values("Sizes")["s3"] == "rows.shape[0] = 4, fixed"
        assert "rows.shape[0] == 4  # sizes.py:8" in client.values("Sizes").values()
        shape = client.evaluate(expression="rows.shape", frameId=client.frames()[0]["id"], context="watch")
        assert shape["result"] == "(s3: 4, 2)"
