"""Says in words why one of Paddle SOT's guards failed.

A guard is the text of one lambda, whose clauses are joined by `and`. The first clause that fails is the reason.
"""

import ast
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from sotdb.adapters._common import Event, kinds_of

FRAME_READ = re.compile(r"frame\.f_(?:locals|globals|builtins)\['([^']*)'\]")
QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
LONGEST_VALUE = 60


class Kind(NamedTuple):
    """A form of clause. `source` is what the user's code read, and `subject` the part whose value is compared."""

    pattern: str
    reason: str


def _equal(subject: str) -> str:
    return rf"(?P<subject>{subject}) (?:==|is) (?P<expected>.+)"


# Every clause that Paddle's variables make. The first that matches is taken.
KINDS = [
    Kind(r"id\(type\((?P<source>.+)\)\) == (?P<address>\d+)", "type_changed"),
    Kind(r"isinstance\((?P<source>.+), (?P<class>[\w.]+)\)", "type_changed"),
    Kind(r"id\((?P<source>.+)\) == \d+", "identity_changed"),
    Kind(r"not (?P<source>.+)\._is_dense_tensor_hold_allocation\(\)", "layout_changed"),
    Kind(r"(?P<subject>(?P<source>.+)\.shape\[(?P<dimension>\d+)\]) (?:== |(?=>=))(?P<expected>.+)", "shape_changed"),
    Kind(_equal(r"len\((?P<source>.+)\.shape\)"), "shape_changed"),
    Kind(_equal(r"(?P<source>.+)\.dtype"), "dtype_changed"),
    Kind(_equal(r"(?P<source>.+)\.stop_gradient"), "requires_grad_changed"),
    Kind(_equal(r"(?P<source>.+)\.is_dist\(\)"), "layout_changed"),
    Kind(_equal(r"DistInfo\.from_tensor\((?P<source>.+)\)\.[\w.]+"), "layout_changed"),
    Kind(_equal(r"len\((?P<source>.+)\)"), "length_changed"),
    Kind(_equal(r"list\((?P<source>.+)\.keys\(\)\).*"), "keys_changed"),
    Kind(_equal(r"(?P<source>.+?)"), "value_changed"),
]

# The classes that a guard knows only by their address.
KNOWN_CLASSES = (type(None), bool, int, float, complex, str, bytes, tuple, list, dict, set, slice, range)


def clauses_of(guard: Any) -> list[str]:
    """Parsing the whole lambda would cost as much as compiling it did, so it is split as text."""
    clauses: list[str] = []
    unfinished = False
    for piece in getattr(guard, "inlined_expr", "").removeprefix("lambda frame: ").split(" and "):
        clauses.append(f"{clauses.pop()} and {piece}" if unfinished else piece)
        bare = QUOTED.sub("", clauses[-1])
        unfinished = bare.count("(") > bare.count(")") or "'" in bare or '"' in bare
    return [clause for clause in clauses if clause]


def readable(clause: str) -> str:
    return FRAME_READ.sub(r"\1", clause)


def _text(value: object) -> str:
    if type(value) in KNOWN_CLASSES[:7] or kinds_of(value) & {"DataType", "dtype", "generic", "Enum"}:
        text = repr(value) if type(value) in KNOWN_CLASSES else str(value)
        return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}..."
    if type(value) in (list, tuple):
        return f"[{', '.join(map(_text, value))}]"  # type: ignore[call-overload]
    return f"<{type(value).__name__}>"


def _classes() -> Iterator[type]:
    yield from KNOWN_CLASSES
    pending, seen = [object], set()
    while pending:
        for each in type.__subclasses__(pending.pop()):
            if id(each) not in seen:
                seen.add(id(each))
                pending.append(each)
                yield each


def _class_at(address: int) -> str | None:
    return next((each.__name__ for each in _classes() if id(each) == address), None)


class _Frame:
    """Evaluates pieces of a guard on the frame that it has refused."""

    FAILED = object()

    def __init__(self, guard: Any, frame: Any) -> None:
        self.names = {**guard.__globals__, "frame": frame}

    def value(self, expression: str) -> Any:
        try:
            return eval(expression, self.names)
        except Exception:
            return self.FAILED

    def holds(self, clause: str) -> bool:
        return (value := self.value(clause)) is not self.FAILED and bool(value)


def _change_of_type(source: str, old: str | None, value: object) -> Event:
    new = type(value).__name__
    if "NoneType" in (old, new):
        old, new = ("None", _text(value)) if old == "NoneType" else ("not None", "None")
        return {"reason": "none_changed", "old": old, "new": new, "detail": f"{source} is {old}"}
    return {"reason": "type_changed", "old": old, "new": new, "detail": f"type({source}) is {old or 'as before'}"}


def _change(parts: dict[str, str], reason: str, frame: _Frame) -> Event:
    source, value = readable(parts["source"]), frame.value(parts["source"])
    if value is frame.FAILED:
        return {"reason": "value_vanished"}
    if reason == "type_changed":
        old = _class_at(int(parts["address"])) if "address" in parts else frame.value(parts["class"]).__name__
        return _change_of_type(source, old, value)
    if reason == "identity_changed":
        return {"detail": f"{source} is the same object", "new": _text(value)}
    if "subject" not in parts:
        return {"old": "uninitialised", "new": "initialised"}
    new = frame.value(parts["subject"])
    if new is frame.FAILED or (reason in ("shape_changed", "dtype_changed") and not hasattr(value, "shape")):
        return _change_of_type(source, "Tensor" if reason != "length_changed" else None, value)
    expected = parts["expected"]
    old = expected.replace(">= ", "at least ") if expected.startswith(">=") else _text(frame.value(expected))
    change: Event = {"old": old, "new": _text(new)}
    if "dimension" in parts:
        change["dimension"] = int(parts["dimension"])
    elif reason not in ("dtype_changed", "value_changed"):
        change["source"] = readable(parts["subject"])
    return change


def guard_miss(guard: Any, frame: Any) -> tuple[Event, str | None]:
    """The event, and the name of the value whose first read is the event's place."""
    reader = _Frame(guard, frame)
    failed = next((clause for clause in clauses_of(guard) if not reader.holds(clause)), None)
    event: Event = {"event": "GuardMiss", "reason": "guard_failed", "message": "a guard failed"}
    if failed is None:
        return event, None
    event["detail"], clause = readable(failed), ast.unparse(ast.parse(failed, mode="eval"))
    for pattern, reason in KINDS:
        if found := re.fullmatch(pattern, clause):
            source = readable(found["source"])
            change = _change(found.groupdict(), reason, reader)
            return event | {"reason": reason, "message": None, "source": source} | change, source
    return event, None
