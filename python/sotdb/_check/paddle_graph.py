"""One run of a graph of Paddle SOT's, compared with its statements, which Paddle's own interpreter can run eagerly."""

import copy
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import paddle
from paddle.jit.sot.symbolic import interpreter
from paddle.jit.sot.symbolic.statement_ir import Symbol

from sotdb import _trial
from sotdb._check import hooks
from sotdb._check.outcome import are_one_state
from sotdb._check.translator import RANDOM, Fault, Gap
from sotdb._core import CommandError
from sotdb._debugger import arrays, closeness
from sotdb._debugger.bisection import bisect
from sotdb._trial.journal import Journal
from sotdb._trial.tracer import EXEMPT, Tracer


class Observed(NamedTuple):
    outputs: list[Any]
    gradients: list[Any]
    draws: bool = False  # Random numbers.


class _InterpreterTracer(Tracer):
    def enter(self, frame: types.FrameType) -> dict[int, Any]:
        """Paddle's interpreter counts the operations of the static program, which only reads."""
        return EXEMPT if frame.f_code is interpreter.opnum_in_program.__code__ else super().enter(frame)


def _gradients(outputs: list[Any], leaves: list[Any]) -> list[Any]:
    """Of a sum of the outputs with fixed, uneven weights."""
    roots = [each for each in outputs if isinstance(each, paddle.Tensor) and not each.stop_gradient]
    if not (roots and leaves) or paddle.distributed.is_initialized():
        return []
    steps = [paddle.arange(1, root.size + 1, dtype="float32") + number for number, root in enumerate(roots)]
    weights = [paddle.sin(each * 2.4).reshape(root.shape).astype(root.dtype) for each, root in zip(steps, roots)]
    found = hooks.undone(functools.partial(paddle.grad, roots, leaves, weights, allow_unused=True))
    return [paddle.zeros_like(leaf) if each is None else each for each, leaf in zip(found, leaves)]


def _difference(expected: Observed, actual: Observed, tolerance: float) -> str | None:
    for subject, right, found in zip(("the result", "the gradient of an input"), expected, actual):
        for pair in zip(right, found):  # type: ignore[call-overload]
            if isinstance(pair[0], paddle.Tensor) and (text := closeness.difference(pair[0], pair[1], tolerance)):
                return f"{subject} {text}"
    return None


class Run(NamedTuple):
    graph: Any  # Paddle's FallbackWrapper.
    inputs: list[Any]  # Copies, as are the outputs.
    outputs: list[Any]
    restore_random_state: Callable[[], None]  # To what it was before the run.

    @property
    def _holder(self) -> Any:
        return inspect.getclosurevars(self.graph.compiled_fn.dygraph_function).nonlocals["parameters_holder"]

    def _state(self) -> list[Any]:
        """The parameters and buffers that the graph uses."""
        layers = [each.layer() for each in self.graph.SIR.statements if each.type == "layer"]
        held = [self._holder.get(symbol.name) for symbol in self.graph.SIR.params]
        tensors = (*held, *(each for layer in layers for each in (*layer.parameters(), *layer.buffers())))
        return list({id(each): each for each in tensors}.values())

    def _prefix(self, length: int | None) -> Any:
        """A function of the inputs: the graph, or its first statements, which return all that they make."""
        sir, holder = copy.copy(self.graph.SIR), self._holder
        if length is not None:
            sir.statements = sir.statements[:length]
            made = paddle.utils.flatten([each.outputs for each in reversed(sir.statements)])
            sir.outputs = [each for each in made if isinstance(each, Symbol)]
        builder = types.SimpleNamespace(get_sir=lambda name: sir)

        def run(inputs: Any) -> Any:
            if not paddle.in_dynamic_mode():
                return interpreter.compile_sir(builder, sir.name, holder)(inputs)
            state = {symbol.name: value for symbol, value in zip(sir.inputs, inputs)}
            state |= {symbol.name: holder.get(symbol.name) for symbol in sir.params}
            return interpreter.Interpreter(builder).run_sir(sir.name, state)

        return paddle.jit.not_to_static(run)

    def _begin(self) -> tuple[tuple[Any, ...], list[Any]]:
        """Puts the random state back, and gives fresh inputs, and all that a gradient can reach."""
        self.restore_random_state()
        inputs = tuple(map(arrays.copy_of, self.inputs))
        return inputs, [each for each in (*inputs, *self._state()) if not each.stop_gradient]

    def _eagerly(self, length: int | None = None) -> Observed:
        (inputs, leaves), journal = self._begin(), Journal(mirrors_call=True)
        before = paddle.get_rng_state()[0]
        with _trial.begin(_InterpreterTracer(journal)) as attempt:
            outputs = attempt(functools.partial(self._prefix(length), inputs))
            draws = not are_one_state(before, paddle.get_rng_state()[0])
            gradients = [] if journal.has_cut_history else _gradients(outputs, leaves)
            return Observed(list(map(arrays.copy_of, outputs)), gradients, draws)

    def _statically(self, compiled: Callable[..., Any]) -> Observed:
        """Layers may update their statistics, which are put back."""
        inputs, leaves = self._begin()
        saved = [(each, each.clone()) for each in self._state() if each.stop_gradient]
        try:
            outputs = compiled(inputs)
            return Observed(outputs, _gradients(outputs, leaves))
        finally:
            for tensor, elements in saved:
                tensor.get_tensor()._copy_from(elements.get_tensor(), tensor.place)

    def _probe(self, tolerance: float, length: int, everything: bool) -> str | None:
        """Compiles a prefix as Paddle compiled the whole."""
        whole = self.graph.compiled_fn
        options = {name: whole._kwargs.get(name) for name in ("build_strategy", "backend")}
        compiled = paddle.jit.to_static(self._prefix(length), whole._input_spec, full_graph=True, **options)
        return _difference(self._eagerly(length), self._statically(compiled), tolerance)

    def _find_fault(self, tolerance: float, difference: str) -> Fault:
        statements = self.graph.SIR.statements
        culprit = bisect(functools.partial(self._probe, tolerance), len(statements), difference)
        statement = statements[culprit.length - 1]
        detail = f"{culprit.caveat}{statement.name.rpartition('.')[2].strip('_')}: {culprit.difference}"
        code, offset = getattr(statement, "sotdb_origin", (None, -1))  # As the adapter has noted it.
        line = next((line for start, end, line in code.co_lines() if start <= offset < end), None) if code else None
        lines = ((code.co_filename, line),) if code and line else ()
        return Fault("wrong_backend", detail, lines, code and code.co_name, 0)

    def check(self, tolerance: float) -> Fault | Gap | None:
        restore_random_state = arrays.save_random_state()
        try:
            with paddle.set_grad_enabled(not all(each.stop_gradient for each in self.outputs)):
                expected = self._eagerly()
                difference = _difference(expected, Observed(self.outputs, []), tolerance)
                if difference is None and expected.gradients:
                    difference = _difference(expected, self._statically(self.graph.partial_program.sot_call), tolerance)
                if difference is None or expected.draws:
                    return RANDOM if difference else None
                if "sotdb_fault" not in vars(self.graph):
                    self.graph.sotdb_fault = self._find_fault(tolerance, difference)
                return self.graph.sotdb_fault  # type: ignore[no-any-return]
        except CommandError as refusal:
            return Gap(f"in running one of its graphs again, {refusal}")
        finally:
            restore_random_state()
