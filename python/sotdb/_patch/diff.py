"""Reads a unified diff, and applies one file's part of it to bytes.

As with `patch`, a hunk may have moved. Unlike with `patch`, all of its context must match, since a guess would run a
program that nobody wrote. Line endings are not compared, and a file keeps its own.
"""

import codecs
import os
import re
from typing import NamedTuple

from sotdb._core import CommandError

HUNK_HEADER = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")


class Hunk(NamedTuple):
    place: str  # Where the hunk stands in its diff, as FILE:LINE.
    start: int  # The index of the first old line.
    old: list[bytes]  # Lines without their ends.
    new: list[bytes]


class FileDiff(NamedTuple):
    place: str
    old_name: str | None  # None for a file that the diff makes.
    new_name: str | None  # None for a file that the diff deletes.
    hunks: list[Hunk]


def _name_in(header: bytes) -> str | None:
    name = header[4:].partition(b"\t")[0].strip()
    if name.startswith(b'"'):  # Git quotes an unusual name as C does.
        name = name[1:-1].decode("unicode_escape", "replace").encode("latin-1", "replace")
    return None if name == b"/dev/null" else os.fsdecode(name)


def _read_hunk(lines: list[bytes], index: int, origin: str) -> tuple[Hunk, int]:
    """The hunk whose header is at `index`, and the index of the line after the hunk."""
    place, header = f"{origin}:{index + 1}", HUNK_HEADER.match(lines[index])
    if header is None:
        raise CommandError(f"{place}: the header of this hunk is not of the form @@ -1,3 +1,4 @@")
    first, old_count, new_count = (int(number or 1) for number in header.groups())
    hunk = Hunk(place, first - 1 if old_count else first, [], [])
    index += 1
    while index < len(lines) and (len(hunk.old) < old_count or len(hunk.new) < new_count):
        mark, text = lines[index][:1] or b" ", lines[index][1:]  # An editor may have trimmed a blank line of context.
        if mark not in b" -+\\":
            break
        if mark in b" -":
            hunk.old.append(text)
        if mark in b" +":
            hunk.new.append(text)
        index += 1
    index += index < len(lines) and lines[index].startswith(b"\\")
    goes_on = index < len(lines) and re.match(rb"\+|-(?!-- |- ?$)", lines[index])  # "-- " ends a mailed patch.
    if (len(hunk.old), len(hunk.new)) != (old_count, new_count) or goes_on:
        raise CommandError(f"{place}: this hunk does not have the {old_count} old and {new_count} new lines it states")
    return hunk, index


def parse(data: bytes, origin: str) -> list[FileDiff]:
    """The parts of a diff, which errors call `origin`. Text between the parts, such as a commit message, is skipped."""
    lines = data.removeprefix(codecs.BOM_UTF8).splitlines()
    parts: list[FileDiff] = []
    index = 0
    while index < len(lines):
        line = lines[index]
        if line.startswith(b"--- ") and index + 1 < len(lines) and lines[index + 1].startswith(b"+++ "):
            parts.append(FileDiff(f"{origin}:{index + 1}", _name_in(line), _name_in(lines[index + 1]), []))
            index += 2
        elif line.startswith(b"@@") and parts:
            hunk, index = _read_hunk(lines, index, origin)
            parts[-1].hunks.append(hunk)
        elif line.startswith(b"rename from "):
            raise CommandError(f"{origin}:{index + 1}: a file is renamed; make the diff with git's --no-renames")
        else:
            index += 1
    if data.strip() and not any(part.hunks for part in parts):
        raise CommandError(f"{origin} is not a unified diff, such as 'diff -u' and 'git diff' write")
    return parts


def _find(wanted: list[bytes], lines: list[bytes], near: int, least: int) -> int | None:
    """The index nearest to `near`, and no less than `least`, at which `lines` has the wanted ones."""
    starts = range(least, len(lines) - len(wanted) + 1)
    if near in starts and lines[near : near + len(wanted)] == wanted:
        return near
    found = (start for start in starts if wanted and lines[start : start + len(wanted)] == wanted)
    return min(found, key=lambda start: abs(start - near), default=None)


def _mismatch(hunk: Hunk, lines: list[bytes], start: int) -> str:
    if hunk.new and _find(hunk.new, lines, start, 0) is not None:
        return "the file has this change already"
    for number, (wanted, present) in enumerate(zip(hunk.old, lines[start:]), start + 1):
        if wanted != present:
            shown = [line.decode(errors="replace")[:100] for line in (present, wanted)]
            return f"line {number} is {shown[0]!r}, and not {shown[1]!r}"
    return f"the file has only {len(lines)} lines" if start + len(hunk.old) > len(lines) else "it overlaps another"


def apply(hunks: list[Hunk], source: bytes, name: str) -> bytes:
    """The source as the hunks leave it. Errors call the file `name`."""
    lines = source.removeprefix(codecs.BOM_UTF8).splitlines()
    patched: list[bytes] = []
    done = shift = 0
    for hunk in hunks:
        old, new = ([line.removeprefix(codecs.BOM_UTF8) for line in side] for side in (hunk.old, hunk.new))
        start = _find(old, lines, hunk.start + shift, done)
        if start is None:
            reason = _mismatch(hunk, lines, max(hunk.start + shift, 0))
            raise CommandError(f"{hunk.place}: this hunk does not apply to {name}: {reason}")
        patched += lines[done:start] + new
        done, shift = start + len(old), start - hunk.start
    ending = b"\r\n" if b"\r\n" in source else b"\n"
    return b"".join(line + ending for line in patched + lines[done:])
