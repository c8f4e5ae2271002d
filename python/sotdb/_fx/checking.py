"""Compares compiled code with the operations that it was made from, gradients included."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from sotdb._debugger import arrays, closeness
from sotdb._fx import rounding
from sotdb._libraries.torch_autograd import weights

Function = Callable[..., Any]
SUBJECTS = ("the result", "an input, afterwards,", "the gradient of an input")


class Settings(NamedTuple):
    """Those of a thread that decide what a graph computes."""

    has_gradients: bool
    autocasts: dict[str, torch.dtype]

    @classmethod
    def current(cls) -> "Settings":
        devices = [each for each in ("cpu", "cuda", "xpu", "mps") if torch.is_autocast_enabled(each)]
        return cls(torch.is_grad_enabled(), {each: torch.get_autocast_dtype(each) for each in devices})

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        with torch.set_grad_enabled(self.has_gradients), contextlib.ExitStack() as stack:
            for device in self.current().autocasts | self.autocasts:
                dtype = self.autocasts.get(device)
                stack.enter_context(torch.autocast(device, dtype, enabled=dtype is not None, cache_enabled=False))
            yield


def require_count(outputs: Any, count: int) -> None:
    if not isinstance(outputs, (tuple, list)) or len(outputs) != count:
        raise TypeError(f"the compiled code must return a tuple of {count}, as the graph does")


class _Computed(torch.autograd.Function):  # type: ignore[misc]
    """Makes of a leaf a tensor that can be written in place."""

    @staticmethod
    def forward(ctx: Any, leaf: torch.Tensor) -> Any:
        return leaf.detach()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return gradient


def copies(inputs: Sequence[Any], widens: bool = False) -> list[Any]:
    """Copies of the tensors, with the same strides and aliasing, and outside the program's gradients."""
    memories: dict[int, Any] = {}

    def copied(tensor: torch.Tensor) -> torch.Tensor:
        storage, dtype = tensor.untyped_storage(), rounding.widened(tensor.dtype) if widens else tensor.dtype
        if storage._cdata not in memories:
            memories[storage._cdata] = tensor.new_empty(0).set_(storage).to(dtype, copy=True).untyped_storage()
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        copy = tensor.new_empty(0, dtype=dtype).set_(memories[storage._cdata], *layout)
        copy.requires_grad_(tensor.requires_grad)
        with torch.enable_grad():
            return copy if tensor.is_leaf else _Computed.apply(copy)

    return [copied(each) if isinstance(each, torch.Tensor) else each for each in inputs]


def versions(values: Sequence[Any]) -> list[int]:
    return [each._version if isinstance(each, torch.Tensor) and not each.is_inference() else 0 for each in values]


def _requires_grad(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


class Observed(NamedTuple):
    """What a graph did with copies of its inputs. The first three are in the order of SUBJECTS."""

    outputs: Sequence[Any]
    inputs: Sequence[Any]
    gradients: Sequence[Any]
    written: Sequence[bool] = ()  # For each input: its version has changed.

    @classmethod
    def of(cls, function: Function, inputs: Sequence[Any], like: "Observed | None" = None) -> "Observed":
        """Leaves the random generators as they were, so that each run draws the same numbers."""
        inputs, restore_random_state = copies(inputs), arrays.save_random_state()
        edges = [torch.autograd.graph.get_gradient_edge(each) for each in inputs if _requires_grad(each)]
        try:
            before, outputs = versions(inputs), function(*inputs)
            written = list(map(operator.ne, before, versions(inputs)))
            if like is not None:
                require_count(outputs, len(like.outputs))
            roots = [
                each for each, model in zip(outputs, (like or cls(outputs, (), ())).outputs) if _requires_grad(model)
            ]
            if not (roots and edges and torch.is_grad_enabled() and all(map(_requires_grad, roots))):
                return cls(outputs, inputs, [], written)
            if like is not None and not (like.gradients and _have_one_kind(like.outputs, outputs)):
                return cls(outputs, inputs, [], written)
            return cls(outputs, inputs, _gradients(roots, edges, inputs, may_fail=like is None), written)
        finally:
            restore_random_state()


def _have_one_kind(expected: Sequence[Any], actual: Sequence[Any]) -> bool:
    return all(getattr(one, "shape", None) == getattr(other, "shape", None) for one, other in zip(expected, actual))


def _gradients(roots: list[torch.Tensor], edges: list[Any], inputs: Sequence[Any], may_fail: bool) -> list[Any]:
    try:
        with torch.autograd.set_multithreading_enabled(False):
            found = torch.autograd.grad(roots, edges, weights(roots), allow_unused=True)
    except RuntimeError:
        if may_fail:
            return []  # These operations have no gradient, and the program may never ask for one.
        raise
    leaves = filter(_requires_grad, inputs)
    return [torch.zeros_like(leaf) if gradient is None else gradient for gradient, leaf in zip(found, leaves)]


def _other_roundings(reference: Function, inputs: Sequence[Any], expected: Observed) -> list[Observed | None]:
    """The exact run, and then the shaken ones. None for one that these operations do not allow."""
    draws = rounding.Draws()

    def observe(mode: Any, given: Sequence[Any]) -> Observed | None:
        def run(*values: Any) -> Any:
            stack.enter_context(mode)  # After the inputs are copied, and until the gradients are found.
            return reference(*values)

        with contextlib.suppress(Exception), contextlib.ExitStack() as stack:
            return Observed.of(run, given, expected)
        return None

    observe(draws, inputs)
    with Settings(torch.is_grad_enabled(), {}).applied():
        exact = observe(rounding.Exact(draws), copies(inputs, widens=True))
    return [
        exact,
        *(observe(rounding.Shaken(sign, is_random), inputs) for sign in (1, -1) for is_random in (True, False)),
    ]


def _difference(
    expected: Observed, actual: Observed, tolerance: float, others: Sequence[Observed | None]
) -> str | None:
    for part, subject in enumerate(SUBJECTS):
        if (
            part == 2
            and actual.inputs
            and list(map(_requires_grad, expected.outputs)) != list(map(_requires_grad, actual.outputs))
        ):
            return "the result differs in whether it requires a gradient"
        for index, (right, found) in enumerate(zip(expected[part], actual[part])):
            if not isinstance(right, torch.Tensor):
                is_wrong = type(right) in (int, bool) and right != found
                difference = f"is {found}, not {right}" if is_wrong else None
            else:
                exact, *shaken = [each[part][index] if each and each[part] else None for each in others] or [None]
                difference = closeness.difference(right, found, tolerance, exact=exact, shaken=shaken)
            if difference:
                return f"{subject} {difference}"
    return None


def compare(
    reference: Function, compiled: Function | Sequence[Any], inputs: Sequence[Any], tolerance: float
) -> str | None:
    """How compiled code, or the outputs that it gave, differ from the reference by more than rounding explains.

    A `tolerance` that the user has chosen is the only judge of that.
    """
    try:
        expected = Observed.of(reference, inputs)
    except Exception:
        return None  # The program gets the same error.
    actual = Observed.of(compiled, inputs, expected) if callable(compiled) else Observed(compiled, (), ())
    difference = _difference(expected, actual, tolerance, ())
    for given, after, should, does in zip(inputs, expected.inputs, expected.written, actual.written):
        if does and not should and given.equal(after):  # The values may be as they were only by chance.
            return difference or "an input is written in place, and should not be"
    if difference is None or tolerance:
        return difference
    return _difference(expected, actual, tolerance, _other_roundings(reference, inputs, expected))
