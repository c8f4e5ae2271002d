"""Shows patched source files to everything in Python that loads or prints source, while the disk keeps the old ones.

A patched file's cached bytecode is neither read nor written, since it must stay that of the file on disk. For the same
reason `open` and a loader's `get_data` are left alone: `py_compile` and others cache what they read through them.
"""

import importlib.machinery
import importlib.util
import io
import linecache
import os
import sys
import threading
import tokenize
import traceback
from collections.abc import Sequence
from types import CodeType, ModuleType
from typing import Any

from sotdb._patch import diff

Loader = importlib.machinery.SourceFileLoader

changes: dict[str, list[diff.FileDiff]] = {}  # By real path, in the order in which they apply.
served: set[str] = set()  # The real paths of the patched files whose code was asked for.

_plain_get_code, _plain_get_source = Loader.get_code, Loader.get_source
_plain_open_code, _plain_open_text = io.open_code, tokenize.open


def is_patched(path: Any) -> bool:
    return bool(changes) and isinstance(path, str | os.PathLike) and os.path.realpath(path) in changes


def read(path: str) -> bytes:
    """The file as it is on disk now, with its part of the patch applied if it has one."""
    parts = changes.get(os.path.realpath(path), [])
    source = b""
    if not parts or parts[0].old_name is not None:
        with open(path, "rb") as file:
            source = file.read()
    for part in parts:
        source = diff.apply(part.hunks, source, os.fspath(path))
    return source


def read_to_run(path: str) -> bytes:
    served.add(os.path.realpath(path))
    return read(path)


def _get_code(loader: Loader, name: str) -> CodeType | None:
    if not is_patched(loader.path):
        return _plain_get_code(loader, name)
    if changes[os.path.realpath(loader.path)][-1].new_name is None:
        raise ModuleNotFoundError(f"No module named '{name}' (the patch deletes it)", name=name)
    return loader.source_to_code(read_to_run(loader.path), loader.path)


def _get_source(loader: Loader, name: str) -> str | None:
    if not is_patched(loader.path):
        return _plain_get_source(loader, name)
    return importlib.util.decode_source(read(loader.path))


def _open_code(path: str) -> Any:
    """For `runpy.run_path`, by which `multiprocessing` starts a worker."""
    return io.BytesIO(read_to_run(path)) if is_patched(path) else _plain_open_code(path)


def _open_text(path: str) -> Any:
    """For `linecache`, and so for `inspect`, `traceback`, `warnings` and the frameworks' own messages."""
    return io.StringIO(importlib.util.decode_source(read(path))) if is_patched(path) else _plain_open_text(path)


class _NewFileFinder:
    """Finds the modules and packages that the patch makes."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Any:
        made = {file for file, parts in changes.items() if parts[0].old_name is None}
        for folder in (sys.path if path is None else path) if made else ():
            stem = os.path.join(os.path.abspath(folder), name.rpartition(".")[2])
            for file in (stem + "/__init__.py", stem + ".py"):
                if os.path.realpath(file) in made:
                    return importlib.util.spec_from_file_location(name, file)
        return None


def _print_thread_failure(failure: Any) -> None:
    if failure.exc_type is not SystemExit:
        print(f"Exception in thread {getattr(failure.thread, 'name', threading.get_ident())}:", file=sys.stderr)
        traceback.print_exception(failure.exc_type, failure.exc_value, failure.exc_traceback)


def hook_code() -> list[CodeType]:
    """The code that runs at each of the program's imports."""
    return [function.__code__ for function in (_get_code, is_patched, _NewFileFinder.find_spec)]


def install() -> None:
    """Brings `changes` into effect."""
    for name in [name for name in linecache.cache if is_patched(name)]:
        del linecache.cache[name]
    if _NewFileFinder in sys.meta_path:
        return
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), _NewFileFinder)
    type.__setattr__(Loader, "get_code", _get_code)
    type.__setattr__(Loader, "get_source", _get_source)
    vars(io)["open_code"], vars(tokenize)["open"] = _open_code, _open_text
    if sys.version_info < (3, 13):  # The interpreter's own printer of tracebacks reads the disk.
        if sys.excepthook is sys.__excepthook__:
            sys.excepthook = traceback.print_exception
        if threading.excepthook is threading.__excepthook__:
            threading.excepthook = _print_thread_failure
