"""Writes out the program's open files, before the process ends with threads that cannot be unwound."""

import contextlib
import gc
import os
import stat
import sys
from typing import Any

# (module, class, method), with each class before those that it may write to. An archive or a compressed stream is
# closed, since it cannot be read without its ending. Other files stay open, for the threads that still use them.
FLUSHES = (("io", "TextIOWrapper", "flush"), ("io", "BufferedWriter", "flush"), ("io", "BufferedRandom", "flush"))
STEPS = (
    *FLUSHES,
    ("zipfile", "_ZipWriteFile", "close"),
    ("zipfile", "ZipFile", "close"),
    ("tarfile", "TarFile", "close"),
    ("gzip", "GzipFile", "close"),
    ("bz2", "BZ2File", "close"),
    ("lzma", "LZMAFile", "close"),
    ("compression.zstd", "ZstdFile", "close"),
    *FLUSHES,
)


def _may_block(file: Any) -> bool:
    """Whether the file is a pipe, a socket or a terminal, whose other end may never answer."""
    try:
        return not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    except (AttributeError, OSError):  # It has no descriptor of its own.
        return False


def write_out() -> None:
    steps = [
        (getattr(sys.modules[module], name, ()), method) for module, name, method in STEPS if module in sys.modules
    ]
    kinds = tuple(kind for kind, _ in steps)
    gc.unfreeze()
    files = [each for each in gc.get_objects() if issubclass(type(each), kinds)]
    for kind, method in steps:
        for file in files:
            with contextlib.suppress(Exception):  # One file that is closed or broken must not cost the others.
                if issubclass(type(file), kind) and not _may_block(file):
                    getattr(file, method)()
