"""Turning objects into text."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sotdb._prelude.base import BUILTINS, Function, is_subtype

if TYPE_CHECKING:
    from sotdb._prelude.intrinsics import class_attribute, natively, special, type_name

globals()["__builtins__"] = BUILTINS


def checked_text(result: Any, name: str) -> Any:
    if is_subtype(str, type(result)):
        return result
    raise TypeError(f"{name} returned non-string (type {type_name(result)})")


def text_of(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs:
        return natively(function, *args, **kwargs)
    name = "__str__" if function is str else "__repr__"
    return checked_text(special(class_attribute(type(args[0]), name), args[0]), name)


def object_str(_: Function, value: Any, /) -> Any:
    return special(class_attribute(type(value), "__repr__"), value)


def object_format(function: Function, value: Any, specification: Any, /) -> Any:
    return str(value) if type(specification) is str and not specification else natively(function, value, specification)


def format_object(function: Function, value: Any, specification: Any = "", /) -> Any:
    if type(specification) is not str:
        return natively(function, value, specification)
    result = special(class_attribute(type(value), "__format__"), value, specification)
    if is_subtype(str, type(result)):
        return result
    raise TypeError(f"__format__ must return a str, not {type_name(result)}")


def convert_and_format(value: Any, convert: Function, specification: str) -> str:
    return format(convert(value), specification)


def build_interpolation(value: Any, expression: str, conversion: int, specification: str) -> Any:
    kind = natively(__import__, "string.templatelib").templatelib.Interpolation
    return kind(value, expression, (None, "s", "r", "a")[conversion], specification)


def build_template(strings: tuple[str, ...], interpolations: tuple[Any, ...]) -> Any:
    parts: list[Any] = [strings[0]]
    for interpolation, text in zip(interpolations, strings[1:]):
        parts += (interpolation, text)
    return natively(__import__, "string.templatelib").templatelib.Template(*parts)
