"""Compares compiled code with the operations that it was made from, gradients included."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

Function = Callable[..., Any]

# For an element whose right value is e, an error of up to tolerance * (|e| + scale) is allowed. The scale is the median
# magnitude in its tensor, but no less than SMALLEST_SCALE. Integers must be equal.
TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}
SMALLEST_SCALE = 0.1


def wrong_kind(actual: Any, dtype: torch.dtype, shape: torch.Size) -> str | None:
    if isinstance(actual, torch.Tensor) and (actual.dtype, actual.shape) == (dtype, shape):
        return None
    found = f"{actual.dtype}{list(actual.shape)}" if isinstance(actual, torch.Tensor) else type(actual).__name__
    return f"is {found}, and should be {dtype}{list(shape)}"


def require_count(outputs: Any, count: int) -> None:
    if not isinstance(outputs, (tuple, list)) or len(outputs) != count:
        raise TypeError(f"the compiled code must return a tuple of {count}, as the graph does")


def copies(inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Copies of the tensors, with the same strides, and outside the program's gradients."""
    return [
        each.new_empty(0)
        .set_(each.untyped_storage().clone(), each.storage_offset(), each.shape, each.stride())
        .requires_grad_(each.requires_grad)
        for each in inputs
    ]


def _gradients(outputs: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    """The gradients of a weighted sum of the outputs.

    Equal weights would cancel, in a softmax or a difference, and hide a fault.
    """
    roots = [output for output in outputs if output.requires_grad]
    leaves = [each for each in inputs if each.requires_grad]
    if not (roots and leaves and torch.is_grad_enabled()):
        return []
    generator = torch.Generator().manual_seed(0)
    weights = [torch.randn(root.shape, generator=generator, device="cpu").to(root) for root in roots]
    return list(torch.autograd.grad(roots, leaves, weights, materialize_grads=True))


def _difference(expected: torch.Tensor, actual: Any, tolerance: float) -> str | None:
    if difference := wrong_kind(actual, expected.dtype, expected.shape):
        return difference
    expected, actual = expected.detach(), actual.detach()
    wrong, tolerated = expected != actual, ""
    if expected.numel() and (expected.is_floating_point() or expected.is_complex()):
        tolerance = tolerance or TOLERANCES.get(expected.real.dtype, max(TOLERANCES.values()))
        wide = torch.complex128 if expected.is_complex() else torch.float64
        expected, actual = expected.to("cpu", wide), actual.to("cpu", wide)
        scale = max(expected.abs().nan_to_num(0, 0).median().item(), SMALLEST_SCALE)
        wrong = ~torch.isclose(actual, expected, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
        tolerated = f" by more than the tolerance of {tolerance:g}"
    if not wrong.any():
        return None
    index = tuple(wrong.nonzero()[0].tolist())
    got, wanted = (format(each[index].item(), ".7g" if tolerated else "") for each in (actual, expected))
    return f"differs in {int(wrong.sum())} of {wrong.numel()} elements{tolerated}; {list(index)} is {got}, not {wanted}"


def compare(reference: Function, compiled: Function, inputs: Sequence[torch.Tensor], tolerance: float) -> str | None:
    ours, theirs = copies(inputs), copies(inputs)
    try:
        expected = reference(*ours)
    except Exception:
        return None  # The replay loop is about to raise the same error in the program.
    actual = compiled(*theirs)
    require_count(actual, len(expected))
    for what, right, found in (("the result", expected, actual), ("an input, afterwards,", ours, theirs)):
        for pair in zip(right, found):
            if difference := _difference(*pair, tolerance):
                return f"{what} {difference}"
    if [each.requires_grad for each in expected] != [each.requires_grad for each in actual]:
        return "the result differs in whether it requires a gradient"
    try:
        gradients = _gradients(expected, ours)
    except RuntimeError:
        return None  # These operations have no gradient, and the program may never ask for one.
    for pair in zip(gradients, _gradients(actual, theirs)):
        if difference := _difference(*pair, tolerance):
            return f"the gradient of an input {difference}"
    return None
