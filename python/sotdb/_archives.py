"""Reads the source of modules that are imported from a zip archive."""

import importlib.util
import io
import os
import zipimport


def is_archive(path: str) -> bool:
    """Whether Python would import from `path`, as a zip archive or a folder inside one."""
    try:
        zipimport.zipimporter(os.path.abspath(path))
    except (zipimport.ZipImportError, EOFError):
        return False
    return True


def source_lines(path: str) -> list[str]:
    """The lines of a file such as app.zip/nets/model.py, which need not have been imported."""
    source = zipimport.zipimporter(os.path.dirname(path)).get_data(path)
    return io.StringIO(importlib.util.decode_source(source)).readlines()
