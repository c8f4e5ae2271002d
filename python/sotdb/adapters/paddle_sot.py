"""Paddle SOT: where its executor keeps its frames and its graph, and when it reports an event."""

import dis
import os
import re
import sys
import types
from collections.abc import Iterator
from types import CodeType
from typing import Any

import paddle

from sotdb import _imports
from sotdb.adapters import paddle_breakpoints, paddle_events, paddle_guards, paddle_sizes, paddle_state
from sotdb.adapters._common import Event, Graph, Hook, Reader, Role, Symbols, bound, kinds_of, place, place_of
from sotdb.adapters.inputs import Facts
from sotdb.adapters.paddle_events import branch_event, chain_of, event_of, fallback, refusal_of
from sotdb.adapters.recompiles import Recompiles

EXECUTOR = "opcode_translator.executor"
CACHE = f"{EXECUTOR}.executor_cache.OpcodeExecutorCache"

REFLECTED = re.compile(r"__[ri]((?:true|floor)div|add|sub|mul|matmul|mod|pow|and|or|xor|[lr]shift)__")


def _tensor_facts(value: Any) -> Facts | None:
    if not issubclass(type(value), paddle.Tensor):
        return None
    return {"shape": tuple(value.shape), "dtype": value.dtype, "layout": value.stop_gradient}


class PaddleSot(Reader):
    """Paddle's instructions and statements are given an attribute `sotdb_origin`, which says where each came from."""

    name = "paddle"
    needs = (
        f"{CACHE}.MAX_CACHE_SIZE",
        f"{EXECUTOR}.executor_cache.CustomCode",
        f"{EXECUTOR}.variables.base.find_traceable_vars",
        "translate.eval_frame_callback",
        "opcode_translator.skip_files.no_skip_code",
        "opcode_translator.skip_files.skip_file_name_re",
        "utils.exceptions",
        "psdb.builtins",
        "BM.record_event",
        "opcode_translator.breakpoint.Breakpoint",
    )

    def __init__(self, translator: types.ModuleType) -> None:
        super().__init__(translator)
        self.symbols = Symbols()
        self.sizes = paddle_sizes.Sizes(self.port, self.place_here)

    def hooks(self) -> Iterator[Hook]:
        port, module = self.port, f"{EXECUTOR}.opcode_executor"
        yield Hook("translate.StepInfoManager.step_guard", port.hook, (self.call_begins,))
        yield Hook(f"{CACHE}.translate", port.hook_translation, (self.translation_begins, self.translation_ended))
        yield Hook(f"{CACHE}.lookup", port.hook, (None, self.looked_up))
        yield Hook(f"{module}.OpcodeExecutorBase.step", port.hook_step)
        yield Hook(f"{module}.OpcodeExecutor.check_code_simulatable", port.hook, (None, self.code_checked))
        yield Hook(f"{module}.OpcodeExecutor._break_graph_when_if", port.hook, (self.branch_breaks,))
        yield Hook(f"{module}.OpcodeExecutor._break_graph_when_call", port.hook, (self.call_breaks,))
        yield Hook(f"{module}.OpcodeExecutor.cleanup", port.hook, (self.executor_ends,))
        yield Hook(f"{module}.need_fallback", port.hook, (None, self.size_judged))
        yield Hook(f"{module}.get_instructions", port.hook, (None, self.instructions_read))
        yield Hook(f"{EXECUTOR}.pycode_generator.ResumeFunctionCreator.generate", port.hook, (None, self.generated))
        yield Hook("symbolic.statement_ir.StatementIR.add_statement", port.hook, (self.statement_added,))
        yield from (hook for hook in self.sizes.hooks() if self.has(hook.path))

    def prepare(self) -> None:
        # By the id of generated code, which Paddle keeps for ever: the user's code, and new offset -> its instruction.
        self.generated_code: dict[int, tuple[CodeType, dict[int, Any], CodeType]] = {}
        # By the code that was translated, and the name of a value: the instruction that first read it.
        self.first_reads: dict[CodeType, dict[str, Any]] = {}
        self.reads: dict[str, Any] = {}
        self.at_limit: set[CodeType] = set()
        self.top_frames: set[CodeType] = set()
        self.compiled = False
        self.recompiles = Recompiles(self.port, paddle, _tensor_facts)
        self.frame_callback = self.find("translate.eval_frame_callback")
        _imports.hide_from_paddle(os.path.dirname(__file__))
        paddle_breakpoints.Breakpoints(self)
        if self.port.skips_backends():
            os.environ["ENABLE_CINN_IN_DY2ST"] = "0"  # Paddle's compiler. Without it, a graph runs kernel by kernel.

    def reset(self) -> None:
        self.find(CACHE)().clear()
        self.top_frames.clear()
        self.at_limit.clear()

    # ---- Frames ----

    def original(self, code: CodeType) -> CodeType:
        return self.generated_code.get(id(code), (code,))[0]

    def instructions_read(self, instructions: Any, code: CodeType) -> None:
        """From Python 3.13 on, Paddle splits some instructions into two that have no offset."""
        origins = self.generated_code.get(id(code), (code, None))[1]
        offset, second_half = 0, False
        for instruction in instructions if isinstance(instructions, list) else ():
            if instruction.offset is not None:
                offset = instruction.offset
            elif second_half := not second_half:
                offset = next(
                    each.offset
                    for each in dis.get_instructions(code)
                    if each.offset > offset and each.opcode != dis.EXTENDED_ARG
                )
            instruction.sotdb_origin = offset if origins is None else origins.get(offset, -1)

    def generated(self, function: Any, creator: Any, *rest: Any, **named: Any) -> None:
        """The instructions that were copied have their new offsets by now."""
        if isinstance(function, types.FunctionType):
            origins = {each.offset: getattr(each, "sotdb_origin", -1) for each in creator.codegen._instructions}
            code = function.__code__
            self.generated_code[id(code)] = self.original(creator.codegen._origin_code), origins, code

    def identify(self, executor: Any) -> tuple[CodeType, Role]:
        code = executor.vframe.code
        if "OpcodeExecutor" in kinds_of(executor):
            return self.original(code), Role.ROOT
        return self.original(code), Role.LOOP if id(code) in self.generated_code else Role.CALLEE

    def offsets(self, executor: Any) -> list[int]:
        return [instruction.sotdb_origin for instruction in executor._instructions]

    def position(self, executor: Any) -> tuple[int, int, list[Any]]:
        """On Python 3.11 a CALL runs in the step of its PRECALL."""
        index, stack = executor.vframe.lasti - 1, list(executor.stack._data)
        if stack and (name := getattr(stack[-1], "debug_name", None)) and name not in self.reads:
            self.reads[name] = self.origin_of(executor, index - 1)
        return index, index + (executor._instructions[index].opname == "PRECALL"), stack

    def origin_of(self, executor: Any, index: int) -> tuple[CodeType, int]:
        return self.original(executor.vframe.code), executor._instructions[index].sotdb_origin

    def place_here(self) -> dict[str, Any]:
        executor = self.port.innermost()
        return _place_at(self.origin_of(executor, executor.vframe.lasti - 1))

    def symbol(self, value: Any) -> str | None:
        return super().symbol(value) or self.symbols.get(id(value))

    def locals(self, executor: Any) -> dict[str, Any]:
        values = paddle_state.Values(executor._graph, self.symbols)
        return bound({name: values.of(each) for name, each in (executor.vframe.locals | executor.vframe.cells).items()})

    def globals(self, executor: Any) -> dict[str, Any]:
        proxy = executor.vframe.globals.proxy
        values = paddle_state.Values(executor._graph, self.symbols)
        return bound({name: values.current(each) for name, each in proxy.original_data.items()} | values.writes(proxy))

    def values(self, executor: Any, variables: list[Any]) -> list[Any]:
        return list(map(paddle_state.Values(executor._graph, self.symbols).of, variables))

    def evaluating(self, begins: bool) -> None:
        eager = self.find(f"{EXECUTOR}.executor_cache.CustomCode")(None, True)
        self.find("translate").eval_frame_callback = (lambda frame, **named: eager) if begins else self.frame_callback

    # ---- Graphs ----

    def statement_added(self, sir: Any, statement: Any) -> None:
        if (executor := self.port.innermost()) is not None:
            statement.sotdb_origin = self.origin_of(executor, executor.vframe.lasti - 1)
            self.port.operation(_operation_name(statement.name))

    def graph(self, executor: Any) -> Graph:
        graph, root = executor._graph, self.port.root()
        sir = graph.sir_builder.current_sir
        variables = {each.var_name: each for each in graph.side_effects.mutable_variables if "meta" in vars(each)}
        types = {symbol: paddle_state.type_of(variable.meta) for symbol, variable in variables.items()}
        statements = [
            paddle_state.statement_row(each, types) | _place_at(getattr(each, "sotdb_origin", None))
            for each in sir.statements
        ]
        inputs: dict[str, Any] = {}
        written: set[str] = set()
        for row in statements:
            inputs.update((symbol, variables.get(symbol)) for symbol in row["operands"] if symbol not in written)
            written.update(row["results"])
        return {
            "name": sir.name,
            **place_of(self.original(root.vframe.code)),
            "inputs": [
                {"symbol": symbol, "source": getattr(variable, "debug_name", None), "type": types.get(symbol)}
                for symbol, variable in inputs.items()
            ],
            "statements": statements,
            "guards": self.guards(graph, root.guard_fn),
            **self.sizes.graph_parts(graph),
        }

    def guards(self, graph: Any, finished: Any) -> list[dict[str, Any]]:
        """Building the guard early would make variables, so until the end only what it will check is listed."""
        if finished is not None:
            return [{"text": paddle_guards.readable(clause)} for clause in paddle_guards.clauses_of(finished)]
        traceable = self.find(f"{EXECUTOR}.variables.base.find_traceable_vars")
        rows = []
        for variable in traceable([*graph.input_variables, *graph._global_guarded_variables]):
            source = variable.debug_name
            kind = paddle_state.type_of(vars(variable).get("meta")) or type(variable).__name__.removesuffix("Variable")
            text = f"{source or type(variable.tracker).__name__.removesuffix('Tracker')}: {kind}"
            rows.append({"text": text, "source": source, **_place_at(self.reads.get(source) if source else None)})
        return rows

    def size_judged(self, too_small: Any, result: Any) -> None:
        self.compiled = too_small is False
        if too_small is True:
            sir = result[1][0]
            hint = "graphs of fewer operations than MIN_GRAPH_SIZE are not compiled; set that variable to change this"
            event = fallback("graph_too_small", "the graph is too small to compile, so it runs eagerly", hint=hint)
            if not sir.statements:
                event = fallback("no_operations", "there is nothing to compile")
            self.port.report([event | {"incidental": True}])

    def executor_ends(self, executor: Any) -> None:
        """Paddle collects garbage next, and must find the frames free."""
        is_complete = self.compiled and executor.guard_fn is not None and self.port.root() is executor
        graph = self.graph(executor) if is_complete else None
        self.sizes.translation_ends()
        self.port.finish(graph)

    # ---- Events ----

    def call_begins(self, manager: Any, code: CodeType) -> None:
        """Paddle passes over some frames in C, where no hook can see it."""
        self.recompiles.call_begins(sys._getframe(1))
        self.port.called(self.recompiles.is_outermost)
        if code in self.top_frames:
            return
        self.top_frames.add(code)
        skips = self.find("opcode_translator.skip_files")
        if skips.skip_file_name_re.match(code.co_filename) and code not in skips.no_skip_code:
            self.port.limit(code, paddle_events.library_frame())
        elif refusal := refusal_of(code):
            self.port.limit(code, refusal)

    def translation_begins(self, cache: Any, frame: Any, **named: Any) -> tuple[CodeType, bool, Event | None]:
        code, miss, event = frame.f_code, None, None
        entries = cache.cache[code][0] if code in cache.cache else []
        self.recompiles.frame_begins(code, len(entries), frame.f_locals)
        if entries:
            entry = self.recompiles.nearest(code, list(reversed(range(len(entries)))))
            miss, source = paddle_guards.guard_miss(entries[entry][1], frame)
            if miss["reason"] not in ("shape_changed", "dtype_changed") and source:
                miss |= _place_at(self.first_read(code, source))
            miss = self.sizes.constraint_behind(miss, code) or miss
            event = self.recompiles.explain(miss, code, entry, frame.f_locals)
        self.sizes.translation_begins(code, miss, event)
        self.symbols.clear()
        self.reads = self.first_reads[code] = {}
        self.compiled = False
        return self.original(code), id(code) in self.generated_code, event

    def first_read(self, code: CodeType, source: str) -> tuple[CodeType, int] | None:
        """Where the last translation read the value, or else the nearest value that holds it."""
        reads = self.first_reads.get(code, {})
        holders = (name for name in reads if source.startswith((f"{name}.", f"{name}[")))
        return reads.get(source) or reads.get(max(holders, key=len, default=""))

    def translation_ended(self, outcome: Any, *rest: Any, **named: Any) -> None:
        if isinstance(outcome, Exception):
            self.port.report_unexplained(event_of(outcome))
            self.port.fail()

    def looked_up(self, outcome: Any, cache: Any, frame: Any, entries: list[Any], *rest: Any, **named: Any) -> None:
        """A full cache gives an answer that is none of its entries, and has no code."""
        if getattr(outcome, "code", True) is not None or outcome.disable_eval_frame or frame.f_code in self.at_limit:
            return
        if all(outcome is not entry[0] for entry in entries):
            self.at_limit.add(frame.f_code)
            spent = "is full" if len(entries) >= cache.MAX_CACHE_SIZE else "has used up its compile time"
            self.port.limit(self.original(frame.f_code), paddle_events.recompile_limit(spent))

    def code_checked(self, outcome: Any, executor: Any) -> None:
        if isinstance(outcome, Exception):
            self.report(outcome)

    def branch_breaks(self, executor: Any, value: Any, instruction: Any) -> None:
        self.port.report([branch_event(instruction.opname)])

    def call_breaks(self, *arguments: Any, **named: Any) -> None:
        if error := sys.exception():
            self.report(error)

    def failure(self, error: BaseException) -> object:
        return chain_of(error)[0]

    def step_failed(self, executor: Any, error: Exception) -> None:
        """Callers undo the callee's work, so a break is reported at once. Other exceptions may yet be caught."""
        if kinds_of(error) & {"BreakGraphError", "FallbackError"} or "OpcodeExecutor" in kinds_of(executor):
            self.report(error, executor)

    def report(self, error: BaseException, executor: Any = None) -> None:
        cause = chain_of(error)[0]
        opname = "" if executor is None else executor._instructions[executor.vframe.lasti - 1].opname
        events = [vars(cause).setdefault("sotdb_event", event_of(cause, opname))]  # As its own instruction saw it.
        if "FallbackError" in kinds_of(error) and "OpcodeExecutor" in kinds_of(executor) and cause is not error:
            where = _place_at(self.origin_of(executor, executor.vframe.lasti - 1))
            events.append(paddle_events.frame_abandoned() | where)
        self.port.report(events, cause)


def _operation_name(name: str) -> str:
    """As `break op` knows it under the other translators: `add` for `__radd__`, and `gelu` for a private `_gelu`."""
    last = name.rpartition(".")[2]
    return reflected[1] if (reflected := REFLECTED.fullmatch(last)) else last.lstrip("_").removesuffix("__")


def _place_at(origin: tuple[CodeType, int] | None) -> dict[str, Any]:
    if origin is None or origin[1] < 0:
        return {"offset": None}
    code, offset = origin
    line = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    return {"offset": offset, **place(code.co_filename, line, code.co_name)}
