"""Says whether two arrays of any library differ by more than rounding explains."""

import sys
from collections.abc import Sequence
from typing import Any

from sotdb._debugger import arrays
from sotdb._libraries import library_of, unobserved

# For an element whose right value is e, an error of up to tolerance * (|e| + scale) is allowed. The scale is the median
# magnitude in its array, but no less than SMALLEST_SCALE. Integers must be equal.
TOLERANCES = {
    "float64": 1e-7,
    "complex128": 1e-7,
    "float32": 1e-4,
    "complex64": 1e-4,
    "float16": 1e-2,
    "bfloat16": 5e-2,
}
SMALLEST_SCALE = 0.1

# Compiled code may be this many times as far from the exact result as the plain operations are.
ERROR_RATIO = 4


def tolerance_of(dtype: object) -> float:
    """0 for a dtype that is not rounded."""
    name = str(dtype).rpartition(".")[2]
    return TOLERANCES.get(name, max(TOLERANCES.values()) if "float" in name or "complex" in name else 0)


def wrong_kind(actual: Any, dtype: object, shape: Sequence[int]) -> str | None:
    if library_of(actual) and (actual.dtype, tuple(actual.shape)) == (dtype, tuple(shape)):
        return None
    found = f"{actual.dtype}{list(actual.shape)}" if library_of(actual) else type(actual).__name__
    return f"is {found}, and should be {dtype}{list(shape)}"


def _functions_for(elements: Any) -> Any:
    """NumPy or PyTorch, which name alike all that is used here."""
    library = library_of(elements)
    assert library is not None
    return sys.modules[library.name]


def _widened(elements: Any) -> Any:
    functions = _functions_for(elements)
    dtype = functions.complex128 if "complex" in str(elements.dtype) else functions.float64
    return functions.asarray(elements, dtype=dtype) if functions.__name__ == "numpy" else elements.to("cpu", dtype)


def _finite(elements: Any) -> Any:
    functions = _functions_for(elements)
    return functions.where(functions.isfinite(elements), elements, 0)


def _is_as_accurate(expected: Any, actual: Any, exact: Any) -> bool:
    """By the root of the mean square error. A NaN or an infinity must be one that either of the others has."""
    functions = _functions_for(exact)
    if (~functions.isfinite(actual) & functions.isfinite(expected) & functions.isfinite(exact)).any():
        return False
    own, plain = (float((abs(_finite(each - exact)) ** 2).mean()) ** 0.5 for each in (actual, expected))
    is_special = ~functions.isfinite(expected) & ~functions.isfinite(exact)
    return own <= ERROR_RATIO * plain and not (is_special & functions.isfinite(actual)).any()


def _out_of_tolerance(expected: Any, actual: Any, tolerance: float, floor: float, others: list[Any]) -> Any:
    functions = _functions_for(expected)
    scale = max(float(functions.median(abs(_finite(expected)))), floor)
    wrong = ~functions.isclose(actual, expected, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
    for other in others:
        wrong &= ~functions.isclose(actual, other, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
        wrong &= ~(abs(actual - expected) <= ERROR_RATIO * abs(_finite(other - expected)))
    return wrong


def _difference(
    expected: Any, actual: Any, tolerance: float, floor: float, exact: Any, shaken: Sequence[Any]
) -> str | None:
    if kind := wrong_kind(actual, expected.dtype, expected.shape):
        return kind
    tolerance = tolerance if tolerance and tolerance_of(expected.dtype) else tolerance_of(expected.dtype)
    expected, actual = arrays.elements_of(expected), arrays.elements_of(actual)
    if expected is None or actual is None:
        return None
    if getattr(expected, "device", None) != getattr(actual, "device", None):
        return f"is on {actual.device}, and should be on {expected.device}"
    wrong, functions = expected != actual, _functions_for(expected)
    if not wrong.any():
        return None
    others = [arrays.elements_of(each) for each in (exact, *shaken) if each is not None and each.shape == actual.shape]
    if tolerance:
        floor = floor or min(float(abs(_finite(expected)).max()), SMALLEST_SCALE) or SMALLEST_SCALE
        if (abs(actual - expected) <= tolerance * (abs(_finite(expected)) + floor)).all():  # Quick, and on the device.
            return None
        expected, actual, others = _widened(expected), _widened(actual), list(map(_widened, others))
        wrong = _out_of_tolerance(expected, actual, tolerance, floor, others)
        if exact is not None and exact.shape == actual.shape and _is_as_accurate(expected, actual, others[0]):
            return None
    else:
        for other in others:
            wrong &= other == expected
    if not wrong.any():
        return None
    index = tuple(functions.argwhere(wrong)[0].tolist())
    got, wanted = (format(each[index].item(), ".7g" if tolerance else "") for each in (actual, expected))
    tolerated = f" by more than the tolerance of {tolerance:g}" if tolerance else ""
    counts = f"{int(wrong.sum())} of {len(wrong.reshape(-1))}"
    return f"differs in {counts} elements{tolerated}; {list(index) or 'it'} is {got}, not {wanted}"


def _are_equal_tensors(expected: Any, actual: Any) -> bool:
    """The usual case, quickly."""
    if not type(expected) is type(actual) is getattr(sys.modules.get("torch"), "Tensor", None):
        return False
    kinds = [(each.dtype, each.device, each.layout, each.is_nested) for each in (expected, actual)]
    is_dense = kinds[0][2:] == (sys.modules["torch"].strided, False) and not expected.is_meta
    return bool(is_dense and kinds[0] == kinds[1] and expected.equal(actual))


def difference(
    expected: Any,
    actual: Any,
    tolerance: float,
    floor: float = SMALLEST_SCALE,
    exact: Any = None,
    shaken: Sequence[Any] = (),
) -> str | None:
    """How `actual` differs, as the end of a sentence about it; or None.

    A `tolerance` of 0 is the dtype's own. A `floor` of 0 lets the scale follow an array whose elements are all small.
    `exact` is the result in float64, and each of `shaken` is the result with other rounding errors: what differs among
    those is no fault.
    """
    if unobserved(_are_equal_tensors, expected, actual):
        return None
    numpy = sys.modules.get("numpy")
    settings = numpy.seterr(all="ignore") if numpy else {}
    try:
        return unobserved(_difference, expected, actual, tolerance, floor, exact, shaken)
    finally:
        if numpy:
            numpy.seterr(**settings)
