"""Calls to place in code that is being captured. Outside translation, each does the plain thing or nothing."""

from sotdb import _core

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
check_no_breakgraph = _core.psdb_check_no_breakgraph
check_no_fallback = _core.psdb_check_no_fallback
fallback = _core.psdb_fallback
in_sot = _core.psdb_in_sot
print = _core.psdb_print
