"""How a trial run lets a library's native function write to arrays.

Memory that an operation writes is saved first, and put back at the end. A tensor is written through an alias that is
outside autograd, since neither its history nor its version could be put back.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sotdb._libraries.table import library_of, unobserved

if TYPE_CHECKING:
    from sotdb._trial.call import NativeCall
    from sotdb._trial.journal import Journal

# The special methods of BINARY_OP, by its symbol, that may change the left operand.
IN_PLACE_OPERATORS = {
    **{"+=": "__iadd__", "-=": "__isub__", "*=": "__imul__", "/=": "__itruediv__", "//=": "__ifloordiv__"},
    **{"%=": "__imod__", "**=": "__ipow__", "@=": "__imatmul__", "<<=": "__ilshift__", ">>=": "__irshift__"},
    **{"&=": "__iand__", "|=": "__ior__", "^=": "__ixor__"},
}
WRITING_OPERATORS = frozenset({"__setitem__", "__delitem__", "__setstate__", "__idiv__", *IN_PLACE_OPERATORS.values()})

# Operations on tensors that update running statistics, though their names do not say so.
UPDATES_STATISTICS = re.compile("batch_norm|instance_norm|spectral_norm|fake_quant|rrelu_with_noise")

# The frameworks' other native functions are taken to only read if they are named as questions are.
QUERY = re.compile("_*([a-z]+_)?(is|get|has|len|are|in|can|peek|current|check|parse|infer)(_|[A-Z]|$)")


def writable(journal: Journal, value: Any) -> Any:
    """What to give an operation that will write to `value`, an array or a sequence of them."""
    value = journal.current(value)
    if type(value) in (list, tuple):
        return type(value)(writable(journal, item) for item in value)
    library = library_of(value)
    if library is None or not journal.is_first("array", id(value)):
        return value
    journal.has_written_arrays = True
    journal.on_undo(id, value)  # Keeps its address from being used again.
    alias = unobserved(library.save_array, journal, value)
    if alias is not value:
        journal.is_first("array", id(journal.substitute_for(value, alias)))
    return alias


def write_arguments(journal: Journal, call: NativeCall, prepare: Callable[[Journal, NativeCall, Any], Any]) -> None:
    """Saves what a call writes, by the conventions that PyTorch and Paddle share. `prepare` is like writable()."""
    prepared = functools.partial(prepare, journal, call)
    is_in_place = call.name in WRITING_OPERATORS or (call.name.endswith("_") and not call.name.endswith("__"))
    if UPDATES_STATISTICS.search(call.name):
        call.replace(prepared, start=0 if is_in_place else 1)
    elif is_in_place and (not call.arguments or (call.name.startswith("_") and not call.is_method)):
        call.replace(prepared)  # Such as a fused optimizer's step.
    elif is_in_place:
        call.arguments[0] = prepared(call.arguments[0])
    if call.keywords.get("out") is not None:
        call.keywords["out"] = prepared(call.keywords["out"])
