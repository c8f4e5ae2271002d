"""How an object is shown without running the program's code."""

import collections
import contextlib
import functools
import sys
import types
from collections.abc import Mapping, MappingView, MutableSequence
from typing import Any

ITERABLE_AS_THEY_ARE: tuple[type, ...] = (collections.deque, type({}.keys()), type({}.values()), type({}.items()))

# Containers and wrappers, whose repr would call that of their contents.
SHOWING_OTHERS = (Mapping, MappingView, MutableSequence, functools.partial, types.SimpleNamespace, types.CellType)


def harmless_form(value: Any) -> str | list[Any] | None:
    """repr(value), or a container's items; None if that would run the program's code or show only an address."""
    if type(value) in ITERABLE_AS_THEY_ARE:
        return list(value)
    owner = next(kind for kind in type(value).__mro__ if "__repr__" in vars(kind))
    in_python = isinstance(vars(owner)["__repr__"], types.FunctionType)
    if owner is object or (in_python and owner.__module__.partition(".")[0] not in sys.stdlib_module_names):
        return None
    if issubclass(owner, SHOWING_OTHERS):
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
