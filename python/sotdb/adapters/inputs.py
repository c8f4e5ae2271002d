"""What the program passed to a compiled function, and how that differs from an earlier call.

Arguments are read only when a call compiles something. No code of the program's runs, and no argument is kept alive.
"""

import inspect
import itertools
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any, Literal, NamedTuple

MOST_INPUTS = 500
MOST_DEPTH = 4
SCALARS = (type(None), bool, int, float, str)
CALL_METHODS = ("__call__", "_call_impl", "_wrapped_call_impl")

# "layout" is all else that a translator may check of an array, and "value" is all that it may check of anything else.
Aspect = Literal["shape", "dtype", "layout", "value"]
Facts = dict[Aspect, Any]

# Gives the shape, dtype and layout of the framework's array, and None for any other value.
ArrayReader = Callable[[Any], Facts | None]


class Input(NamedTuple):
    identity: int  # Its id, which holds for as long as the call does.
    facts: Facts


class Change(NamedTuple):
    name: str
    identity: int
    aspect: Aspect
    dimension: int | None  # None for a change of rank, and for the other aspects.
    old: str
    new: str


def _parameters(callee: Any) -> tuple[str, ...]:
    """The names of the positional parameters beneath any decorators. Those of a module are its `forward`'s."""
    skipped = 0
    for _ in range(MOST_DEPTH * 4):
        if type(callee) is MethodType and getattr(callee.__func__, "__name__", None) in CALL_METHODS:
            callee = callee.__self__
        elif type(callee) is MethodType:
            callee, skipped = callee.__func__, 1
        elif type(callee) is not FunctionType:
            callee, skipped = inspect.getattr_static(callee, "forward", None), 1
        elif "__wrapped__" in vars(callee):
            callee = vars(callee)["__wrapped__"]
        else:
            return callee.__code__.co_varnames[skipped : callee.__code__.co_argcount]
    return ()


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    """The items of a container or a dataclass, each with the subscript or attribute that gives it."""
    kind = type(value)
    if issubclass(kind, dict):
        yield from ((f"[{key!r}]", item) for key, item in dict.items(value) if type(key) in SCALARS)
    elif issubclass(kind, (list, tuple)):
        items = list.__iter__(value) if issubclass(kind, list) else tuple.__iter__(value)
        yield from ((f"[{index}]", item) for index, item in enumerate(items))
    elif inspect.getattr_static(kind, "__dataclass_fields__", None) and kind.__dictoffset__:
        yield from ((f".{name}", item) for name, item in object.__getattribute__(value, "__dict__").items())


def _flatten(name: str, value: Any, read_array: ArrayReader, depth: int) -> Iterator[tuple[str, Input]]:
    if type(value) in SCALARS:
        yield name, Input(id(value), {"value": value})
    elif facts := read_array(value):
        yield name, Input(id(value), facts | {"value": type(value).__name__})
    else:
        parts = list(itertools.islice(_parts(value), MOST_INPUTS if depth < MOST_DEPTH else 0))
        yield name, Input(id(value), {"value": (type(value).__name__, *(step for step, _ in parts))})
        for step, part in parts:
            yield from _flatten(name + step, part, read_array, depth + 1)


def read_inputs(
    callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any], read_array: ArrayReader
) -> dict[str, Input]:
    """The arguments and what they contain, by the names that the callee has for them."""
    names = _parameters(callee)
    arguments = [
        *zip(names, args),
        *((f"args[{index}]", value) for index, value in enumerate(args[len(names) :])),
        *kwargs.items(),
    ]
    return read_variables(dict(arguments), read_array)


def read_variables(variables: dict[str, Any], read_array: ArrayReader) -> dict[str, Input]:
    """The variables and what they contain, named as in the text of a guard."""
    found = itertools.chain.from_iterable(_flatten(name, value, read_array, 0) for name, value in variables.items())
    return dict(itertools.islice(found, MOST_INPUTS))


def changes_between(before: dict[str, Input], now: dict[str, Input]) -> Iterator[Change]:
    absent = Input(0, {"value": ()})
    for name in now | before:
        earlier, (identity, facts) = before.get(name, absent).facts, now.get(name, absent)
        for aspect, new in facts.items():
            old: Any = earlier.get(aspect, new)
            if aspect != "shape":
                if type(old) is not type(new) or old != new:
                    yield Change(name, identity, aspect, None, repr(old), repr(new))
            elif len(old) != len(new):
                yield Change(name, identity, aspect, None, str(len(old)), str(len(new)))
            else:
                for dimension, sizes in enumerate(zip(old, new)):
                    if sizes[0] != sizes[1]:
                        yield Change(name, identity, aspect, dimension, *map(str, sizes))
