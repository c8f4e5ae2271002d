"""How the debugger reads and copies arrays and random state, whichever library they are from."""

import functools
import math
import operator
import sys
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

from sotdb._libraries import LIBRARIES, library_of, unobserved

_Result = TypeVar("_Result")


def copy_of(value: Any) -> Any:
    """A copy of an array, and any other value as it is."""
    library = library_of(value)
    return unobserved(library.copy, value) if library else value


def _looks(function: Callable[[object], _Result]) -> Callable[[object], _Result]:
    return functools.wraps(function)(lambda value: unobserved(function, value))


@_looks
def elements_of(value: object) -> Any:
    library = library_of(value)
    return library.elements(value) if library else None


def row_of(elements: Any, index: int) -> Any:
    return unobserved(operator.getitem, elements, index)


def _count_non_finite(elements: Any) -> tuple[int, int]:
    library = library_of(elements)
    assert library is not None
    functions = sys.modules[library.name]
    if bool(functions.isfinite(elements).all()):
        return 0, 0
    return int(functions.isnan(elements).sum()), int(functions.isinf(elements).sum())


@_looks
def non_finite(value: object) -> tuple[bool, bool]:
    """Whether an array, or a tuple or list of them, holds a NaN; and whether an infinity."""
    arrays = value if isinstance(value, (tuple, list)) else [value]
    counts = [_count_non_finite(elements) for elements in map(elements_of, arrays) if elements is not None]
    return any(nans for nans, _ in counts), any(infinities for _, infinities in counts)


def _number(scalar: Any) -> str:
    value = scalar.item()
    return str(value) if isinstance(value, int) else format(value, ".6g")


@_looks
def summarise(array: object) -> str:
    """The range of an array's elements, in words."""
    elements = elements_of(array)
    if elements is None:
        return "(no numbers to show)"
    size = math.prod(elements.shape)
    if size <= 1:
        return f"value {_number(elements)}" if size else "(empty)"
    if "bool" in str(elements.dtype):
        return f"{int(elements.sum())} of {size} true"
    nans, infinities = _count_non_finite(elements)
    if nans == size:
        return "all NaN"
    magnitude = "complex" in str(elements.dtype)
    numbers = abs(elements) if magnitude else elements
    numbers = numbers[numbers == numbers] if nans else numbers
    text = f"{'magnitude ' * magnitude}min {_number(numbers.min())} max {_number(numbers.max())}"
    return text + f", {nans} NaN" * (nans > 0) + f", {infinities} infinite" * (infinities > 0)


@_looks
def checksum(array: object) -> int:
    elements = elements_of(array)
    library = library_of(elements)
    if library and library.as_numpy_bytes:
        elements = library.as_numpy_bytes(elements)
    return 0 if elements is None else zlib.crc32(elements.tobytes())


def save_random_state() -> Callable[[], None]:
    """Returns the function that puts back the state of every global generator that is loaded."""
    states = [("random", "getstate", "setstate"), *(library.random_state for library in LIBRARIES.values())]
    modules = [(vars(sys.modules[name]), read, write) for name, read, write in states if name in sys.modules]
    saved = [(module[write], module[read]()) for module, read, write in modules if write in module]
    for name, library in LIBRARIES.items():
        if library.device_generators and name in sys.modules:
            saved += [(each.set_state, each.get_state()) for each in library.device_generators(sys.modules[name])]

    def restore() -> None:
        for write_state, state in saved:
            write_state(state)

    return restore
