"""Calls to place in code that is being captured, by any translator. Outside translation, each does the plain thing or
nothing.
"""

from sotdb import _core

TYPE_CHECKING = False  # See __init__.py.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    _Function = TypeVar("_Function", bound=Callable[..., Any])

__all__ = [
    "assert_true",
    "breakgraph",
    "breakpoint",
    "check_no_breakgraph",
    "check_no_fallback",
    "fallback",
    "in_sot",
    "print",
]

assert_true = _core.psdb_assert_true
breakgraph = _core.psdb_breakgraph
breakpoint = _core.psdb_breakpoint
fallback = _core.psdb_fallback
in_sot = _core.psdb_in_sot
print = _core.psdb_print


def _checked(function: "_Function", forbid: "Callable[[Any], Any]") -> "_Function":
    from sotdb import _compiled

    forbid(_compiled.original(function))
    _core.enforce_checks()
    return function


def check_no_breakgraph(function: "_Function") -> "_Function":
    """Decorator: a break beneath the function raises BreakGraphError."""
    return _checked(function, _core.psdb_check_no_breakgraph)


def check_no_fallback(function: "_Function") -> "_Function":
    """Decorator: a fallback beneath the function raises FallbackError."""
    return _checked(function, _core.psdb_check_no_fallback)
