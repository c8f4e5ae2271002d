"""Finds the objects that a call can reach, and what the program would call each: `self.layers[0].cache`.

An object that is not found is no part of the program's state: it is a temporary, or a library's own.
"""

import collections
import functools
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from sotdb._core import is_installed
from sotdb._debugger.attributes import MODULE_TABLES, namespace_of
from sotdb._libraries import LIBRARIES, library_of, unobserved
from sotdb._trial.journal import PLAIN_KEYS, Part

OBJECTS_LIMIT = 200_000
ATOMS = (*PLAIN_KEYS, complex)
SEQUENCES = (list, tuple, collections.deque)

# The packages whose objects keep caches and counts that mean nothing to the program.
BOOKKEEPERS = ("logging", "threading", "weakref", "_weakrefset", "warnings", "inspect", "sotdb", "torch._dynamo")


class Name(NamedTuple):
    text: str
    value: Any
    holds_attributes: bool = False  # The value is the dict of the attributes, or the globals, of what `text` names.


def is_library(module: object) -> bool:
    """Whether this is the name of a module of the standard library, of an array library or of sotdb."""
    package = str(module).partition(".")[0]
    return package in sys.stdlib_module_names or package in LIBRARIES or package == "sotdb"


def memory_of(array: Any) -> object:
    """What is equal for arrays that share memory, even across libraries."""
    library = library_of(array)
    try:
        if library is not None and library.name == "numpy":
            while library_of(array.base) is library:
                array = array.base
            return "memory", array.__array_interface__["data"][0]
        if library is not None and library.name == "torch":
            return "memory", unobserved(lambda: array.untyped_storage().data_ptr())
        return "memory", array.data_ptr() - array._offset()
    except (RuntimeError, ValueError):  # A sparse or an empty tensor.
        return id(array)


def member_text(name: Name, key: object) -> str:
    if isinstance(key, Part) or type(name.value) is types.CellType:
        return name.text
    if name.holds_attributes or not issubclass(type(name.value), dict):
        return f"{name.text}.{key}" if name.text else str(key)
    return f"{name.text}[{repr(key) if type(key) in ATOMS else f'<{type(key).__name__}>'}]"


def users_function(function: Any) -> tuple[Any, tuple[Any, ...]]:
    """What a call of this runs, beneath modules' and compilers' wrappers, and the arguments that come first."""
    given: tuple[Any, ...] = ()
    for _ in range(sys.getrecursionlimit()):
        if type(function) is types.MethodType:
            given, function = (function.__self__, *given), function.__func__
            if function.__name__ in ("__call__", "_call_impl", "_wrapped_call_impl") and hasattr(given[0], "forward"):
                function, given = given[0].forward, given[1:]
        elif type(function) is functools.partial:
            function, given = function.func, (*function.args, *given)
        elif type(function) is types.FunctionType and "__wrapped__" in vars(function):
            function = vars(function)["__wrapped__"]
        elif type(function) is not types.FunctionType and hasattr(function, "forward"):
            function = function.forward
        else:
            break
    return function, given


def named_arguments(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Name]:
    function, given = users_function(function)
    code = getattr(function, "__code__", None)
    formals = code.co_varnames[: code.co_argcount] if code else ()
    positional = (*given, *arguments)
    texts = [*formals, *(f"args[{index}]" for index in range(len(positional) - len(formals)))]
    return [*map(Name, texts, positional), *(Name(text, value) for text, value in keywords.items())]


def global_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is types.CodeType:
            yield from global_names(constant)


def _of_function(function: types.FunctionType) -> Iterator[Name]:
    yield from map(Name, function.__code__.co_freevars, function.__closure__ or ())
    yield Name(f"{function.__name__}.__defaults__", function.__defaults__)
    yield Name(f"{function.__name__}.__kwdefaults__", function.__kwdefaults__)
    if not is_library(function.__globals__.get("__name__")):
        yield Name("", function.__globals__, True)
        yield from (Name(each, function.__globals__.get(each)) for each in global_names(function.__code__))


def slots_of(value: object) -> Iterator[tuple[str, Any]]:
    for base in type(value).__mro__:
        for text, member in vars(base).items() if "__slots__" in vars(base) else ():
            if type(member) is types.MemberDescriptorType:
                try:
                    yield text, member.__get__(value)
                except AttributeError:
                    continue


def _of_object(name: Name) -> Iterator[Name]:
    value, kind = name.value, type(name.value)
    if str(kind.__module__).startswith(BOOKKEEPERS) and not hasattr(kind, "forward"):
        return
    if (namespace := namespace_of(value)) is not None:
        yield Name(name.text, namespace, True)
    yield from (Name(f"{name.text}.{text}", each) for text, each in slots_of(value))
    yield Name(kind.__name__, kind)


def _parts(name: Name) -> Iterator[Name]:
    text, value, kind = name.text, name.value, type(name.value)
    if issubclass(kind, dict):
        for key, each in list(dict.items(value)) if text or not name.holds_attributes else ():
            is_table = name.holds_attributes and key in MODULE_TABLES
            yield Name(text, each, True) if is_table else Name(member_text(name, key), each)
    elif issubclass(kind, SEQUENCES):
        items = next(base for base in SEQUENCES if issubclass(kind, base)).__iter__(value)
        yield from (Name(f"{text}[{index}]", each) for index, each in enumerate(items) if type(each) not in ATOMS)
    if kind is types.CellType:
        yield from (Name(text, each) for each in contents_of(value))
    elif kind is types.FunctionType:
        yield from _of_function(value)
        yield Name(value.__name__, vars(value), True)
    elif kind in (types.MethodType, types.BuiltinMethodType):
        yield from (Name(text, value.__self__), Name(text, getattr(value, "__func__", None)))
    elif kind in (staticmethod, classmethod, property, functools.partial):
        members = ("__func__", "fget", "fset", "func", "args", "keywords")
        yield from (Name(text, getattr(value, member, None)) for member in members)
    elif issubclass(kind, type):
        for base in (each for each in inspect.getmro(value) if not is_library(each.__module__)):
            yield Name(base.__name__, base)
            yield from (Name(f"{base.__name__}.{key}", each) for key, each in list(vars(base).items()))
    elif issubclass(kind, types.ModuleType):
        if not is_library(vars(value).get("__name__")) and not is_installed(str(vars(value).get("__file__"))):
            yield Name(text, vars(value), True)
    elif not name.holds_attributes:
        yield from _of_object(name)
    if getattr(library_of(value), "name", None) == "torch" and unobserved(getattr, value, "is_leaf"):
        yield Name(f"{text}.grad", unobserved(getattr, value, "grad"))


def contents_of(cell: types.CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return []


def reachable(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[object, Name]:
    """By the id of each object, and by memory_of() each array, its shortest name. Runs none of the program's code."""
    pending = collections.deque(named_arguments(function, arguments, keywords))
    pending += Name("self", users_function(function)[0]), Name("self", function)
    names: dict[object, Name] = {}
    while pending and len(names) < OBJECTS_LIMIT:
        name = pending.popleft()
        if type(name.value) in ATOMS or id(name.value) in names:
            continue
        names[id(name.value)] = name
        if library_of(name.value):
            names.setdefault(memory_of(name.value), name)
        pending += _parts(name)
    return names
