"""How the debugger reads NumPy's arrays, and what NumPy's native functions write."""

from __future__ import annotations

import functools
import mmap
import re
import sys
import types
from typing import TYPE_CHECKING, Any

from sotdb._libraries.table import Library, library_of
from sotdb._libraries.writes import WRITING_OPERATORS, writable

if TYPE_CHECKING:
    from sotdb._trial.call import NativeCall
    from sotdb._trial.journal import Journal


WRITERS = WRITING_OPERATORS | {
    *("byteswap", "copyto", "fill", "itemset", "partition", "put", "putmask", "_place", "setfield", "sort"),
}
NEVER = re.compile("tofile|dump|resize|setflags|spawn|add_docstring|_?set_(?!state)")


def _numpy_elements(array: Any) -> Any:
    return sys.modules["numpy"].asarray(array) if array.dtype.kind in "biufc" else None


def _save_ndarray(journal: Journal, array: Any) -> Any:
    numpy = sys.modules["numpy"]
    if issubclass(type(array), numpy.generic):
        if issubclass(type(array), numpy.void):
            journal.refuse("that would write to an array through one of its records")
        return array
    view = base = numpy.ndarray.view(array, numpy.ndarray)
    while issubclass(type(base), numpy.ndarray):
        base = base.base
    if view.flags.writeable and type(base) is mmap.mmap:
        journal.refuse("that would write to a file")
    if view.flags.writeable:
        journal.save_elements(array, view.copy, functools.partial(numpy.copyto, view))
    return array


def _watch_ndarray(journal: Journal, call: NativeCall, array: Any) -> None:
    """For an argument that may be an `out` given by position. An array that is only read is never written back."""
    numpy = sys.modules["numpy"]
    view = numpy.ndarray.view(array, numpy.ndarray)
    before = view.copy()

    def compare() -> None:
        if view.tobytes() != before.tobytes():
            after = view.copy()
            numpy.copyto(view, before)
            _save_ndarray(journal, array)
            numpy.copyto(view, after)

    call.afterwards.append(compare)


def _save_numpy_random(journal: Journal, call: NativeCall) -> None:
    random = sys.modules["numpy.random"]
    kinds = (random.RandomState, random.Generator, random.BitGenerator)
    source = next((each for each in call.arguments[:1] if issubclass(type(each), kinds)), random.mtrand._rand)
    source = source.bit_generator if issubclass(type(source), random.Generator) else source
    if issubclass(type(source), random.RandomState):  # It has a normal deviate in hand, besides its bits.
        read = functools.partial(random.RandomState.get_state, source, legacy=False)
        journal.save_stream(source, read, functools.partial(random.RandomState.set_state, source))
    else:
        journal.save_stream(source, lambda: source.state, functools.partial(setattr, source, "state"))


def _prepare_numpy(journal: Journal, call: NativeCall) -> bool:
    numpy = sys.modules["numpy"]
    if type(getattr(call.function, "_implementation", None)) is types.FunctionType:
        return True  # The function only passes its arguments on to Python code, which is traced.
    if NEVER.match(call.name):
        return False
    written = [call.keywords.get("out"), call.keywords.get("dst")]
    if call.module.startswith("numpy.random"):
        _save_numpy_random(journal, call)
        if call.name == "shuffle":
            shuffled = call.keywords.get("x", call.arguments[-1])
            if library_of(shuffled):
                written.append(shuffled)
            else:
                call.replace(lambda given: journal.writable(given) if given is shuffled else given)
    if type(call.function) is numpy.ufunc:
        written += call.arguments[call.function.nin :]
    elif call.name == "at":
        written += call.arguments[1:2]
    elif call.name in WRITERS and call.arguments:
        target = call.arguments[0]
        written.append(target.base if type(target) is numpy.flatiter else target)
        if not library_of(written[-1]):
            return False
    else:
        for argument in call.arguments[1:]:
            if issubclass(type(argument), numpy.ndarray) and numpy.ndarray.flags.__get__(argument).writeable:
                _watch_ndarray(journal, call, argument)
    writable(journal, written)
    return True


LIBRARY = Library(
    name="numpy",
    classes=("ndarray", "generic"),
    copy=lambda array: array.copy(order="K"),
    elements=_numpy_elements,
    random_state=("numpy.random", "get_state", "set_state"),
    save_array=_save_ndarray,
    prepare_call=_prepare_numpy,
    restorable_attributes=("shape", "dtype", "strides"),
    element_attributes=("flat", "real", "imag"),
)
