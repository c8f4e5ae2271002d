"""Pattern matching."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sotdb._prelude.base import BUILTINS, MINOR_VERSION, MISSING, SELF_MATCHING_TYPES, is_subtype

if TYPE_CHECKING:
    from sotdb._prelude.intrinsics import type_name

globals()["__builtins__"] = BUILTINS


def match_keys(subject: Any, keys: tuple[Any, ...]) -> tuple[Any, ...] | None:
    values, seen = [], set()
    for key in keys:
        if key in seen:
            raise ValueError(f"mapping pattern checks duplicate key ({key!r})")
        seen.add(key)
        value = subject.get(key, MISSING)
        if value is MISSING:
            return None
        values.append(value)
    return tuple(values)


def match_class(subject: Any, kind: Any, names: tuple[str, ...], count: int) -> tuple[Any, ...] | None:
    if not is_subtype(type, type(kind)):
        raise TypeError(f"called match pattern must be a {'class' if MINOR_VERSION >= 12 else 'type'}")
    if not isinstance(subject, kind):
        return None
    label, values = kind.__name__, []
    positional = getattr(kind, "__match_args__", MISSING) if count else ()
    matches_itself = positional is MISSING and issubclass(kind, SELF_MATCHING_TYPES)
    positional = () if positional is MISSING else positional
    if type(positional) is not tuple:
        raise TypeError(f"{label}.__match_args__ must be a tuple (got {type_name(positional)})")
    allowed = 1 if matches_itself else len(positional)
    if allowed < count:
        plural = "" if allowed == 1 else "s"
        raise TypeError(f"{label}() accepts {allowed} positional sub-pattern{plural} ({count} given)")
    if matches_itself:
        values.append(subject)
    wanted = positional[:count] + names
    for position, name in enumerate(wanted):
        if type(name) is not str:
            raise TypeError(f"__match_args__ elements must be strings (got {type_name(name)})")
        if name in wanted[:position]:
            raise TypeError(f"{label}() got multiple sub-patterns for attribute {name!r}")
        values.append(getattr(subject, name, MISSING))
        if values[-1] is MISSING:
            return None
    return tuple(values)
