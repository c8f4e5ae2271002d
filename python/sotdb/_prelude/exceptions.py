"""Making and printing exceptions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sotdb._prelude.base import BUILTINS, Function, is_subtype

if TYPE_CHECKING:
    from sotdb._prelude.intrinsics import type_name

globals()["__builtins__"] = BUILTINS


def instantiate_exception(kind: Any) -> Any:
    exception = kind()
    if is_subtype(BaseException, type(exception)):
        return exception
    raise TypeError(f"calling {kind!r} should have returned an instance of BaseException, not {type(exception)!r}")


def exception_text(function: Any, exception: Any, /) -> Any:
    args = BaseException.args.__get__(exception)  # type: ignore[attr-defined]
    if function.__name__ == "__repr__":
        name = type_name(exception).rpartition(".")[2]
        return f"{name}({args[0]!r})" if len(args) == 1 else f"{name}{args!r}"
    if len(args) == 1:
        return repr(args[0]) if function.__objclass__ is KeyError else str(args[0])
    return str(args) if args else ""


def with_traceback(_: Function, exception: Any, traceback: Any, /) -> Any:
    BaseException.__traceback__.__set__(exception, traceback)  # type: ignore[union-attr]
    return exception
