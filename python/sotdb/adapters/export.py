"""`torch.export`, and so also `draft_export` and `torch.onnx.export`, which call it.

One export is one translation. By default CPython runs the model's own code on fake tensors, so an executor is a real
frame (debugger/targets/adapter/python_steps.c). A strict export hands the model to Dynamo, whose adapter reports that
part as a translation inside this one. Under `sotdb explain`, each export is also surveyed (export_survey.py).
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

import torch

from sotdb import _core
from sotdb._debugger.traced_array import TracedArray
from sotdb.adapters import export_failures, export_state, python_frames, shape_env
from sotdb.adapters._common import Event, Graph, Hook, Reader, Role
from sotdb.adapters.export_call import ExportCall, is_model_code
from sotdb.adapters.export_survey import Findings, Survey

TRACER = "torch.fx.experimental.proxy_tensor._ModuleStackTracer"
PLACE = ("file", "line", "function", "end_line", "column", "end_column", "stack")


class Run:
    """One export in progress."""

    def __init__(self, call: ExportCall) -> None:
        self.call = call
        self.survey: Survey | None = None
        self.graph = export_state.GraphReader(call)
        self.values = export_state.Values(self.graph)
        self.recorded = export_state.RecordedValues(self.graph)
        self.failure = 0  # The id of the latest exception in a frame of the model, which must not be kept alive.
        self.unwound: dict[int, int] = {}  # By the id of a frame that has ended: the offset at which it failed.
        self.known: list[Event] = []  # What the export has failed on.


class Runs(threading.local):
    def __init__(self) -> None:
        self.stack: list[Run] = []


def _is_module_machinery(code: CodeType) -> bool:
    return code.co_filename.endswith("/torch/nn/modules/module.py")


class Export(Reader):
    name = "export"
    kin = "dynamo"
    needs = ("torch.utils._python_dispatch._disable_current_modes",)

    def __init__(self, translator: ModuleType) -> None:
        self.runs = Runs()
        self.surveyed: tuple[object, Findings] = None, {}  # The latest survey's outer call, and its findings.
        self.layouts: dict[int, tuple[CodeType, python_frames.Layout]] = {}  # By id, as hashing code is slow.
        self.modes = contextlib.ExitStack()
        super().__init__(translator)

    def hooks(self) -> Iterator[Hook]:
        yield Hook("_export", self.port.hook_translation, (self.export_begins, self.export_ended))
        yield Hook("_export", self.port.hook, (self.export_called,))
        yield Hook(f"{TRACER}.trace", self.port.hook_python, (self.trace_begins, self.trace_ended))
        yield Hook(f"{TRACER}.create_node", self.port.hook, (None, self.node_created))
        yield Hook("torch.fx.experimental.symbolic_shapes.ShapeEnv.__init__", self.port.hook, (None, self.env_made))

    def prepare(self) -> None:
        self.export = self.translator._export
        shape_env.listeners.append(self.constraint_added)

    @property
    def run(self) -> Run:
        return self.runs.stack[-1]

    # ---- Frames ----

    def follows(self, code: CodeType) -> bool:
        """Model code, and the `forward` of torch's own layers."""
        return is_model_code(code) or (code.co_name == "forward" and "/torch/nn/modules/" in code.co_filename)

    def is_outermost(self, frame: FrameType) -> bool:
        """Before and after the call of the model, torch runs more of its code, to take containers apart."""
        return frame.f_back is not None and _is_module_machinery(frame.f_back.f_code)

    def layout(self, frame: FrameType) -> python_frames.Layout:
        code = frame.f_code
        if id(code) not in self.layouts:
            self.layouts[id(code)] = code, python_frames.layout_of(code)
        return self.layouts[id(code)][1]

    def original(self, code: CodeType) -> CodeType:
        return code

    def identify(self, executor: FrameType) -> tuple[CodeType, Role]:
        return executor.f_code, Role.ROOT  # The frames are real, so one that has a caller has it on the stack.

    def offsets(self, executor: FrameType) -> list[int]:
        return self.layout(executor).offsets

    def position(self, executor: FrameType) -> tuple[int, int, list[Any]]:
        run = self.run
        run.values.forget()
        if (offset := run.unwound.pop(id(executor), None)) is not None:
            return offset // 2, offset // 2, []
        return python_frames.position(executor, self.layout(executor))

    def unwound_frames(self, error: BaseException) -> list[FrameType]:
        """The frames to follow that an exception has left, from the outermost in. They have no operands any more."""
        entries = [each for each in export_failures.traceback_entries(error) if self.follows(each.tb_frame.f_code)]
        self.run.unwound = {id(each.tb_frame): each.tb_lasti for each in entries}
        return [each.tb_frame for each in entries]

    def locals(self, executor: FrameType) -> dict[str, Any]:
        return self.run.values.of_names(python_frames.locals_of(executor))

    def globals(self, executor: FrameType) -> dict[str, Any]:
        return self.run.values.of_names(executor.f_globals)

    def values(self, executor: FrameType, variables: list[Any]) -> list[Any]:
        return self.run.values.of_each(variables)

    def snapshot_frame(self, executor: Any, operands: list[Any], afresh: bool) -> tuple[dict[str, Any], list[Any]]:
        values = self.run.recorded
        if afresh:
            values.forget()
        return values.of_names(python_frames.locals_of(executor)), values.of_each(operands)

    def graph(self, executor: FrameType) -> Graph:
        return self.run.graph.so_far()

    def symbol(self, value: Any) -> str | None:
        return value.symbol if issubclass(type(value), TracedArray) else self.run.graph.symbols.get(id(value))

    def evaluating(self, begins: bool) -> None:
        """An operation on a real tensor must not enter the graph."""
        if begins:
            self.modes.enter_context(torch.compiler.set_stance("force_eager"))
            self.modes.enter_context(export_state.without_modes())
        else:
            self.modes.close()

    # ---- Events ----

    def export_called(self, *arguments: Any, **named: Any) -> None:
        self.port.called(lambda: False)  # An export is no step that `--steps` counts.

    def export_begins(self, *arguments: Any, **named: Any) -> tuple[CodeType, bool, None]:
        call = ExportCall.of(self.export, arguments, named)
        is_surveyed = _core.surveys_exports() and not self.runs.stack and not self.is_retry(call)
        self.runs.stack.append(Run(call))
        self.run.survey = Survey(call) if is_surveyed else None
        return call.code, False, None

    def env_made(self, outcome: Any, env: Any, *rest: Any, **named: Any) -> None:
        if self.runs.stack:
            shape_env.ledger_of(env).spell = self.run.call.spelling()

    def constraint_added(self, env: Any, row: shape_env.Row) -> None:
        if self.port.innermost() is not None and env is self.run.graph.env:
            self.port.constrained(shape_env.ledger_of(env).announced - 1)

    def trace_begins(self, tracer: Any, *rest: Any, **named: Any) -> bool:
        """Returns whether to follow the frames. A strict export traces only Dynamo's graph in this way."""
        return not self.run.call.is_strict and self.run.graph.begin(tracer)

    def node_created(self, node: Any, tracer: Any, *rest: Any, **named: Any) -> None:
        if self.runs.stack and tracer is self.run.graph.tracer and isinstance(node, torch.fx.Node):
            self.run.values.forget()
            if (frame := self.port.innermost()) is not None and node.op.startswith("call_"):
                self.run.graph.note_place(node, frame, self.offsets(frame)[frame.f_lasti // 2])
                self.port.operation(export_state.operation_name(node))

    def failure(self, error: Exception) -> object:
        return error

    def step_failed(self, executor: FrameType, error: Exception) -> None:
        """The model may catch the exception, so it counts only when it ends the tracing."""
        self.run.failure = id(error)

    def trace_ended(self, outcome: Any, *rest: Any, **named: Any) -> None:
        """Reports a failure in its frames, before torch undoes what the model has stored in its attributes."""
        run = self.run
        if isinstance(outcome, Exception) and id(outcome) == run.failure and not export_failures.is_dynamos(outcome):
            run.values.forget()
            run.known = export_failures.events_of(outcome, run.call, lambda: run.graph.so_far()["statements"])
            self.port.report([{key: value for key, value in run.known[0].items() if key not in PLACE}], outcome)
            self.note_if_fatal()

    def note_if_fatal(self) -> None:
        if not self.run.call.has_retry:
            self.port.fail()

    def report_each(self, events: list[Event]) -> None:
        for event in events:
            self.port.report([event])
            self.note_if_fatal()

    def export_ended(self, outcome: Any, *arguments: Any, **named: Any) -> None:
        run = self.run
        try:
            self.layouts.clear()
            if isinstance(outcome, Exception):
                self.export_failed(run, outcome)
            elif isinstance(outcome, BaseException):
                return
            else:
                self.port.finish(None if run.call.is_strict else run.graph.finished(outcome))
            self.conclude(run)
        finally:
            self.runs.stack.pop()
            if run.survey is not None:
                run.survey.close()

    def export_failed(self, run: Run, error: Exception) -> None:
        self.port.finish(None)
        if not run.known:
            run.known = export_failures.events_of(error, run.call)
            self.report_each([] if export_failures.is_dynamos(error) else run.known)

    def conclude(self, run: Run) -> None:
        if run.survey is not None:
            obstacles, findings = self.port.unclocked(functools.partial(run.survey.conclude, run.known))
            self.report_each(obstacles)
            self.surveyed = run.call.outer_call, findings
            _core.note_export(findings)
        elif self.is_retry(run.call):
            self.surveyed[1]["exported"] = not run.known

    def is_retry(self, call: ExportCall) -> bool:
        """`torch.onnx.export` and `draft_export` may export several times. The survey of the first stands for all."""
        return call.outer_call is not None and call.outer_call == self.surveyed[0]
