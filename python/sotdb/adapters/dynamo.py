"""TorchDynamo: where its tracer keeps its frames, and what its exceptions mean."""

import contextlib
import operator
import re
import sys
import weakref
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

import torch

from sotdb import _core, _imports
from sotdb._debugger.traced_array import TracedArray
from sotdb.adapters import (
    dynamo_breaks,
    dynamo_guards,
    dynamo_history,
    dynamo_sizes,
    dynamo_state,
    shape_env,
    size_events,
)
from sotdb.adapters._common import (
    Event,
    Graph,
    Hook,
    Reader,
    Role,
    Symbols,
    bound,
    first_line,
    kinds_of,
    place,
    reason_from,
)
from sotdb.adapters.dynamo_breaks import CHAINED, RELEASE
from sotdb.adapters.dynamo_words import fallback, frame_abandoned, frame_skipped, reason_of_break, recompile_limit
from sotdb.adapters.inputs import Facts
from sotdb.adapters.recompiles import Recompiles

BREAKS = {"Unsupported", "UserError", "StepUnsupported"}
POSITION = operator.attrgetter("instruction_pointer", "instruction_pointer", "stack")
NAME_AND_PLACE = operator.attrgetter("opname", "positions")
ROOT, CALLEE = Role.ROOT, Role.CALLEE
REASONS = "get_and_maybe_log_recompilation_reasons"
LIMIT = "Dynamo recompile limit exceeded"

# Words in Dynamo's reasons for skipping a frame.
IN_LOOP = "Skipping frame because there is a graph break in a for/while loop"
IS_EMPTY = re.compile("No ops traced|no content in function call")
CALL_SKIPPED = "the callee has a graph break in a loop, so this call is not inlined"


def _break(text: str) -> Event:
    """Dynamo's message is a type, and then an explanation and hints under headings."""
    kind = first_line(text) or "graph break"
    explanation = re.search(r"Explanation: (.+)", text)
    advice = re.findall(r"(?:Hint:|please visit:) (.+)", text)
    if IN_LOOP in kind:  # Older releases break again at the call of a function that has a nested break in a loop.
        return {"event": "BreakGraphError", "reason": "call_skipped", "message": CALL_SKIPPED, "incidental": True}
    reason = reason_of_break(kind) if explanation else "unsupported"  # The rest have no type.
    return {
        "event": "BreakGraphError",
        "reason": reason,
        "message": kind,
        "detail": explanation[1] if explanation else None,
        "advice": "\n".join(advice) or None,
    }


def cause_of(error: BaseException) -> Event:
    if "UncapturedHigherOrderOpError" in kinds_of(error):  # A break where none may be, as in a branch of torch.cond.
        error = size_events.wrapped_in(error, "Unsupported") or error
    if kinds_of(error) & BREAKS:
        event = _break(dynamo_breaks.message_of(error).partition(CHAINED)[0])
        # These have a sentence where the others have a type.
        is_untyped = kinds_of(error) & {"UserError", "StepUnsupported"}
        return event | {"reason": reason_from(type(error).__name__)} if is_untyped else event
    inner = getattr(error, "inner_exception", error)
    is_own = type(error).__module__.startswith("torch._dynamo")
    explanation = str(inner).partition("Explanation: ")[2]
    return {
        "event": "InnerError",
        "reason": reason_from(type(error).__name__ if is_own else "InternalTorchDynamoError"),
        "message": "the backend failed" if inner is not error else "Dynamo failed to trace this",
        "detail": f"{type(inner).__name__}: {first_line(explanation or inner)}",
    }


def _tensor_facts(value: Any) -> Facts | None:
    if not issubclass(type(value), torch.Tensor):
        return None
    with torch._C.DisableTorchFunction():
        is_dense = value.layout == torch.strided and not value.is_nested
        layout = value.device, value.requires_grad, value.is_inference(), is_dense and value.is_contiguous()
        return {"shape": () if value.is_nested else tuple(value.shape), "dtype": value.dtype, "layout": layout}


def _needs_caller(executor: Any, event: Event) -> bool:
    """Whether a break is at an object that Dynamo follows only if it has seen it made, as it would when inlining."""
    if executor.parent is not None:
        return False
    if executor.f_code.co_varnames[:1] == (".0",) and event["reason"] == RELEASE.iterator_break:
        return bool(executor.current_instruction.opname == "FOR_ITER")
    return event["reason"] == "unsupported_context_manager" and "_GeneratorContextManager" in (event["detail"] or "")


def _place_nested_call(instructions: list[Any], offsets: list[int]) -> None:
    """With nested graph breaks, a prologue resumes the callee that broke, and then jumps to just after its call."""
    prologue = instructions[: offsets.index(next(offset for offset in offsets if offset >= 0))]
    names = [each.argval for each in prologue if each.opname.startswith("LOAD_FAST")]
    jumps = [each for each in prologue if each.opname == "JUMP_FORWARD"]
    calls = [index for index, each in enumerate(prologue) if each.opname.startswith("CALL")]
    if "__nested_resume_fns" in names and jumps and calls:
        after = next(index for index, each in enumerate(instructions) if each is jumps[-1].target)
        offsets[calls[-1]] = offsets[after - 1]


def is_frameworks_own() -> bool:
    """Whether torch is using Dynamo as a tool, as for an eager `torch.cond`, with a backend that it depends on."""
    if RELEASE.marks_own_compiles:
        return bool(torch.compiler.is_exporting() or torch._higher_order_ops.utils._in_hop_compile())
    return bool(torch.compiler.is_exporting() or torch._dynamo.config.allow_empty_graphs)  # Set for such a compile.


class Dynamo(Reader):
    name = "dynamo"
    needs = (
        "bytecode_transformation.cleaned_instructions",
        "resume_execution.ContinueExecutionCache.generated_code_metadata",
        "eval_frame.skip_code",
        "utils.ExactWeakKeyDictionary",
    )

    def __init__(self, translator: ModuleType) -> None:
        self.symbols = Symbols()
        # For the code that this translation has met, by its id: the code itself, its original and its offsets.
        self.met: dict[int, tuple[CodeType, CodeType, list[int]]] = {}
        self.node_offsets = weakref.WeakKeyDictionary[Any, int]()
        self.history = dynamo_history.History(self.symbols, self.node_offsets.get, self.graph)
        self.settings: dict[str, dynamo_guards.Settings] = {}  # As each compilation began, by its id.
        self.latest_settings: dynamo_guards.Settings = {}
        super().__init__(translator)
        self.recompiles = Recompiles(self.port, torch, _tensor_facts)
        self.sizes = dynamo_sizes.Sizes(self)
        self.breaks = dynamo_breaks.Breaks(self.port, self.break_accepted)

    def hooks(self) -> Iterator[Hook]:
        port, tracer = self.port, "symbolic_convert.InstructionTranslatorBase"
        yield Hook("eval_frame._callback_from_stance", port.hook, (self.callback_chosen,))
        yield Hook("convert_frame._compile", port.hook_translation, (self.compile_begins, self.compile_ended))
        for path in RELEASE.whole_captures:
            yield Hook(path, port.hook_translation, (self.capture_begins, self.capture_ended))
        yield Hook(f"convert_frame.{REASONS}", port.hook, (None, self.guards_failed))
        # The stance "fail_on_recompile" looks this function up in its own module, and starts no compilation.
        yield Hook(f"guards.{REASONS}", port.hook_translation, (self.refusal_begins, self.refusal_ended))
        yield Hook(f"{tracer}.step", port.hook_step)
        yield from self.breaks.hooks()
        yield Hook("guards.CheckFunctionManager.__init__", port.hook, (None, self.guards_built))
        yield Hook("output_graph.OutputGraph.call_user_compiler", port.hook, (self.backend_begins, self.backend_ended))
        yield Hook("side_effects.SideEffects.mutation", port.hook, (self.history.note_change,))
        yield Hook("side_effects.SideEffects.store_attr", port.hook, (self.history.note_change,))
        yield Hook("variables.tensor.TensorVariable.set_name_hint", port.hook, (self.history.note_name,))
        yield Hook("output_graph.SubgraphTracer.create_node", port.hook, (None, self.node_created))
        yield from self.sizes.hooks()

    def prepare(self) -> None:
        self.resumptions = self.find("resume_execution.ContinueExecutionCache.generated_code_metadata")
        self.instructions_of = self.find("bytecode_transformation.cleaned_instructions")
        self.stances = contextlib.ExitStack()
        self.code_offsets = self.find("utils.ExactWeakKeyDictionary")()  # Hashing a code object is slow.
        _imports.hide_from_dynamo()

    # ---- Frames ----

    def original(self, code: CodeType) -> CodeType:
        resumption = self.resumptions.get(code)
        return resumption.code if resumption else code

    def identify(self, executor: Any) -> tuple[CodeType, Role]:
        if executor.parent is None:
            self.sizes.attempt_begins(executor.output.shape_env)
        met = self.met.get(id(executor.f_code))
        return met[1] if met else self.original(executor.f_code), ROOT if executor.parent is None else CALLEE

    def offsets(self, executor: Any) -> list[int]:
        code = executor.f_code
        met = self.met.get(id(code))
        if met is None:
            met = self.met[id(code)] = code, self.original(code), self.code_offsets.get(code) or self.align(executor)
        return met[2]

    def align(self, executor: Any) -> list[int]:
        """A resume function is a prologue, and then all of the original's instructions."""
        code = executor.f_code
        resumption = self.resumptions.get(code)
        # When it has finished, the list that an executor had holds the generated code.
        instructions = executor.instructions if executor is self.port.innermost() else self.instructions_of(code)
        originals = resumption.instructions if resumption else instructions
        offsets = _core.align(self.original(code), list(map(NAME_AND_PLACE, originals)))
        offsets = self.code_offsets[code] = [-1] * (len(instructions) - len(originals)) + offsets
        _place_nested_call(instructions, offsets)
        return offsets

    def position(self, executor: Any) -> tuple[int | None, int | None, list[Any]]:
        return POSITION(executor)

    def locals(self, executor: Any) -> dict[str, Any]:
        return bound(dynamo_state.Values(executor, self.symbols).of_locals())

    def globals(self, executor: Any) -> dict[str, Any]:
        return dynamo_state.Values(executor, self.symbols).of_globals()

    def values(self, executor: Any, variables: list[Any]) -> list[Any]:
        return list(map(dynamo_state.Values(executor, self.symbols).of, variables))

    def snapshot_frame(self, executor: Any, operands: list[Any], afresh: bool) -> tuple[dict[str, Any], list[Any]]:
        return self.history.frame(executor, operands, afresh)

    def snapshot_graph(self, executor: Any) -> Graph:
        return self.history.graph(executor)

    def symbol(self, value: Any) -> str | None:
        return value.symbol if issubclass(type(value), TracedArray) else self.symbols.get(id(value))

    def graph(self, executor: Any) -> Graph:
        graph = dynamo_state.graph_of(executor.output, self.original(self.port.root().f_code), self.node_offsets.get)
        graph["guards"] += shape_env.guard_rows(executor.output.shape_env)
        return graph | shape_env.graph_parts(executor.output.shape_env)

    def evaluating(self, begins: bool) -> None:
        if begins:
            self.stances.enter_context(torch.compiler.set_stance("force_eager"))
        else:
            self.stances.close()

    # ---- Events ----

    def callback_chosen(self, callback: Any) -> None:
        """Dynamo does this on entering a compiled function, and with no callback on entering a disabled one."""
        if callback is not None:
            self.recompiles.call_begins(sys._getframe(1))
            self.port.called(self.is_step)

    def is_step(self) -> bool:
        return not is_frameworks_own() and self.recompiles.is_outermost()

    def backend_begins(self, output: Any, *rest: Any, **named: Any) -> None:
        if self.port.skips_backends() and not output.export and not is_frameworks_own():
            output.compiler_fn = self.find("lookup_backend")("eager")
        self.port.backend(True)

    def backend_ended(self, *arguments: Any, **named: Any) -> None:
        self.port.backend(False)

    def start_afresh(self) -> None:
        self.latest_settings = dynamo_guards.current_settings()
        self.symbols.clear()
        self.met.clear()
        self.history.forget()

    def capture_begins(self, model: Any, *rest: Any, **named: Any) -> tuple[CodeType, bool, None]:
        self.start_afresh()
        self.sizes.compile_begins("")
        return self.find("convert_frame.get_traced_fn")(model)[0].__code__, False, None

    def capture_ended(self, outcome: Any, *rest: Any, **named: Any) -> None:
        """An export builds no guards as it captures, so its graph is still open."""
        self.history.forget()
        if isinstance(outcome, Exception):
            self.report_ending(outcome)
            self.port.fail()
        elif not isinstance(outcome, BaseException) and (root := self.port.root()) is not None:
            self.port.finish(self.graph(root))
        self.met.clear()

    def compile_begins(self, code: CodeType, *rest: Any, **named: Any) -> tuple[CodeType, bool, None]:
        self.start_afresh()
        self.sizes.compile_begins(str(named.get("compile_id")))
        self.recompiles.frame_begins(code, str(named.get("compile_id")), rest[1])
        self.sizes.note_call(code, rest[1], self.recompiles.inputs())
        return self.original(code), code in self.resumptions, None

    def guards_failed(self, outcome: Any, entries: Any, frame: Any, *rest: Any, **named: Any) -> None:
        if isinstance(outcome, Exception):  # config.error_on_recompile
            outcome = re.split(r"\n\s*- (?=\S*\d+/\d+: )", str(outcome))[1:]
        if isinstance(outcome, list) and outcome and not named.get("skip_logging"):
            self.report_miss(outcome, frame)

    def report_miss(self, texts: list[str], frame: Any) -> None:
        """`texts` has the failure of each entry of the frame's cache."""
        code = frame.f_code
        start = place(code.co_filename, code.co_firstlineno, self.original(code).co_name)
        failures = {text.partition(": ")[0]: text for text in texts}
        entry = self.recompiles.nearest(code, list(failures))
        miss = dynamo_guards.miss_of(failures[entry], frame, self.settings)
        miss = self.sizes.constraint_behind(miss, entry, frame) or miss
        miss = miss if "file" in miss else miss | start | {"at_function": True}
        event = self.recompiles.explain(miss, code, entry, frame.f_locals)
        self.sizes.advise(event, miss, entry, frame, self.recompiles.changes_since(code, entry))
        self.port.miss(event)

    def refusal_begins(self, entries: Any, frame: Any, *rest: Any, **named: Any) -> tuple[CodeType, bool, None]:
        self.recompiles.frame_begins(frame.f_code, None, frame.f_locals)
        return self.original(frame.f_code), frame.f_code in self.resumptions, None

    def refusal_ended(self, outcome: Any, entries: Any, frame: Any, *rest: Any, **named: Any) -> None:
        if isinstance(outcome, list) and outcome:
            self.report_miss(outcome, frame)
            self.port.fail()

    def causes_of(self, error: BaseException) -> list[Event]:
        """There is one, unless several lines contradict what was declared of the sizes."""
        root = self.port.root()
        if root is None:
            return [cause_of(error)]
        ledger = shape_env.ledger_of(root.output.shape_env)
        if violation := size_events.wrapped_in(error, "ConstraintViolationError"):
            return size_events.violations(ledger, violation)
        event = size_events.unanswered(ledger, error, lambda: self.graph(root)["statements"])
        return [event or cause_of(error)]

    def report_ending(self, error: BaseException) -> None:
        for event in self.causes_of(error):
            self.port.report_unexplained(event)
            if event["reason"] == "constraint_violated":
                self.port.fail()

    def node_created(self, node: Any, *rest: Any, **named: Any) -> None:
        if isinstance(node, torch.fx.Node) and node.op.startswith("call_"):
            self.note_offset(node, self.port.innermost())
            self.port.operation(dynamo_state.operation_name(node))

    def note_offset(self, node: Any, executor: Any) -> None:
        """The executor's pointer has already moved past the instruction that makes the node."""
        if executor is not None and executor.instruction_pointer:
            if (offset := self.offsets(executor)[executor.instruction_pointer - 1]) >= 0:
                self.node_offsets[node] = offset

    def guards_built(self, outcome: Any, *rest: Any, **named: Any) -> None:
        if outcome is None and (root := self.port.root()) is not None:
            self.history.forget()
            self.settings[str(torch._guards.CompileContext.current_compile_id())] = self.latest_settings
            self.sizes.compiled(root.output.shape_env)
            self.port.finish(self.graph(root))

    def failure(self, error: BaseException) -> object:
        return dynamo_breaks.failure_of(error)

    def break_accepted(self, executor: Any, cause: BaseException | str, abandons: bool) -> None:
        events = [_break(cause) if isinstance(cause, str) else self.causes_of(cause)[0]]
        if abandons:
            events.append(frame_abandoned() | self.place_of(executor))
        self.note_if_exposed(executor, events[0])
        self.port.report(events, None if isinstance(cause, str) else self.failure(cause))

    def note_if_exposed(self, executor: Any, event: Event) -> None:
        if _needs_caller(executor, event) and self.port.breaks_above():
            event["incidental"] = True

    def place_of(self, executor: Any) -> dict[str, Any]:
        return place(executor.f_code.co_filename, executor.lineno, self.original(executor.f_code).co_name)

    def step_failed(self, executor: Any, error: Exception) -> None:
        kinds = kinds_of(error)
        if executor.parent is not None or "RestartAnalysis" in kinds:
            return
        if "SkipFrame" in kinds and str(error).startswith(IN_LOOP):  # The break itself has been logged.
            event = frame_skipped("graph break in loop") | self.place_of(executor)
            self.port.report([event | {"incidental": True}], error)
            return
        if "SkipFrame" in kinds:
            is_empty = IS_EMPTY.search(str(error))
            message = "there is nothing to compile" if is_empty else first_line(error) or "Dynamo skips this frame"
            reason = "no_operations" if is_empty else "frame_skipped"
            self.port.report([fallback(reason, message) | {"incidental": True}], error)
            return
        events = self.causes_of(error)[:1]
        if kinds & BREAKS and not (executor.one_graph or executor.error_on_graph_break):
            _, chained, last = dynamo_breaks.message_of(error).rpartition(CHAINED)
            events.append(frame_skipped(first_line(last) if chained else None) | self.place_of(executor))
        self.note_if_exposed(executor, events[0])
        self.port.report(events, self.failure(error))

    def compile_ended(self, outcome: Any, code: CodeType, *rest: Any, **named: Any) -> None:
        """For what goes wrong before the first step or after the last."""
        self.history.forget()
        self.breaks.forget()
        self.met.clear()
        kinds = kinds_of(outcome)
        if kinds & {"FailOnRecompileLimitHit", "RecompileLimitExceeded"} or getattr(outcome, "gb_type", "") == LIMIT:
            self.port.limit(self.original(code), recompile_limit())
        elif isinstance(outcome, Exception) and "RecompileError" not in kinds:
            self.report_ending(outcome)
        if isinstance(outcome, Exception) and self.reaches_program(kinds, one_graph=rest[5]):
            self.port.fail()

    def reaches_program(self, kinds: frozenset[str], one_graph: bool) -> bool:
        """Whether Dynamo raises an exception of a translation, where it might have run the frame eagerly."""
        root = self.port.root()
        if one_graph or (root is not None and root.error_on_graph_break):
            return True
        return not (kinds & {*BREAKS, "RecompileLimitExceeded", "SkipFrame"} or self.find("config").suppress_errors)
