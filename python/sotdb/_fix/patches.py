"""The program's files as edited so far: their diff, and where each of their lines came from."""

import codecs
import difflib
import functools
import glob
import io
import os
import re
import tokenize
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sotdb._fix.source import Edit, Source, edited
from sotdb._patch import overlay

CONTEXT = 3


class Original(NamedTuple):
    """A file as the program ran it before any remedy."""

    lines: list[bytes]  # With their ends.
    encoding: str
    text: str


@functools.cache
def original(path: str) -> Original:
    """Raises OSError, SyntaxError or UnicodeError for a file that cannot be read as source."""
    data = overlay.read(path)
    encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
    return Original(data.splitlines(True), encoding.removesuffix("-sig"), re.sub("\r\n?", "\n", data.decode(encoding)))


@functools.cache
def installation_of(path: str) -> str | None:
    """The folder into which a file's package was installed, or None for a file of the user's."""
    folder = os.path.dirname(path)
    while folder != (parent := os.path.dirname(folder)):
        records = glob.glob(os.path.join(glob.escape(folder), "*.dist-info", "RECORD"))
        if os.path.basename(folder) in ("site-packages", "dist-packages") or any(
            _lists(each, path) for each in records
        ):
            return folder
        folder = parent
    return None


def _lists(record: str, path: str) -> bool:
    name = os.path.relpath(path, os.path.dirname(os.path.dirname(record)))
    with open(record, encoding="utf-8", errors="replace") as file:
        return any(line.startswith(f"{name},") for line in file)


def name_of(path: str) -> str:
    """What a diff calls a file: its path from its installation, or from the current folder."""
    return os.path.relpath(path, installation_of(path) or os.path.realpath(os.curdir))


def _lines(text: str) -> list[str]:
    return re.findall(r".*\n|.+", text)


@functools.lru_cache(maxsize=64)
def _matcher(old: str, new: str) -> difflib.SequenceMatcher[str]:
    return difflib.SequenceMatcher(None, _lines(old), _lines(new))


@functools.lru_cache(maxsize=64)
def _origins(old: str, new: str) -> list[range]:
    """For each new line, the numbers of the old lines that it stands for. Indentation does not count as a change."""
    before, after = ([line.strip() for line in _lines(text)] for text in (old, new))
    changes = difflib.SequenceMatcher(None, before, after).get_opcodes()
    moved = {before[index]: index for kind, start, end, *_ in changes if kind != "equal" for index in range(start, end)}
    found: list[range] = []
    for kind, start, end, new_start, new_end in changes:
        for count, line in enumerate(after[new_start:new_end]):
            index = start + count if kind == "equal" else moved.get(line)
            found.append(range(start + 1, max(end, start + 1) + 1) if index is None else range(index + 1, index + 2))
    return found


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


class Patch:
    """The text of each edited file. A patch never changes; `plus` makes another."""

    def __init__(self, texts: dict[str, str] | None = None) -> None:
        self.texts = texts or {}
        self._sources: dict[str, Source] = {}

    def text(self, path: str) -> str:
        return self.texts[path] if path in self.texts else original(path).text

    def source(self, path: str) -> Source:
        if path not in self._sources:
            self._sources[path] = Source(path, self.text(path))
        return self._sources[path]

    def plus(self, edits: Iterable[Edit]) -> "Patch":
        edits = list(edits)
        paths = dict.fromkeys(edit.path for edit in edits)
        texts = {path: edited(self.text(path), (edit for edit in edits if edit.path == path)) for path in paths}
        return Patch(self.texts | texts)

    def origin(self, path: str, line: int) -> range:
        """The numbers of the original lines that a line stands for."""
        origins = _origins(original(path).text, self.texts[path]) if path in self.texts else []
        return origins[line - 1] if 0 < line <= len(origins) else range(line, line + 1)

    def _encoded(self, path: str) -> list[bytes]:
        """A line that is unchanged keeps its bytes, and a new one gets the file's encoding and line ending. A character
        that the encoding lacks came from an escape in a string, and becomes one again.
        """
        old = original(path)
        ending = "\r\n" if old.lines and old.lines[0].endswith(b"\r\n") else "\n"
        lines = [
            line.replace("\n", ending).encode(old.encoding, "backslashreplace") for line in _lines(self.text(path))
        ]
        for start, new_start, count in _matcher(old.text, self.text(path)).get_matching_blocks():
            lines[new_start : new_start + count] = old.lines[start : start + count]
        if old.lines and old.lines[0].startswith(codecs.BOM_UTF8):  # The mark stays first, wherever its line has gone.
            lines = [line.removeprefix(codecs.BOM_UTF8) for line in lines]
            lines[0] = codecs.BOM_UTF8 + lines[0]
        return lines

    def contents(self, path: str) -> bytes:
        return b"".join(self._encoded(path))

    def _file_diff(self, path: str, names: tuple[str, str]) -> Iterator[bytes]:
        old, new = original(path).lines, self._encoded(path)
        tab = "\t" if " " in names[0] else ""  # Without it, `patch` ends the name at the space.
        yield os.fsencode(f"--- {names[0]}{tab}\n+++ {names[1]}{tab}\n")
        for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT):
            yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@\n".encode()
            for kind, start, end, new_start, new_end in group:
                rows = [(b" " if kind == "equal" else b"-") + line for line in old[start:end]]
                rows += [b"+" + line for line in new[new_start:new_end] if kind != "equal"]
                yield from (row if row.endswith(b"\n") else row + b"\n\\ No newline at end of file\n" for row in rows)

    def paths(self) -> list[str]:
        """The files that differ. The user's come first."""
        changed = (path for path, text in self.texts.items() if text != original(path).text)
        return sorted(changed, key=lambda path: (installation_of(path) is not None, path))

    def diff(self, absolute: bool = False) -> bytes:
        """For `patch -p1` in the current folder; with `absolute`, for `--patch` in any folder."""
        names = {
            path: (path, path) if absolute else (f"a/{name_of(path)}", f"b/{name_of(path)}") for path in self.texts
        }
        return b"".join(row for path in self.paths() for row in self._file_diff(path, names[path]))

    def alone(self, edits: list[Edit]) -> "Patch | None":
        """Edits of this patch's text as edits of the original files. None if they build on what this patch changed."""
        after, texts = self.plus(edits), {}
        for path in dict.fromkeys(edit.path for edit in edits):
            lines, base, new = _lines(original(path).text), _lines(self.text(path)), _lines(after.text(path))
            for kind, start, end, new_start, new_end in _matcher(self.text(path), after.text(path)).get_opcodes()[::-1]:
                first = self.origin(path, start + 1).start - 1
                if kind != "equal" and lines[first : first + end - start] != base[start:end]:
                    return None
                if kind != "equal":
                    lines[first : first + end - start] = new[new_start:new_end]
            texts[path] = "".join(lines)
        return Patch(texts)

    def as_data(self, remedy: str) -> dict[str, Any]:
        """The form in which a cause carries a patch: see debugger/reports/cause_patches.h."""
        changes = [
            {"file": path, "line": start + 1, "end_line": end + 1, "text": "".join(_lines(self.text(path))[low:high])}
            for path in self.paths()
            for kind, start, end, low, high in _matcher(original(path).text, self.text(path)).get_opcodes()
            if kind != "equal"
        ]
        return {"remedy": remedy, "diff": self.diff().decode(errors="replace"), "changes": changes}
