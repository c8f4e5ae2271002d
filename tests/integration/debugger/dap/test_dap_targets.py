"""Each request against each target: the same program under our translator, under Dynamo, and from a recording."""

import dis
import importlib.util
import shutil

import pytest

from support.dap import PROGRAMS, Client, Refused
from support.debugging import sotdb

SCORES = PROGRAMS / "scores.py"
CODES = {code.co_name: code for code in compile(SCORES.read_text(), "", "exec").co_consts if hasattr(code, "co_code")}


def needing(module, *values):
    return pytest.param(*values, marks=pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"no {module}"))


def launch_of(target, folder):
    if target != "recording":
        return {"program": "scores.py", "args": [target]}
    run = sotdb("run", "--batch", "--record", folder / "run", SCORES, "sotdb")
    assert run.returncode == 0, run.stderr
    return {"recording": str(folder / "run")}


def check_stack_and_variables(client):
    assert client.threads() == {"threads": [{"id": 1, "name": "MainThread"}]}
    assert client.where() == [("clamp", 7), ("rank", 15)]
    assert client.frames()[0]["source"] == {"name": "scores.py", "path": str(SCORES)}
    page = client.stackTrace(threadId=1, startFrame=1, levels=1)
    assert [each["name"] for each in page["stackFrames"]] == ["rank"] and page["totalFrames"] == 2
    assert client.source(source={"path": str(SCORES)}, sourceReference=0)["content"] == SCORES.read_text()

    scopes = client.scopes(frameId=client.frames()[0]["id"])["scopes"]
    assert [scope["name"] for scope in scopes][:4] == ["Locals", "Operand stack", "SIR", "Guards"]
    assert list(client.values()) == ["scores", "limit"] and "[2]" in client.values()["scores"]
    assert list(client.values(level=1)) == ["x", "limit", "doubled"]
    assert any("2" in text and "scores.py:14" in text for text in client.values("SIR").values())
    assert any("x" in text for text in client.values("Guards").values())


def check_evaluation(client):
    inner, outer = (each["id"] for each in client.frames())
    assert "[2]" in client.evaluate(expression="doubled", frameId=outer, context="hover")["result"]
    with pytest.raises(Refused, match="doubled"):
        client.evaluate(expression="doubled", frameId=inner, context="watch")
    assert client.console("bt").startswith("#0 clamp (scores.py:7)")
    assert client.console("frame", level=1).startswith("#1 rank (scores.py:15)")
    offers = client.completions(text="sco", column=4, frameId=inner)["targets"]
    assert offers == [{"label": "scores", "type": "variable", "start": 1, "length": 3}]
    assert client.dataBreakpointInfo(name="peak")["dataId"] == "peak"


def check_going_back(client):
    """From the first line of `clamp` and back to it; a live target has the history of its translation."""
    assert client.go("stepBack")["reason"] == "step" and client.where() == [("rank", 15)]
    assert "start" in client.go("reverseContinue")["description"] and client.where() == [("rank", 14)]
    assert "doubled" not in client.values()
    client.go("next")
    client.go("stepIn")
    assert client.where() == [("clamp", 7), ("rank", 15)]


def check_bytecode(client):
    """Steps by instruction, and then runs to an instruction breakpoint in the caller."""
    here = client.frames()[0]["instructionPointerReference"]
    rows = client.disassemble(memoryReference=here, instructionOffset=-20, instructionCount=80)["instructions"]
    addresses = [int(row["address"], 16) for row in rows]
    assert len(rows) == 80 and addresses == sorted(set(addresses)) and rows[20]["address"] == here
    real = [row for row in rows if row.get("presentationHint") != "invalid"]
    expected = list(dis.get_instructions(CODES["clamp"]))
    assert [row["instruction"].split()[0] for row in real] == [each.opname for each in expected]
    assert [int(row["address"], 16) - int(real[0]["address"], 16) for row in real] == [each.offset for each in expected]
    assert real[0]["location"]["path"] == str(SCORES) and rows[20]["line"] == 7

    assert client.go("stepIn", granularity="instruction")["reason"] == "step"
    assert client.frames()[0]["instructionPointerReference"] == rows[21]["address"]
    assert "[2]" in client.values("Operand stack")["[0]"]
    client.go("next", granularity="instruction")
    assert client.frames()[0]["instructionPointerReference"] == rows[22]["address"]

    offset = addresses[23] - addresses[20]
    [placed] = client.setInstructionBreakpoints(breakpoints=[{"instructionReference": here, "offset": offset}])[
        "breakpoints"
    ]
    stop = client.go("continue")
    assert (stop["reason"], stop["hitBreakpointIds"]) == ("instruction breakpoint", [placed["id"]])
    assert client.frames()[0]["instructionPointerReference"] == rows[23]["address"]
    client.setInstructionBreakpoints(breakpoints=[])


def check_event(client, kind):
    assert client.setExceptionBreakpoints(filters=[kind])["breakpoints"][0]["verified"]
    stop = client.go("continue")
    assert (stop["reason"], stop["description"]) == ("exception", kind)
    info = client.exceptionInfo(threadId=1)
    assert info["exceptionId"] == kind and stop["text"] in info["description"]
    assert client.frames()[0]["source"]["path"] == str(SCORES)
    assert client.scopes(frameId=client.frames()[0]["id"])["scopes"]
    return info


@pytest.mark.parametrize("target", ["sotdb", needing("torch", "dynamo"), needing("paddle", "paddle"), "recording"])
def test_a_whole_session(target, tmp_path):
    with Client() as client:
        client.begin(**launch_of(target, tmp_path), stopOnEntry=True)
        [function] = client.setFunctionBreakpoints(breakpoints=[{"name": "clamp"}])["breakpoints"]
        never, line = client.break_at(SCORES, {"line": 14, "condition": "limit > 100"}, 15)
        assert client.setDataBreakpoints(breakpoints=[]) == {"breakpoints": []}
        assert never["verified"] and line["line"] == 15

        assert client.go()["reason"] == "entry" and client.where() == [("rank", 14)]
        assert client.pause(threadId=1) is None
        stop = client.go("next")
        assert (stop["reason"], stop["hitBreakpointIds"], client.where()) == (
            "breakpoint",
            [line["id"]],
            [("rank", 15)],
        )
        stop = client.go("stepIn")
        assert (stop["reason"], stop["hitBreakpointIds"]) == ("function breakpoint", [function["id"]])
        client.break_at(SCORES)
        client.setFunctionBreakpoints(breakpoints=[])

        check_going_back(client)
        check_stack_and_variables(client)
        check_evaluation(client)
        check_bytecode(client)
        info = check_event(client, "BreakGraphError")
        assert "hint" in info["description"] and "from rank (scores.py:15)" in info["details"]["stackTrace"]
        assert client.where()[0] == ("clamp", 8)
        client.setExceptionBreakpoints(filters=[])
        assert client.go("stepOut")["reason"] == "step"
        check_event(client, "GuardMiss")
        client.setExceptionBreakpoints(filters=[])

        if target == "recording":
            assert client.go("continue")["description"]
            assert client.finish("terminate") == 0
        else:
            assert client.finish() == 0
            assert client.output("stdout") == "total 4.0\ntotal 6.0\n"
        assert client.disconnect() is None
        assert client.process.wait() == 0


@pytest.mark.sanitized
def test_a_recording_goes_backwards(tmp_path):
    with Client() as client:
        client.begin(**launch_of("recording", tmp_path))
        assert client.capabilities["supportsStepBack"]
        client.break_at(SCORES, 15)
        client.go()
        first = client.values()
        client.go("next")
        assert client.where() == [("rank", 16)] and "clamped" in client.values()
        client.break_at(SCORES)
        assert client.go("stepBack")["reason"] == "step"
        assert client.where() == [("rank", 15)] and client.values() == first

        here = client.frames()[0]["instructionPointerReference"]
        [before] = client.disassemble(memoryReference=here, instructionOffset=-1, instructionCount=1)["instructions"]
        client.go("stepBack", granularity="instruction")
        assert client.frames()[0]["instructionPointerReference"] == before["address"]

        assert "end" in client.go("continue")["description"]
        [inner] = client.break_at(SCORES, 9)
        for size in (3, 2):
            assert client.go("reverseContinue")["hitBreakpointIds"] == [inner["id"]]
            assert f"[{size}]" in client.values()["scores"]
        assert client.go("reverseContinue")["description"] and client.where() == [("rank", 14)]


def test_a_launch_records_and_an_edited_file_is_shown_as_it_was(tmp_path):
    path = shutil.copy(SCORES, tmp_path)
    with Client(cwd=tmp_path) as client:
        assert client.begin(program="scores.py", args=["sotdb"], record="run").finish("configurationDone") == 0
    (tmp_path / "scores.py").write_text("edited = True\n")
    with Client(cwd=tmp_path) as client:
        client.begin(recording="run", stopOnEntry=True).go()
        source = client.frames()[0]["source"]
        assert source.get("path") != path and client.source(**source)["content"] == SCORES.read_text()
        client.setBreakpoints(source=source, breakpoints=[{"line": 9}])
        client.go("continue")
        assert client.where() == [("clamp", 9), ("rank", 15)]
