"""Waits for the program to import a framework, and then loads what makes psdb work under it.

`import sotdb` runs this, so it imports nothing itself.
"""

import sys

FRAMEWORKS = ("torch", "paddle")


def _teach_psdb() -> None:
    from sotdb import _psdb

    _psdb.install()


class _Lookout:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in FRAMEWORKS:
            # A new list, because the import that is under way goes on through the old one.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            _teach_psdb()


def wait() -> None:
    if any(name in sys.modules for name in FRAMEWORKS):
        _teach_psdb()
    else:
        sys.meta_path.insert(0, _Lookout())
