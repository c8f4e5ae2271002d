"""Attribute lookups that fall back on something else."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sotdb._prelude.base import BUILTINS, MISSING, Function

if TYPE_CHECKING:
    from sotdb._prelude.intrinsics import fail, natively, special

globals()["__builtins__"] = BUILTINS


def attribute_or_hook(getter: Any, hook: Any, value: Any, name: str) -> Any:
    try:
        return special(getter, value, name)
    except AttributeError:
        pass
    return special(hook, value, name)


def attribute_or_default(value: Any, name: str, default: Any) -> Any:
    try:
        return getattr(value, name)
    except AttributeError:
        return default


def has_attribute(value: Any, name: str) -> bool:
    try:
        getattr(value, name)
    except AttributeError:
        return False
    return True


def super_attribute(function: Function, kind: Any, value: Any, name: str, explicit: bool) -> Any:
    return getattr(function(kind, value) if explicit else function(), name)


def import_from(module: Any, name: str) -> Any:
    value = getattr(module, name, MISSING)
    return natively(fail, import_missing, module, name) if value is MISSING else value


def import_missing(module: Any, name: str) -> Any:
    """Have CPython look for a submodule that is still loading, or word the error."""
    found: dict[str, Any] = {}
    exec(f"from _ import {name} as value", {"__builtins__": {"__import__": lambda *_: module}}, found)
    return found["value"]
