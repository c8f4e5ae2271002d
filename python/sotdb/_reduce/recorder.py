"""The program's second run: its compiled calls run as plain Python, and the parts that may show the cause are recorded.

A *part* is what a draft compiles. From the smallest up, those are: the statement of the function that holds the cause's
line, and that line's own statement; each function on the cause's stack; and the compiled function. A break needs one
call of a part. A recompile or a mismatch needs the calls that led up to it.
"""

import ast
import atexit
import dataclasses
import json
import os
import re
import sys
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any, NoReturn

from sotdb._libraries import library_of
from sotdb._reduce import frameworks, sources
from sotdb._reduce.frameworks import Compiled
from sotdb._reduce.parts import Call, Part
from sotdb._reduce.script import drafts_of
from sotdb._reduce.snapshot import Snapshot

MOST_CALLS = 10  # Of one part. The first two and the latest are kept.
MOST_CALLEES = 12
MOST_DIFFERENT_CALLS = 12  # Of a compiled function. A recompile will have shown by then, so the program is ended.


@dataclasses.dataclass
class Open:
    """A call of a part that is in progress."""

    part: Part
    call: Call
    frame: FrameType
    has_reached: bool = False  # It has come to the cause's line.


def _function_of(frame: FrameType) -> FunctionType:
    variables, code = frame.f_locals, frame.f_code
    cells = tuple(CellType(variables[name]) if name in variables else CellType() for name in code.co_freevars)
    return FunctionType(code, frame.f_globals, closure=cells)


def _arguments_of(frame: FrameType, definition: sources.Definition) -> tuple[tuple[Any, ...], dict[str, Any]]:
    variables, formal = frame.f_locals, definition.args
    positional = [variables[each.arg] for each in (*formal.posonlyargs, *formal.args)]
    named = {each.arg: variables[each.arg] for each in formal.kwonlyargs}
    positional += variables[formal.vararg.arg] if formal.vararg else ()
    return tuple(positional), named | (variables[formal.kwarg.arg] if formal.kwarg else {})


class Recorder:
    def __init__(self, cause: dict[str, Any], path: str) -> None:
        self.cause, self.path, self.process = cause, path, os.getpid()
        self.file, self.line = cause["file"], cause["line"]
        self.places = [(self.file, self.line), *((each["file"], each["line"]) for each in cause.get("stack") or ())]
        self.needs_history = cause["event"] in ("GuardMiss", "Mismatch") or cause["reason"] == "recompile_limit"
        number = re.match(r"in call (\d+) of", cause.get("detail") or "")
        self.last_call = int(number[1]) if number else None
        self.parts: dict[object, Part] = {}
        self.open: list[Open] = []
        self.compiled: Compiled | None = None
        self.begun: set[object] = set()  # The parts that have a call within this compiled call.

    # ---- Calls of parts ----

    def start(self, key: object, rank: int, frame: FrameType, call: Call, statement: ast.stmt | None = None) -> None:
        assert self.compiled is not None
        if key not in self.begun and all(self.parts.get(key) is not each.part for each in self.open):
            part = self.parts.setdefault(key, Part(rank, self.compiled, statement, (self.file, self.line)))
            call.snapshot.add(call.function, *call.arguments, *call.keywords.values())
            self.open.append(Open(part, call, frame))

    def finish(self, ended: Open) -> None:
        self.open.remove(ended)
        part, call = ended.part, ended.call
        part.has_reached |= ended.has_reached
        if ended.has_reached or self.needs_history:
            self.begun.update(key for key, each in self.parts.items() if each is part)
            part.count += 1
            mark = call.snapshot.fingerprint(part.attribute_names(), [*call.arguments, *call.keywords.values()])
            mark = hash((mark, *call.contexts))
            if mark not in part.marks or part.count in (2, self.last_call):
                part.marks.add(mark)
                part.calls = [*part.calls[:2], *part.calls[2:][3 - MOST_CALLS :], call]

    def begin(self, compiled: Compiled, frame: FrameType) -> None:
        if self.compiled is not None or os.getpid() != self.process:
            return
        self.compiled = compiled
        self.begun.clear()
        call = Call(compiled.function, compiled.arguments, compiled.keywords, Snapshot(), frameworks.contexts())
        identity = getattr(compiled.function, "__code__", None) or type(compiled.function)
        self.start(("root", identity), 1000, frame, call)
        frameworks.say_compiling(self.cause["event"] != "Mismatch")
        frame.f_trace = self.trace_root
        sys.settrace(self.trace_call)

    def trace_root(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "return":
            sys.settrace(None)
            frameworks.say_compiling(False)
            root = self.open[0].part
            for ended in self.open[::-1]:
                self.finish(ended)
            self.compiled = None
            if self.has_enough(root):
                self.conclude()
        return self.trace_root

    def has_enough(self, root: Part) -> bool:
        if self.last_call is not None:
            return root.has_reached and root.count == self.last_call
        return len(root.marks) >= MOST_DIFFERENT_CALLS if self.needs_history else root.has_reached

    # ---- Tracing ----

    def rank_of(self, code: CodeType, frame: FrameType, definition: sources.Definition) -> int | None:
        """Where a function comes among the parts, or None if it is not one."""
        for level, (file, line) in enumerate(self.places):
            if file == code.co_filename and code.co_firstlineno <= (line or 0) <= (definition.end_lineno or 0):
                return 100 if self.cause["reason"] in ("shape_changed", "dtype_changed") else 10 + level
        # A change of shape is placed at the program's call. Any function that is given the array will show it.
        assert self.compiled is not None
        inputs = {id(each) for each in (*self.compiled.arguments, *self.compiled.keywords.values()) if library_of(each)}
        is_wanted = self.cause["event"] == "GuardMiss" and (code in self.parts or len(self.parts) < MOST_CALLEES)
        return 100 if is_wanted and not inputs.isdisjoint(map(id, frame.f_locals.values())) else None

    def trace_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if frameworks.is_importable(frame.f_globals.get("__name__")):
            if code.co_name == "forward":  # A framework's layer may be one that the script must fill in by hand.
                for each in self.open:
                    each.part.layer_names.update(code.co_names)
            return None
        definition = sources.definition_of(code)
        is_start = definition is not None and not code.co_flags & sources.SUSPENDS
        if definition is not None and is_start and (rank := self.rank_of(code, frame, definition)) is not None:
            call = Call(_function_of(frame), *_arguments_of(frame, definition), Snapshot(), frameworks.contexts())
            self.start(code, rank, frame, call)
        for each in self.open:
            each.part.codes.add(code)
            each.call.snapshot.add_globals(frame)
            each.has_reached |= (code.co_filename, code.co_firstlineno) == (self.file, self.line)
        return self.trace_line

    def start_statements(self, frame: FrameType) -> None:
        definition = sources.definition_of(frame.f_code)
        around = list(sources.statements_around(definition, self.line)) if definition else []
        for rank, statement in enumerate(dict.fromkeys(around[:1] + around[-1:])):
            key = frame.f_code, rank
            is_open = any(self.parts.get(key) is each.part for each in self.open)
            if frame.f_lineno in sources.header_of(statement) and not is_open and key not in self.begun:
                read = {each.id for each in ast.walk(statement) if isinstance(each, ast.Name)}
                variables = {name: value for name, value in frame.f_locals.items() if name in read}
                call = Call(_function_of(frame), (), variables, Snapshot(), frameworks.contexts())
                call.snapshot.add_globals(frame)
                self.start(key, rank, frame, call, statement)

    def trace_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        file, line = frame.f_code.co_filename, frame.f_lineno
        for each in self.open[::-1]:
            if each.frame is frame and (event == "return" or (event == "line" and self.has_left(each, line))):
                self.finish(each)
        if event == "line":
            if file == self.file:
                self.start_statements(frame)
            for each in self.open:
                each.part.lines.add((file, line))
                each.has_reached |= (file, line) == (self.file, self.line)
        return self.trace_line

    def has_left(self, current: Open, line: int) -> bool:
        """A part that is a statement ends with the statement; for a break, as soon as the cause's own has been run."""
        statement = current.part.statement
        if statement is None:
            return False
        if current.has_reached and not self.needs_history:
            *_, own = sources.statements_around(ast.Module([statement], []), self.line)
            return line not in sources.header_of(own)
        return line not in sources.lines_of(statement)

    def conclude(self) -> NoReturn:
        """Writes the drafts, and ends the program."""
        recorded = [part for part in self.parts.values() if part.calls]
        reached = [part for part in recorded if part.has_reached]
        parts = sorted(reached or recorded, key=lambda part: (part.rank, len(part.lines)))
        with open(self.path, "w", encoding="utf-8") as file:
            json.dump(drafts_of(parts, self.cause), file)
        for worker in sys.modules["multiprocessing"].active_children() if "multiprocessing" in sys.modules else ():
            worker.terminate()
        sys.stderr.flush()
        os._exit(0)


def record(cause: dict[str, Any], path: str) -> None:
    """Call this before the program runs. The drafts for a cause, as a report has it, will be in a JSON file."""
    recorder = Recorder(cause, path)
    frameworks.meet_calls(recorder.begin)
    atexit.register(lambda: os.getpid() == recorder.process and recorder.conclude())
