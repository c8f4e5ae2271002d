"""sotdb: gdb for graph capture."""

import os as _os
import sys as _sys

from sotdb import _core, _first_framework, psdb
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

# Importing `typing`, as `_report` does, would take longer than all the rest of `sotdb --help`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from sotdb._report import Report, explain, watch
else:

    def __getattr__(name: str) -> object:
        if name not in ("Report", "explain", "watch"):
            raise AttributeError(f"module 'sotdb' has no attribute '{name}'")
        from sotdb import _report

        return globals().setdefault(name, getattr(_report, name))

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
    "watch",
]

__version__ = _core.VERSION

symbolic_translate = capture
add_breakpoint = BM.add
remove_breakpoint = BM.remove
add_event = BM.add_event
clear_event = BM.clear_event


def load_ipython_extension(shell: object) -> None:
    """`%load_ext sotdb` calls this."""
    from sotdb import _notebook

    _notebook.register_magic(shell)


def _is_in_kernel() -> bool:
    application = getattr(_sys.modules.get("ipykernel.kernelapp"), "IPKernelApp", None)
    return application is not None and bool(application.initialized())


def _started_as_command() -> bool:
    """Whether this process is the sotdb command, which reads its variables itself, in their turn."""
    if _sys.argv[:1] == ["-m"]:
        return _sys.orig_argv[-len(_sys.argv)].removeprefix("-m") == "sotdb"
    return bool(_sys.argv) and _os.path.basename(_sys.argv[0]) == "sotdb"


if not _started_as_command():
    _first_framework.wait()
if _is_in_kernel():
    from sotdb import _notebook

    _notebook.join_kernel()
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
