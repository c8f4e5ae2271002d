"""How an object is shown without running the program's code."""

import collections
import contextlib
import functools
import gc
import sys
import types
from collections.abc import Mapping, MappingView, MutableSequence
from typing import Any

ITERABLE_AS_THEY_ARE: tuple[type, ...] = (collections.deque, type({}.keys()), type({}.values()), type({}.items()))

# Containers and wrappers, whose repr would call that of their contents.
SHOWING_OTHERS = (Mapping, MappingView, MutableSequence, functools.partial, types.SimpleNamespace, types.CellType)

# What these hold, their repr does not show.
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


def _member(kind: type, name: str) -> object:
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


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
        member = _unwrapped(_member(kind, pending.pop()))
        if type(member) is types.FunctionType:
            if not _is_standard(member):
                return False
            names = member.__code__.co_names
            fresh = {*names, *(ASKED_FOR_TEXT if "str" in names else ())} - seen
            seen |= fresh
            pending += fresh
        elif not issubclass(type(member), (*WRITTEN_IN_C, type)):
            if callable(member) or _member(type(member), "__get__") is not None:
                return False
    return True


def _held_by(value: Any) -> list[object]:
    """The objects that its repr could show."""
    kind = type(value)
    if issubclass(kind, SHOWN_BY_NAME) or _member(kind, "__repr__") is object.__repr__:
        return []
    # A time does not show its zone to the collector.
    has_zone = type(_member(kind, "tzinfo")) is types.GetSetDescriptorType
    return gc.get_referents(value) + ([value.tzinfo] if has_zone else [])


def _has_quiet_repr(value: object) -> bool:
    """Whether repr(value) runs none of the program's code, and shows no array.

    A slice, a Namespace or an enum's member asks what it holds for its text in turn, so all of that is looked at too.
    """
    if not _answers_quietly(type(value), ASKED_OF_ANY):
        return False
    pending, seen, quiet_kinds = [value], {id(value)}, set()
    while pending:
        held = _held_by(pending.pop())
        if len(seen) + len(held) > MOST_HELD:
            return False
        for part in held:
            kind = type(part)
            if id(part) in seen:
                continue
            if id(kind) not in quiet_kinds:
                if _member(kind, "__dlpack__") is not None or not _answers_quietly(kind, ASKED_OF_ANY + ASKED_FOR_TEXT):
                    return False
                quiet_kinds.add(id(kind))
            seen.add(id(part))
            pending.append(part)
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
    with contextlib.suppress(AttributeError):
        fields |= object.__getattribute__(value, "__dict__")
    for table in ("_parameters", "_buffers", "_modules", "_sub_layers"):
        if isinstance(fields.get(table), dict):
            fields |= fields[table]
    return {name: field for name, field in fields.items() if not str(name).startswith("_")}
