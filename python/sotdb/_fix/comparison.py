"""Runs the old and the new code on copies of the real values, and compares all that the two do.

Code that only computes runs as it is, so that its gradients can be compared. Any other code runs in a trial, which
undoes its effects and has no backward pass.
"""

import ast
import contextlib
import functools
import random
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from sotdb import _trial
from sotdb._core import CommandError
from sotdb._fix import flow
from sotdb._fix.site import ABSENT, Site, Unfit, Values, is_floating, is_number, library_name
from sotdb._fix.source import Source, edited
from sotdb._hints.syntax import dotted_name

RETURNED = "return"

# Other contents for the floating inputs, to stand for data that the program has not shown yet.
VARIATIONS: dict[str, Callable[[Any], Any]] = {
    "negated inputs": lambda array: -array,
    "inputs of zero": lambda array: array * 0,
    "infinite inputs": lambda array: array * 0 + float("inf"),
}


class Outcome(NamedTuple):
    results: dict[str, Any]
    error: str | None  # The class of what was raised.
    gradients: dict[str, Any]
    draw: list[float]  # The next number of each random stream.


def needs_gradient(value: Any) -> bool:
    library = library_name(value)
    return bool(value.requires_grad if library == "torch" else library == "paddle" and not value.stop_gradient)


def _copy(array: Any, vary: Callable[[Any], Any] | None) -> Any:
    library = library_name(array)
    copy = array.copy() if library == "numpy" else array.detach().clone()
    copy = vary(copy) if vary and is_floating(array) else copy
    if library == "paddle":
        copy.stop_gradient = array.stop_gradient
    return copy.requires_grad_(array.requires_grad) if library == "torch" else copy


class _Inputs(ast.NodeTransformer):
    """Gives each array that the code reads through attributes a plain name, so that the array can be copied."""

    def __init__(self, site: Site, bound: Sequence[str]) -> None:
        self.site, self.bound = site, bound
        self.arrays: Values = {}

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = dotted_name(node)
        if name and isinstance(node.ctx, ast.Load) and flow.root_name(node) not in self.bound:
            is_view = library_name(self.site.peek(node.value))
            if not is_view and library_name(value := self.site.peek(node)):
                self.arrays[name] = value
                return ast.Name(name, ast.Load())
        return self.generic_visit(node)


def _compiled(body: list[ast.stmt], parameters: list[str]) -> Callable[[Values], Callable[[], Any]]:
    """Given the variables, the result gives a call of the statements. A loop of one turn takes their `continue`."""
    module: Any = ast.parse(f"def region({', '.join(parameters)}):\n for _ in (0,): pass\n return _Ended(locals())")
    module.body[0].body[0].body = body
    code = compile(ast.fix_missing_locations(module), "<fix>", "exec")

    def prepare(values: Values) -> Callable[[], Any]:
        namespace = values | {"_Ended": _Ended}
        exec(code, namespace)
        return functools.partial(namespace["region"], *(namespace[name] for name in parameters))

    return prepare


class _Reached(Exception):
    """Carries a value out of the statements."""


def value_when_reached(site: Site, statements: list[ast.stmt], node: ast.expr) -> Any:
    """What an expression gives when a trial of the statements around it first gets there; or ABSENT."""
    source = site.source
    watched = Source(source.path, edited(source.text, [source.replace(node, f"reached__({source.of(node)})")]))
    body = watched.statements_from(statements[0])[: len(statements)]

    def reached(value: Any) -> None:
        raise _Reached(value)

    def run() -> Any:
        try:
            call()
        except _Reached as found:
            return found.args[0]
        return ABSENT

    parameters = [name for name in flow.bound_names(body) if name in site.values]
    call = _compiled(body, parameters)(site.values | {"reached__": reached})
    try:
        return _trial.run(run)
    except Exception:
        return ABSENT


def _function(site: Site, text: str, outputs: Sequence[str]) -> tuple[Callable[[Values], dict[str, Any]], Values]:
    """The statements as a function of their inputs, and the arrays among those inputs."""
    body = ast.parse(text).body
    bound = flow.bound_names(body)
    inputs = _Inputs(site, bound)
    body = [inputs.visit(statement) for statement in body]
    values = site.values | inputs.arrays
    arrays = {node.id: values[node.id] for node in flow.reads(body) if library_name(values.get(node.id))}
    arrays |= {name: values[name] for name in outputs if library_name(values.get(name))}
    parameters = [name for name in dict.fromkeys([*bound, *outputs]) if name in values]
    region = _compiled(body, parameters)

    def call(copies: Values) -> dict[str, Any]:
        result = region(values | copies)()
        return {name: result.get(name, ABSENT) for name in outputs} if type(result) is _Ended else {RETURNED: result}

    return call, arrays


class _Ended(dict[str, Any]):
    """The variables of statements that did not return."""


@contextlib.contextmanager
def _random_streams() -> Iterator[list[float]]:
    """Puts each stream back, after filling the list with the stream's next number."""
    streams: list[tuple[Any, Any, Any]] = [(random.getstate, random.setstate, random.random)]
    if numpy := sys.modules.get("numpy.random"):
        streams.append((numpy.get_state, numpy.set_state, numpy.random))
    if torch := sys.modules.get("torch"):
        streams.append((torch.get_rng_state, torch.set_rng_state, lambda: torch.rand([], device="cpu")))
    states, draws = [save() for save, _, _ in streams], list[float]()
    try:
        yield draws
        draws += [float(draw()) for _, _, draw in streams]
    finally:
        for (_, restore, _), state in zip(streams, states):
            restore(state)


def leaves(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, tuple | list) else [value]


def _gradients(results: dict[str, Any], copies: Values) -> dict[str, Any]:
    """Of a sum in which the elements have different weights. An input that takes no part has a gradient of zero."""
    inputs = {name: copy for name, copy in copies.items() if needs_gradient(copy)}
    outputs = [leaf for leaf in leaves(list(results.values())) if needs_gradient(leaf)]
    found: Sequence[Any] = [None] * len(inputs)
    if inputs and outputs:
        library = sys.modules[library_name(outputs[0]) or ""]
        weighted = [(each.flatten() * (1 + each.flatten().detach().sin().nan_to_num() / 2)).sum() for each in outputs]
        differentiate = library.autograd.grad
        found = (
            differentiate(weighted, list(inputs.values()), allow_unused=True)
            if any(map(needs_gradient, weighted))
            else found
        )
    zeros = [sys.modules[library_name(copy) or ""].zeros_like(copy) for copy in inputs.values()]
    return {name: zero if each is None else each for name, each, zero in zip(inputs, found, zeros)}


def _outcome(call: Callable[[Values], dict[str, Any]], copies: Values, is_pure: bool) -> Outcome:
    results: dict[str, Any] = {}
    error, gradients = None, {}
    with _random_streams() as draw:
        try:
            results = call(copies) if is_pure else _trial.run(lambda: call(copies))
        except CommandError as refusal:
            raise Unfit(f"the edit cannot be tried, since {refusal}") from None
        except Exception as raised:
            error = type(raised).__name__
    if is_pure and error is None:
        with contextlib.suppress(RuntimeError):  # As after a change in place. The other side must then fail alike.
            gradients = _gradients(results, copies)
    return Outcome(results, error, gradients, draw)


def _as_numpy(array: Any) -> Any:
    if library_name(array) == "numpy":
        return array
    array = array.detach().cpu()
    if is_floating(array):
        array = array.double() if library_name(array) == "torch" else array.astype("float64")
    return array.numpy()


def difference(old: Any, new: Any) -> str | None:
    """How two values differ beyond rounding, in words that follow "gives"."""
    if isinstance(old, tuple | list) and isinstance(new, tuple | list) and len(old) == len(new):
        return next(filter(None, map(difference, old, new)), None)
    if library_name(old) != library_name(new) or (library_name(old) in (None, "numpy") and type(old) is not type(new)):
        return "another type"
    if library_name(old) is None:
        return (
            None
            if old is new or not (is_number(old) or isinstance(old, str)) or old == new or old != old
            else "another value"
        )
    if tuple(old.shape) != tuple(new.shape):
        return "another shape"
    if old.dtype != new.dtype:
        return "another dtype"
    numpy = sys.modules["numpy"]
    before, after = _as_numpy(old), _as_numpy(new)
    tolerance = {"16": 2e-2, "32": 1e-4}.get(str(old.dtype)[-2:], 1e-10) if is_floating(old) else 0
    scale = float(numpy.abs(numpy.nan_to_num(before * 1.0, posinf=0, neginf=0)).max(initial=0))
    return None if numpy.allclose(before, after, tolerance, tolerance * scale / 10, equal_nan=True) else "another value"


def _disagreement(old: Outcome, new: Outcome) -> str | None:
    if old.error != new.error:
        return f"raises {new.error}" if new.error else f"no longer raises {old.error}"
    if old.draw != new.draw:
        return "moves the random stream"
    if old.results.keys() != new.results.keys():
        return "returns at another point"
    for name, value in old.results.items():
        if found := difference(value, new.results[name]):
            return f"gives {'the result' if name == RETURNED else f'`{name}`'} {found}"
    for name, gradient in old.gradients.items():
        if name not in new.gradients or difference(gradient, new.gradients[name]):
            return f"gives `{name}` another gradient"
    return None


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """`warnings.catch_warnings()` would make the program repeat the warnings that it has already shown once."""
    filters: Any = warnings.filters
    filters.insert(0, ignore := ("ignore", None, Warning, None, 0))
    try:
        yield
    finally:
        filters.remove(ignore)


def require_same(
    site: Site, old: str, new: str, outputs: Sequence[str] = (), *, is_pure: bool, when: str = "", vary: bool = False
) -> None:
    """Raises Unfit unless two runs of statements leave the same `outputs`, or return or raise the same."""
    (old_call, old_arrays), (new_call, new_arrays) = (_function(site, text, outputs) for text in (old, new))
    arrays = old_arrays | new_arrays
    for label, variation in {"the real inputs": None, **(VARIATIONS if vary else {})}.items():
        before, after = (
            _outcome(call, {name: _copy(array, variation) for name, array in arrays.items()}, is_pure)
            for call in (old_call, new_call)
        )
        if found := _disagreement(before, after):
            raise Unfit(f"tried on {label}{when}, the edit {found}")
        if before.error and variation is None and not when:
            raise Unfit(f"the edit cannot be tried, since the code raises {before.error} on copies of its inputs")
