"""What the debugger needs to know of an array library, and the look-ups in the table of them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from sotdb._trial.call import NativeCall
    from sotdb._trial.journal import Journal

_Result = TypeVar("_Result")


class Library(NamedTuple):
    name: str  # Of its package.
    classes: tuple[str, ...]  # The names, in the package, of its arrays' base classes.
    copy: Callable[[Any], Any]
    # The elements, outside autograd and in a dtype that has reductions; None if the array holds no data.
    elements: Callable[[Any], Any]
    # The module of its global random generator, and the functions there that read and write the state.
    random_state: tuple[str, str, str]

    # For a trial run (sotdb._trial), which undoes what an expression writes.
    # Saves an array's memory, and returns what the writing operation is to be given.
    save_array: Callable[[Journal, Any], Any]
    # Prepares a call of one of the package's native functions, or returns False if the call must be refused.
    prepare_call: Callable[[Journal, NativeCall], bool]
    restorable_attributes: tuple[str, ...]  # Those that an array keeps natively, and that assignment can put back.
    element_attributes: tuple[str, ...] = ()  # To assign to one is to write the array's elements.
    begin_trial: Callable[[Journal], None] | None = None

    # The rest is for a library whose `elements` are not NumPy arrays, or that has more to it than NumPy.
    as_numpy_bytes: Callable[[Any], Any] | None = None  # The memory of `elements` as a NumPy array; None if empty.
    device_generators: Callable[[Any], list[Any]] | None = None  # Given the package. Each has get_state and set_state.
    call_unobserved: Callable[..., Any] | None = None  # Calls its first argument with the others; see unobserved().


LIBRARIES: dict[str, Library] = {}  # By name. The package's __init__ fills it.


def library_of(value: object) -> Library | None:
    for name, library in LIBRARIES.items():
        names = getattr(sys.modules.get(name), "__dict__", {})
        if any(names.get(class_name) in type(value).__mro__ for class_name in library.classes):
            return library
    return None


def unobserved(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Makes a call that none of the hooks that the program has given a library hears of."""
    for library in LIBRARIES.values():
        if library.call_unobserved:
            function, arguments = library.call_unobserved, (function, *arguments)
    return function(*arguments)
