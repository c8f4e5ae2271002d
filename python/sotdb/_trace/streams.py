"""What the reader of a recording asks of Python in order to open it: the facts of its process, and its sources."""

import io
import json
import os
import re
import tokenize
import zlib

FACTS = {
    "sotdb": str,
    "python": str,
    "platform": str,
    "host": str,
    "pid": int,
    "rank": int,
    "world_size": int,
    "folder": str,
    "masked": bool,
}


def facts_from(text: str | None) -> dict[str, object]:
    """The facts of a process, in which whatever is not of the right type is missing."""
    given = json.loads(text or "{}")
    if type(given) is not dict:
        raise ValueError("the facts are not an object")
    argv, packages = given.get("argv"), given.get("packages")
    facts = {key: given.get(key) if type(given.get(key)) is kind else None for key, kind in FACTS.items()}
    return {key: None if type(fact) is int and not 0 <= fact < 1 << 31 else fact for key, fact in facts.items()} | {
        "argv": [word for word in argv if type(word) is str] if type(argv) is list else [],
        "packages": {name: each for name, each in packages.items() if type(each) is str}
        if type(packages) is dict
        else {},
    }


def in_order(streams: list[str]) -> list[str]:
    """By the rank in their names, and then by when their first slices were last written."""

    def key(stream: str) -> tuple[int, float, str]:
        rank = re.match(r"rank([0-9]{1,9})-", os.path.basename(stream))
        first = os.path.join(stream, "0.slice")
        return int(rank[1]) if rank else 0, os.path.getmtime(first) if os.path.exists(first) else 0, stream

    return sorted(streams, key=key)


def unpack(data: bytes, limit: int) -> bytes:
    """Decompresses the data. Raises an error unless they are whole and within the limit."""
    unpacker = zlib.decompressobj()
    whole = unpacker.decompress(data, limit)
    if not unpacker.eof:
        raise ValueError("the data are cut short or too long")
    return whole


def lines_from(data: bytes, is_compressed: bool, is_utf8: bool, limit: int) -> list[str]:
    """A source file's lines, as `linecache` would give them; none if it cannot be read."""
    try:
        data = zlib.decompressobj().decompress(data, limit) if is_compressed else data
        encoding = "utf-8" if is_utf8 else tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        lines = io.TextIOWrapper(io.BytesIO(data), encoding, "replace").readlines()
    except (zlib.error, SyntaxError, LookupError, ValueError):
        return []
    return [*lines[:-1], lines[-1].removesuffix("\n") + "\n"] if lines else []
