"""Finds, with none of the program's code run, the compiled functions that a plain function would call."""

import collections
import dis
import functools
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from sotdb import _compiled
from sotdb._check.names import ATOMS, OBJECTS_LIMIT, contents_of, global_names, is_library
from sotdb._core import is_installed
from sotdb._debugger.attributes import namespace_of

# translator's module: the module and the name of the function that hands code to it
COMPILERS = {"torch._dynamo": ("torch", "compile"), "paddle.jit.sot": ("paddle.jit", "to_static")}

# The attributes through which an object, a model or a container of layers is called, with no mention in the caller.
IMPLIED = ("__call__", "forward", "_modules", "_sub_layers", "__wrapped__")


def _translator_of(value: Any) -> str | None:
    for translator, (module, name) in COMPILERS.items():
        if module in sys.modules and value is vars(sys.modules[module]).get(name):
            return translator
    return _compiled.translator_of(value) if callable(value) else None


def _is_users(function: types.FunctionType) -> bool:
    return not is_library(function.__globals__.get("__name__")) and not is_installed(function.__code__.co_filename)


def _globals_read(code: types.CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """With the members of modules, where the code spells them out, as in `torch.compile`."""
    value = None
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield (value := namespace.get(instruction.argval))
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and type(value) is types.ModuleType:
            yield (value := vars(value).get(instruction.argval))
        elif instruction.opname != "EXTENDED_ARG":
            value = None
    for inner in (each for each in code.co_consts if type(each) is types.CodeType):
        yield from _globals_read(inner, namespace)


def _held_by(value: Any) -> Iterable[Any]:
    kind = type(value)
    if kind is types.FunctionType:
        cells = [each for cell in value.__closure__ or () for each in contents_of(cell)]
        named = list(_globals_read(value.__code__, value.__globals__)) if _is_users(value) else []
        return [*cells, *named, *(value.__defaults__ or ())]
    if kind is types.MethodType:
        return value.__self__, value.__func__
    if kind is functools.partial:
        return value.func, value.args, value.keywords
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if issubclass(kind, dict):
        return dict.values(value)
    return value if kind in (list, tuple) else ()


def _namespaces(value: Any) -> Iterator[Any]:
    if not issubclass(type(value), types.ModuleType) and (own := namespace_of(value)) is not None:
        yield own
    classes = (value if issubclass(type(value), type) else type(value)).__mro__
    yield from (vars(each) for each in classes if not is_library(each.__module__))


def translators_reached(*roots: Any) -> set[str]:
    """The modules of the translators that have, or would be given, a function that the user's code names.

    An object's attribute is followed once some function on the way mentions its name.
    """
    found, seen, pending = set[str](), dict[int, Any](), collections.deque(roots)
    mentioned, waiting = set(IMPLIED), collections.defaultdict[object, list[Any]](list)
    while pending and len(seen) < OBJECTS_LIMIT:
        value = pending.popleft()
        if type(value) in ATOMS or id(value) in seen:
            continue
        seen[id(value)] = value
        if translator := _translator_of(value):
            found.add(translator)
            continue
        pending += _held_by(value)
        if type(value) is types.FunctionType and _is_users(value):
            for name in global_names(value.__code__):
                mentioned.add(name)
                pending += waiting.pop(name, ())
        for namespace in _namespaces(value):
            for name, member in list(namespace.items()):
                (pending if name in mentioned else waiting[name]).append(member)
    return found
