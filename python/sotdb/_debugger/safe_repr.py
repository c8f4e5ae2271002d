"""How an object is shown without running the program's code."""

import collections
import contextlib
import functools
import gc
import sys
import types
from collections.abc import Mapping, MappingView, MutableSequence
from typing import Any, NamedTuple

from sotdb._core import class_version
from sotdb._debugger.attributes import class_member, tables_of

ITERABLE_AS_THEY_ARE: tuple[type, ...] = (collections.deque, type({}.keys()), type({}.values()), type({}.items()))

# Containers and wrappers, whose repr would call that of their contents.
SHOWING_OTHERS = (Mapping, MappingView, MutableSequence, functools.partial, types.SimpleNamespace, types.CellType)

# The repr of these types does not show what their instances hold.
SHOWN_BY_NAME = (type, types.ModuleType, types.FunctionType, types.CodeType, types.FrameType, types.GeneratorType)

WRITTEN_IN_C = (
    types.WrapperDescriptorType,
    types.MethodDescriptorType,
    types.ClassMethodDescriptorType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
    types.BuiltinFunctionType,
)
ASKED_OF_ANY = ("__repr__", "__getattr__", "__getattribute__")
ASKED_FOR_TEXT = ("__str__", "__format__")
MOST_HELD = 1000
MOST_CONDUCTS = 1024


def _unwrapped(member: Any) -> object:
    """What runs when a class's member is read or called."""
    kind = type(member)
    if kind in (classmethod, staticmethod) or kind.__name__ == "instancemethod":  # The last is pybind11's.
        return member.__func__
    is_property = issubclass(kind, (property, types.DynamicClassAttribute)) and _is_standard(kind)
    return member.fget if is_property else member


def _is_standard(definition: type | types.FunctionType) -> bool:
    module = definition.__module__
    return type(module) is str and module.partition(".")[0] in sys.stdlib_module_names


def _answers_quietly(kind: type, asked: tuple[str, ...]) -> bool:
    """Whether these members are the standard library's or in C, and so is each other member that their code names."""
    pending, seen = list(asked), set(asked)
    while pending:
        member = _unwrapped(class_member(kind, pending.pop()))
        if type(member) is types.FunctionType:
            if not _is_standard(member):
                return False
            names = member.__code__.co_names
            fresh = {*names, *(ASKED_FOR_TEXT if "str" in names else ())} - seen
            seen |= fresh
            pending += fresh
        elif not issubclass(type(member), (*WRITTEN_IN_C, type)):
            if callable(member) or class_member(type(member), "__get__") is not None:
                return False
    return True


class _Conduct(NamedTuple):
    """What a class's instances do when they are asked for their text."""

    is_quiet_alone: bool  # Only the repr is asked for, so the class may have a __str__ of the program's.
    is_quiet_inside: bool
    shows_others: bool
    has_zone: bool  # An instance has a tzinfo, as a time does, and hides it from the collector.


_conducts: dict[int, _Conduct] = {}  # By the class's version. A recording meets the same classes again and again.


def _conduct_of(kind: type) -> _Conduct:
    version = class_version(kind)
    conduct = _conducts.get(version)
    if conduct is None:
        conduct = _Conduct(
            _answers_quietly(kind, ASKED_OF_ANY),
            class_member(kind, "__dlpack__") is None and _answers_quietly(kind, ASKED_OF_ANY + ASKED_FOR_TEXT),
            not issubclass(kind, SHOWN_BY_NAME) and class_member(kind, "__repr__") is not object.__repr__,
            type(class_member(kind, "tzinfo")) is types.GetSetDescriptorType,
        )
        if len(_conducts) >= MOST_CONDUCTS:
            _conducts.clear()
        if version != 0:
            _conducts[version] = conduct
    return conduct


def _has_quiet_repr(value: Any) -> bool:
    """Whether repr(value) runs none of the program's code, and shows no array.

    A slice, a Namespace or an enum's member asks what it holds for its text in turn, so all of that is looked at too.
    """
    pending, seen = [value], {id(value)}
    while pending:
        part = pending.pop()
        conduct = _conduct_of(type(part))
        if not (conduct.is_quiet_alone if part is value else conduct.is_quiet_inside):
            return False
        if conduct.shows_others:
            held = gc.get_referents(part) + ([part.tzinfo] if conduct.has_zone else [])
            if len(seen) + len(held) > MOST_HELD:
                return False
            pending += [each for each in held if type(each) is not str and id(each) not in seen]
            seen.update(map(id, held))
    return True


def harmless_form(value: Any) -> str | list[Any] | None:
    """repr(value), or a container's items; None if that could run the program's code or would show only an address."""
    if type(value) in ITERABLE_AS_THEY_ARE:
        return list(value)
    owner = next(kind for kind in type(value).__mro__ if "__repr__" in vars(kind))
    if owner is object or issubclass(owner, SHOWING_OTHERS) or not _has_quiet_repr(value):
        return None
    text = repr(value)
    return None if " at 0x" in text else text


def public_fields(value: object) -> dict[str, Any]:
    """An object's fields and slots, with the parameters and layers that a framework's module keeps in tables."""
    fields = {}
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            with contextlib.suppress(AttributeError):
                if isinstance(slot, types.MemberDescriptorType):
                    fields[name] = slot.__get__(value)
    for table in tables_of(value):
        fields.update(dict.items(table))
    return {name: field for name, field in fields.items() if not str(name).startswith("_")}
