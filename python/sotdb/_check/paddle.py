"""Checks the calls of Paddle SOT."""

import functools
import os
import threading
from collections.abc import Callable, Collection
from typing import Any

import paddle
from paddle.jit import sot
from paddle.jit.sot.symbolic import compile_cache

from sotdb import _trial
from sotdb._check.changes import Baseline
from sotdb._check.checker import Checker
from sotdb._check.outcome import Call
from sotdb._check.paddle_graph import Run
from sotdb._check.translator import Compiled, Fault, Gap, Scrutiny
from sotdb._debugger import arrays

_thread = threading.local()  # Its `compiled` is the call in progress.


class PaddleCall(Compiled):
    translator, graph_words = "paddle", "Paddle's graph"

    def __init__(self, call: Call, function: Callable[..., Any], tolerance: float) -> None:
        super().__init__(call, function)
        self.tolerance, self.scrutiny = tolerance, Scrutiny.NEW_GRAPHS
        self.runs: list[Run] = []
        self.new_graphs: list[Any] = []

    def run(self, scrutiny: Scrutiny) -> Any:
        self.scrutiny, _thread.compiled = scrutiny, self
        try:
            return super().run(scrutiny)
        finally:
            _thread.compiled = None

    def run_graph(self, call_graph: Callable[..., Any], graph: Any, inputs: Any) -> Any:
        if graph.is_first_call:
            self.has_compiled = True
            self.new_graphs.append(graph)
        elif self.scrutiny is Scrutiny.NEW_GRAPHS:
            return call_graph(graph, inputs)
        copies, restore_random_state = list(map(arrays.copy_of, inputs)), arrays.save_random_state()
        outputs = call_graph(graph, inputs)
        self.runs.append(Run(graph, copies, list(map(arrays.copy_of, outputs)), restore_random_state))
        return outputs

    def is_own_failure(self, error: BaseException) -> bool:
        return type(error).__module__.startswith("paddle.jit")

    def has_run_a_graph(self) -> bool:
        return bool(self.runs)

    def is_exact(self) -> bool:
        return not self.runs

    def check_graphs(self) -> Fault | Gap | None:
        return next(filter(None, (run.check(self.tolerance) for run in self.runs)), None)

    def has_unchecked_gradients(self) -> bool:
        """A backward pass through one of Paddle's graphs uses it up, so gradients are compared graph by graph."""
        return any(not each.stop_gradient for run in self.runs for each in run.outputs)

    def number_inputs(self) -> Collection[str]:
        return {repr(each.item()) for run in self.runs for each in run.inputs if each.ndim == 0}

    def baselines(self) -> list[Baseline]:
        return [run.graph.sotdb_baseline for run in self.runs if vars(run.graph).get("sotdb_baseline")]

    def remember(self, baseline: Baseline) -> None:
        for graph in self.new_graphs:
            graph.sotdb_baseline = baseline


def attach(checker: Checker) -> None:
    translate, call_graph = sot.symbolic_translate, compile_cache.FallbackWrapper.__call__

    @functools.wraps(translate)
    def translate_checked(fn: Any, **options: Any) -> Any:
        translated = translate(fn, **options)

        def checked(*arguments: Any, **keywords: Any) -> Any:
            if checker.is_busy():
                return (fn if _trial.is_running() else translated)(*arguments, **keywords)
            return checker.call(PaddleCall(Call(fn, arguments, keywords), translated, checker.tolerance))

        return checked

    def call_graph_checked(self: Any, inputs: Any) -> Any:
        compiled = getattr(_thread, "compiled", None)
        return call_graph(self, inputs) if compiled is None else compiled.run_graph(call_graph, self, inputs)

    paddle.framework.core.eval_frame_skip_file_prefix((os.path.dirname(os.path.dirname(__file__)) + os.sep + "_",))
    sot.symbolic_translate = sot.translate.symbolic_translate = translate_checked
    compile_cache.FallbackWrapper.__call__ = call_graph_checked
