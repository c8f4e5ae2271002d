"""sotdb: gdb for graph capture."""

import os as _os
import sys as _sys

from sotdb import _core, psdb
from sotdb._core import (
    BM,
    BreakGraphError,
    CommandError,
    FallbackError,
    InnerError,
    Kernel,
    KernelError,
    capture,
    load_kernels,
    reset,
    stats,
)

# Importing `typing`, as `_explain` does, would take longer than all the rest of `sotdb --help`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from sotdb._explain import Report, explain
else:

    def __getattr__(name: str) -> object:
        if name not in ("Report", "explain"):
            raise AttributeError(f"module 'sotdb' has no attribute '{name}'")
        from sotdb import _explain

        return globals().setdefault(name, getattr(_explain, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "BM",
    "BreakGraphError",
    "CommandError",
    "FallbackError",
    "InnerError",
    "Kernel",
    "KernelError",
    "Report",
    "add_breakpoint",
    "add_event",
    "capture",
    "clear_event",
    "explain",
    "load_kernels",
    "psdb",
    "remove_breakpoint",
    "reset",
    "stats",
    "symbolic_translate",
]

__version__ = _core.VERSION

symbolic_translate = capture
add_breakpoint = BM.add
remove_breakpoint = BM.remove
add_event = BM.add_event
clear_event = BM.clear_event


def _started_as_command() -> bool:
    """Whether this process is the sotdb command, which reads its variables itself, in their turn."""
    if _sys.argv[:1] == ["-m"]:
        return _sys.orig_argv[-len(_sys.argv)].removeprefix("-m") == "sotdb"
    return bool(_sys.argv) and _os.path.basename(_sys.argv[0]) == "sotdb"


if _os.environ.get("SOTDB_PATCH"):
    from sotdb._patch import children as _children

    _children.adopt()
if _os.environ.get("SOTDB_JOB"):
    from sotdb._job import member as _member

    _member.join(_os.environ["SOTDB_JOB"], _started_as_command())
if _os.environ.get("SOTDB_RECORD") and not _started_as_command():
    _core.record_to(_os.environ["SOTDB_RECORD"])
if _os.environ.get("SOTDB_BREAKPOINTS") and not _started_as_command():
    _core.load_commands(_os.environ["SOTDB_BREAKPOINTS"])
