"""Carries the patch into the Python processes that the program starts.

The patch travels in a variable, with its files already found, because a child may start in another folder or after the
diff has gone. sotdb-record.pth makes a Python that has the variable import sotdb, which calls `adopt`.
"""

import base64
import importlib.machinery
import importlib.util
import marshal
import os
import sys
import zlib
from types import CodeType, ModuleType
from typing import Any

from sotdb._core import CommandError
from sotdb._patch import diff, overlay

VARIABLE = "SOTDB_PATCH"
LONGEST_VALUE = 120_000  # Linux starts no process that has a variable of 128 KiB.


def pass_on() -> None:
    plain = [
        (path, *part[:-1], [tuple(hunk) for hunk in part.hunks])
        for path, parts in overlay.changes.items()
        for part in parts
    ]
    value = base64.b64encode(zlib.compress(marshal.dumps(plain, 4))).decode()
    if len(value) > LONGEST_VALUE:
        raise CommandError(f"the patch is too large: compressed, it may have {LONGEST_VALUE * 3 // 4000} kB")
    os.environ[VARIABLE] = value


def adopt() -> None:
    """Takes up the patch of the process that started this one."""
    try:
        plain = marshal.loads(zlib.decompress(base64.b64decode(os.environ[VARIABLE])))
    except (ValueError, EOFError, zlib.error):
        raise CommandError(f"{VARIABLE} is for sotdb to set; give a diff with --patch") from None
    overlay.changes.clear()
    for path, place, old_name, new_name, hunks in plain:
        part = diff.FileDiff(place, old_name, new_name, [diff.Hunk(*hunk) for hunk in hunks])
        overlay.changes.setdefault(path, []).append(part)
    overlay.install()
    if sys.argv and not hasattr(sys.modules["__main__"], "__file__") and overlay.is_patched(sys.argv[0]):
        script: Any = _Script(os.path.join(os.getcwd(), sys.argv[0]))
        sys.path_importer_cache[script.path] = script


class _Script:
    """Runs the patched script of `python SCRIPT`.

    The interpreter reads a script straight from the disk, unless the script's path has an importer, as a zip archive's
    does. So this object is that importer, and the `__main__` that it gives turns itself into the script.
    """

    def __init__(self, path: str) -> None:
        self.path = path

    def find_spec(self, name: str, target: ModuleType | None = None) -> Any:
        return importlib.machinery.ModuleSpec(name, self) if name == "__main__" else None  # type: ignore[arg-type]

    def get_code(self, name: str) -> CodeType:
        return compile("exec(__loader__.become_script(globals()))", "<sotdb --patch>", "exec")

    def become_script(self, namespace: dict[str, Any]) -> CodeType:
        del sys.path_importer_cache[self.path]
        sys.path[:1] = [] if sys.flags.safe_path else [os.path.dirname(os.path.realpath(self.path))]
        loader = overlay.Loader("__main__", self.path)
        namespace.update(__file__=self.path, __loader__=loader, __spec__=None, __package__=None)
        return compile(overlay.read_to_run(self.path), self.path, "exec", dont_inherit=True)
