"""Checks the calls of `torch.compile`, with any backend.

Dynamo's wrapper of a function turns frame evaluation on and calls the function. The check takes that function's place
in the wrapper's closure, so the wrapper stays the object that the program and Dynamo know. Each graph's compiled code
is wrapped too, to note what a call runs and to let a trial run the graph itself.
"""

import contextlib
import functools
import itertools
import threading
import types
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch
import torch._functorch.config
from torch._C._dynamo.eval_frame import set_eval_frame

from sotdb._check import names
from sotdb._check.changes import Baseline
from sotdb._check.checker import Checker
from sotdb._check.dynamo_graph import DynamoGraph
from sotdb._check.outcome import Aspect, Call, Difference, Outcome
from sotdb._check.translator import Compiled, Fault, Gap, Scrutiny
from sotdb._debugger import arrays
from sotdb._fx import checking
from sotdb._trial.journal import Part
from sotdb._trial.tracer import exempt
from sotdb.adapters.dynamo import is_frameworks_own

_thread = threading.local()  # Its `compiled` is the call in progress.


class Run:
    """One run of a graph. Its `inputs` are the program's own, which may change afterwards."""

    def __init__(self, graph: DynamoGraph, inputs: tuple[Any, ...], copies: bool) -> None:
        self.graph, self.inputs, self.versions = graph, inputs, checking.versions(inputs)
        self.can_be_rerun = not graph.is_exact and graph.can_be_rerun(inputs)
        self.copies = checking.copies(inputs) if copies and self.can_be_rerun else None
        self.settings = checking.Settings.current()
        self.outputs: list[Any] | None = None  # Copies.
        self.written: list[torch.Tensor] = []

    def finish(self, outputs: Any) -> None:
        versions = checking.versions(self.inputs)
        self.written = [each for each, old, new in zip(self.inputs, self.versions, versions) if old != new]
        if self.can_be_rerun and isinstance(outputs, (tuple, list)):
            self.outputs = list(map(arrays.copy_of, outputs))

    def has_inputs_of(self, other: "Run") -> bool:
        """Whether the copies that another run has made show this run's inputs too."""
        if other.graph is not self.graph or other.copies is None or self.written:
            return False
        pairs = zip(self.inputs, other.copies)
        return all(torch.equal(one, copy) if torch.is_tensor(one) else one == copy for one, copy in pairs)


class DynamoCall(Compiled):
    translator, graph_words = "dynamo", "Dynamo's graph"
    excuses_rounding = True

    def __init__(self, call: Call, callback: Any, tolerance: float) -> None:
        super().__init__(call, call.function)
        self.callback, self.tolerance = callback, tolerance
        self.scrutiny = Scrutiny.NEW_GRAPHS
        self.runs: list[Run] = []
        self.trial_runs: list[Run] = []
        self.new_graphs: list[DynamoGraph] = []
        self.is_on_trial = False

    def run(self, scrutiny: Scrutiny) -> Any:
        self.scrutiny, _thread.compiled = scrutiny, self
        set_eval_frame(self.callback)
        try:
            return self.function(*self.call.arguments, **self.call.keywords)
        finally:
            set_eval_frame(None)
            _thread.compiled = None

    def _note_trial_run(self, graph: DynamoGraph, inputs: tuple[Any, ...]) -> None:
        self.trial_runs.append(Run(graph, inputs, copies=True))

    def run_graph(self, graph: DynamoGraph, inputs: tuple[Any, ...]) -> Any:
        if self.is_on_trial:
            exempt(self._note_trial_run, graph, inputs)
            return graph.module.forward(*inputs)
        is_new = graph in self.new_graphs and not any(run.graph is graph for run in self.runs)
        if self.scrutiny is Scrutiny.NEW_GRAPHS and not is_new:
            return graph.compiled(*inputs)
        self.runs.append(run := Run(graph, inputs, copies=self.scrutiny is not Scrutiny.CALL))
        run.finish(outputs := graph.compiled(*inputs))
        return outputs

    def is_own_failure(self, error: BaseException) -> bool:
        is_simulated = isinstance(error, torch._dynamo.exc.ObservedException)
        return type(error).__module__.startswith(("torch._dynamo", "torch._inductor", "torch.fx")) and not is_simulated

    def stray_writes(self, outcome: Outcome) -> Iterator[Difference]:
        written = {names.memory_of(each): each for run in self.runs for each in run.written}
        places = (each.place for each in outcome.effects if written and each.place.key is Part.ELEMENTS)
        for memory in written.keys() - {names.memory_of(place.owner) for place in places}:
            if name := self.call.names.get(memory):
                yield Difference(Aspect.EFFECT, f"`{name.text}`", "is written in place, which plain Python does not do")

    @contextlib.contextmanager
    def without_backend(self) -> Iterator[Callable[[], Any] | None]:
        self.trial_runs, self.is_on_trial, _thread.compiled = [], True, self
        caches_casts = torch.is_autocast_cache_enabled()

        def call() -> Any:
            exempt(torch.set_autocast_cache_enabled, caches_casts)  # A trial turns this off, and it has a guard.
            return self.function(*self.call.arguments, **self.call.keywords)

        set_eval_frame(False)  # Dynamo runs its cached code, and compiles none.
        try:
            yield call
        finally:
            torch.clear_autocast_cache()
            set_eval_frame(None)
            _thread.compiled = None

    def has_run_alike(self) -> bool:
        """Rounding may lead the program's call down another branch, but only after its first graph."""
        return [run.graph for run in self.trial_runs[:1]] == [run.graph for run in self.runs[:1]]

    def has_run_a_graph(self) -> bool:
        return bool(self.runs)

    def is_exact(self) -> bool:
        return all(run.graph.is_exact for run in self.runs)

    def check_graphs(self) -> Fault | Gap | None:
        """Each graph is run again. What it gave the program is compared too, as a second run may hide a fault."""
        tried = {run.graph for run in self.trial_runs}
        checks: list[tuple[Run, Any, Any]] = [(run, run.copies, None) for run in self.trial_runs]
        checks += [(run, run.copies or run.inputs, None) for run in self.runs if run.graph not in tried]
        for run, again in itertools.zip_longest(self.runs, self.trial_runs[: len(self.runs)]):
            if inputs := run.copies or (again and run.has_inputs_of(again) and again.copies):
                checks += [(run, inputs, run.outputs)] if run.outputs else []
        gap = None
        for run, inputs, outputs in checks:
            with run.settings.applied():
                verdict = run.graph.check(inputs or run.inputs, outputs, self.tolerance)
            if isinstance(verdict, Fault):
                return verdict
            gap = gap if gap and not gap.partly else verdict or gap
        return gap

    def number_inputs(self) -> Collection[str]:
        inputs = [each for run in self.runs for each in run.inputs]
        scalars = [each.item() for each in inputs if type(each) is torch.Tensor and each.dim() == 0 and each.is_cpu]
        return {repr(each) for each in (*inputs, *scalars) if type(each) in (int, float)}

    def baselines(self) -> list[Baseline]:
        return list({id(run.graph.baseline): run.graph.baseline for run in self.runs if run.graph.baseline}.values())

    def remember(self, baseline: Baseline) -> None:
        for graph in self.new_graphs:
            graph.baseline = baseline

    def hint(self, changed: str | None) -> str | None:
        if changed is None or changed.endswith(")"):
            return "move this line into a function under @torch.compiler.disable, and report it with 'sotdb reduce'"
        if changed.endswith("_hooks"):
            return "add hooks before the first call, or set torch._dynamo.config.skip_nnmodule_hook_guards = False"
        return "make the change before the first call, or call torch.compiler.reset() after it"


def _checked(checker: Checker, function: Any) -> Callable[..., Any]:
    def checked(*arguments: Any, **keywords: Any) -> Any:
        callback = set_eval_frame(None)  # None also in a trial, and where the program has turned compiling off.
        if callback is None or checker.is_busy() or is_frameworks_own() or _is_recomputing():
            set_eval_frame(callback)
            return function(*arguments, **keywords)
        try:
            return checker.call(DynamoCall(Call(function, arguments, keywords), callback, checker.tolerance))
        finally:
            set_eval_frame(callback)

    torch._dynamo.eval_frame.skip_code(checked.__code__)
    return checked


def _is_recomputing() -> bool:
    """Whether the call is a part of a backward pass, or is under vmap or the like."""
    return bool(torch._C._current_graph_task_id() >= 0 or torch._C._are_functorch_transforms_active())


def _check_wrapper(checker: Checker, wrapper: Any) -> None:
    free = wrapper.__code__.co_freevars if type(wrapper) is types.FunctionType else ()
    if "fn" not in free or "callback" not in free:  # A module or a class, whose function has been through here.
        return
    cell = wrapper.__closure__[free.index("fn")]
    if ahead := vars(wrapper).get("aot_compile"):  # It shares the cell, and needs the function itself.
        cells = tuple(types.CellType(cell.cell_contents) if each is cell else each for each in ahead.__closure__)
        vars(wrapper)["aot_compile"] = types.FunctionType(ahead.__code__, ahead.__globals__, closure=cells)
    cell.cell_contents = _checked(checker, cell.cell_contents)


def _noted(graph: DynamoGraph) -> Callable[..., Any]:
    def run(*inputs: Any) -> Any:
        compiled = getattr(_thread, "compiled", None)
        return graph.compiled(*inputs) if compiled is None else compiled.run_graph(graph, inputs)

    return run


def attach(checker: Checker) -> None:
    context, output_graph = torch._dynamo.eval_frame._TorchDynamoContext, torch._dynamo.output_graph.OutputGraph
    wrap, call_backend = context.__call__, output_graph._call_user_compiler

    @functools.wraps(wrap)
    def wrap_checked(self: Any, fn: Any) -> Any:
        wrapper = wrap(self, fn)
        if not self.export:
            _check_wrapper(checker, wrapper)
        return wrapper

    @functools.wraps(call_backend)
    def call_backend_checked(self: Any, module: torch.fx.GraphModule, inputs: list[Any]) -> Any:
        compiled = getattr(_thread, "compiled", None)
        if compiled is None or self.export or is_frameworks_own():
            return call_backend(self, module, inputs)
        graph = DynamoGraph(module, self.compiler_fn)
        graph.take(module, call_backend(self, module, inputs))
        compiled.new_graphs.append(graph)
        return _noted(graph)

    def note_compilation(*arguments: Any, **named: Any) -> None:
        """A registered callback would be lost at `torch._dynamo.reset()`."""
        if compiled := getattr(_thread, "compiled", None):
            compiled.has_compiled = True
        type(callbacks).run_start_callbacks(callbacks, *arguments, **named)

    # A backward graph is run twice, so it must not write over what was saved for it. The default holds in every thread.
    torch._functorch.config._config["donated_buffer"].default = False
    context.__call__, output_graph._call_user_compiler = wrap_checked, call_backend_checked
    callbacks = torch._dynamo.callback_handler
    callbacks.run_start_callbacks = note_compilation
