"""The table of rules for Paddle SOT."""

import inspect
from types import CodeType, FunctionType
from typing import Any, ClassVar

import paddle
from paddle.jit.sot.opcode_translator import skip_files
from paddle.jit.sot.opcode_translator.executor.variables import ObjectVariable
from paddle.jit.sot.utils import ENV_STRICT_MODE, FallbackError

from sotdb._core import ForecastFrame
from sotdb._forecast.forecast import CodeMemory, Event, Forecast, Root, calling_place
from sotdb._forecast.paddle import cache, calls, instructions, words
from sotdb._forecast.releases import note_release
from sotdb._forecast.table import Break, Rule, Treatment, Use
from sotdb.adapters import paddle_events

CHECKED_RELEASES = ("3.3",)
RAISES = "uncaught_exception"


def _is_in_library(code: CodeType) -> bool:
    return bool(skip_files.skip_file_name_re.match(code.co_filename)) and code not in skip_files.no_skip_code


def _at(code: CodeType, line: int | None) -> Event:
    return {"file": code.co_filename, "line": line, "function": code.co_name}


def _refusal_of(frame: ForecastFrame) -> Event | None:
    """Why Paddle translates none of a frame. It passes over some in silence, of which only the top one is reported."""
    code = frame.code
    if frame.treatment == Treatment.TRACED and "locals" in code.co_names:
        return (
            paddle_events.frame_skipped("Can not support call builtin function `locals`")
            | _at(code, code.co_firstlineno)
            | {"at_function": True}
        )
    if frame.caller is not None or frame.treatment != Treatment.SKIPPED:
        return None
    return (
        paddle_events.library_frame() | calling_place("paddle")
        if _is_in_library(code)
        else paddle_events.refusal_of(code)
    )


class Table(Forecast):
    translator = "paddle"
    answers: ClassVar[dict[int, Any]] = {}
    memories: ClassVar[dict[int, CodeMemory]] = {}
    opcode_rules = instructions.opcode_rules()
    described_class = paddle.nn.Layer

    def treatment_of(self, function: FunctionType) -> Treatment:
        return calls.treatment_of(function)

    def rule_for_call(self, callee: Any) -> Rule | None:
        return calls.rule_for(callee)

    def rule_for_attribute(self, name: str) -> Rule | None:
        return calls.rule_for_attribute(name)

    def rule_for_use(self, use: Use) -> Rule | None:
        return instructions.USES.get(use)

    def facts_of(self, array: Any) -> object:
        return cache.facts_of(array)

    def compiles_alone(self, frame: ForecastFrame) -> bool:
        code = frame.code
        return not (code.co_exceptiontable or code.co_flags & inspect.CO_GENERATOR or _is_in_library(code))

    def begins(self, frame: ForecastFrame) -> None:
        if RAISES in self.memory_of(frame.code).caches:
            frame.treatment = Treatment.IGNORED
            return
        super().begins(frame)
        if (refusal := _refusal_of(frame)) is not None:
            frame.note.after, frame.note.reads = self.report_once(frame, refusal), None
            frame.end_graph()
            frame.treatment = Treatment.SKIPPED if _is_in_library(frame.code) else Treatment.EAGER
        elif frame.treatment == Treatment.TRACED and frame.code.co_varnames[:1] == (".0",):
            self.meet(frame, words.unknown_iterator(ObjectVariable)._replace(skips_frame=True))

    def meet(self, frame: ForecastFrame, found: Break) -> None:
        """After an exception, Paddle leaves the translated frame and everything beneath it alone for good."""
        stack = [frame]
        while not stack[-1].is_root and stack[-1].caller is not None:
            stack.append(stack[-1].caller)
        is_traced = frame.treatment == Treatment.TRACED
        super().meet(frame, found)
        if is_traced and found.reason == RAISES:
            self.memory_of(stack[-1].code).caches[RAISES] = True
            for each in stack:
                each.treatment = Treatment.IGNORED

    def giving_up(self, frame: ForecastFrame, found: Break) -> Event | None:
        code = frame.code
        if found.event == "FallbackError" and (found.skips_frame or found.reason == RAISES):
            return {}
        loops = [each for each in instructions.loops_of(code) if each.start <= frame.offset < each.end]
        first_for = next((each for each in loops if each.is_for), None)
        if first_for is not None or found.skips_frame:
            return paddle_events.frame_abandoned() | _at(code, first_for.line if first_for else frame.line)
        is_closure = code.co_freevars or code.co_cellvars
        return paddle_events.failed_to_split(None) | {"follows": 0} if loops or is_closure else None

    def error_for(self, frame: ForecastFrame, found: Break) -> BaseException | None:
        is_forbidden = ENV_STRICT_MODE.get() and found.event == "FallbackError" and frame.is_root
        return FallbackError(found.message) if is_forbidden else None

    def graph_ends(self, frame: ForecastFrame, root: Root, at_break: bool) -> None:
        if root.reads is not None:
            cache.look_up(self, frame, root, root.reads)


note_release("paddle", paddle.__version__, CHECKED_RELEASES)
