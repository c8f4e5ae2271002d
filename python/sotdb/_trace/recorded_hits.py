"""Turns the texts that a recording keeps of a cache hit into that call's own scalars and sizes."""

import re
from typing import Any

from sotdb._debugger.unknown import Unknown
from sotdb._trace.recorded import array, number

# An array's type as the graph's instructions have it, or "" for any; and its type in the hit.
Change = tuple[str, str]

CONSTANTS = {"None": None, "True": True, "False": False}
SIZES = re.compile(r"\[[0-9,]+\]$")


def scalar(text: str | None) -> Any:
    if text is None:
        return Unknown()
    if text.startswith("'"):
        return text[1:]
    return CONSTANTS[text] if text in CONSTANTS else number(text)


def on_entry(text: str, symbol: str | None) -> Any:
    """What a slot held: a scalar; "[" and an array's type; or the name of a class in angle brackets."""
    if text.startswith("["):
        return array(symbol, text[1:])
    return Unknown(text) if text.startswith("<") else scalar(text)


def without_sizes(type_text: str) -> str:
    return SIZES.sub(lambda sizes: re.sub("[0-9]+", "?", sizes[0]), type_text)


def array_type(recorded: str, change: Change) -> str:
    """An array that has another type than the one it began with was reshaped in place, to sizes that are not kept."""
    old, new = change
    return new if old in ("", recorded) else without_sizes(recorded)


def resize_statements(statements: list[dict[str, Any]], changes: dict[str, Change] | None) -> None:
    """`changes` is by symbol. It is None for a hit that kept no sizes. A result may be a nest of tuples."""
    for row in statements:
        if row["symbol"] and row["type"] and not row["constant"]:
            symbols = (symbol.strip("(),") for symbol in row["symbol"].split(", "))
            row["type"] = ", ".join(_resized(next(symbols, ""), part, changes) for part in row["type"].split(", "))


def _resized(symbol: str, part: str, changes: dict[str, Change] | None) -> str:
    recorded = part.strip("(),")
    if changes is None:
        return part.replace(recorded, without_sizes(recorded))
    return part.replace(recorded, array_type(recorded, changes[symbol])) if symbol in changes else part


def resize_inputs(inputs: list[dict[str, Any]], changes: dict[str, Change] | None) -> None:
    for row in inputs:
        if changes is None:
            row.pop("sizes", None)
        elif "sizes" in row and row["symbol"] in changes:
            pairs = zip(_dimensions(row["type"] or ""), _dimensions(changes[row["symbol"]][1]))
            row["sizes"] = ", ".join(f"{name} = {size}" for name, size in pairs if name.startswith("s"))


def _dimensions(type_text: str) -> list[str]:
    return type_text.removesuffix("]").rpartition("[")[2].split(",")
