"""Reads attributes without running the program's code: no property, `__getattr__`, `__getattribute__` or `__dir__`."""

import _thread
import types
from typing import Any

from sotdb._libraries import unobserved

ABSENT: Any = object()

# Where a framework's module keeps its parameters and layers, which its `__getattr__` gives as attributes.
MODULE_TABLES = ("_parameters", "_buffers", "_modules", "_sub_layers")

NATIVE_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)

_bases_of = vars(type)["__mro__"].__get__
_members_of = vars(type)["__dict__"].__get__


def class_member(kind: type, name: str, default: Any = None) -> Any:
    """What a class or its bases hold under a name, as it is."""
    for base in _bases_of(kind):
        members = _members_of(base)
        if name in members:
            return members[name]
    return default


def namespace_of(owner: object) -> dict[str, Any] | None:
    """An instance's own dictionary."""
    kind = type(owner)
    if issubclass(kind, _thread._local):
        return _thread._local.__getattribute__(owner, "__dict__")  # type: ignore[arg-type, no-any-return]
    descriptors = (_members_of(base).get("__dict__") for base in _bases_of(kind))
    descriptor = next((each for each in descriptors if type(each) in NATIVE_DESCRIPTORS), None)
    namespace = descriptor.__get__(owner) if descriptor else None
    return namespace if issubclass(type(namespace), dict) else None


def tables_of(owner: object) -> list[dict[str, Any]]:
    """An instance's dictionary, and those of its parameters and layers."""
    namespace = namespace_of(owner) or {}
    tables = (dict.get(namespace, name) for name in MODULE_TABLES)
    return [namespace, *(table for table in tables if issubclass(type(table), dict))]  # type: ignore[list-item]


def stored_attribute(owner: object, name: str) -> Any:
    """An attribute that is kept, or that native code gives; ABSENT for one that Python code would compute."""
    member = class_member(type(owner), name, ABSENT)
    if type(member) in NATIVE_DESCRIPTORS:
        try:
            return unobserved(member.__get__, owner)
        except Exception:
            return ABSENT
    if class_member(type(member), "__set__") is not None:
        return ABSENT
    for table in tables_of(owner):
        if dict.__contains__(table, name):
            return dict.__getitem__(table, name)
    if issubclass(type(owner), type):
        member = class_member(owner, name, member)  # type: ignore[arg-type]
    return member if class_member(type(member), "__get__") is None else ABSENT


def attribute_names(owner: object) -> list[str]:
    """The names that dir() would give for an ordinary object."""
    kind = owner if issubclass(type(owner), type) else type(owner)
    holders = [*map(dict.keys, tables_of(owner)), *map(_members_of, _bases_of(kind))]
    return [name for holder in holders for name in holder if type(name) is str]
