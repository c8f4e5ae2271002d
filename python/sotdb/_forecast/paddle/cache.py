"""Paddle SOT's cache, which it keeps for each code object, and its choice of which sizes and ints are symbolic."""

import collections
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import paddle
from paddle.jit.dy2static.utils import DYNAMIC_DIMS_ATTR_NAME
from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache
from paddle.jit.sot.utils import ENV_SOT_ALLOW_DYNAMIC_SHAPE, get_min_non_specialized_number

from sotdb._core import ForecastFrame, Reads
from sotdb._forecast.forecast import Event, Forecast, Root, calling_place
from sotdb.adapters import paddle_events

WHOLE_VALUE = -1  # In place of a dimension, for an int.


class TensorFacts(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    stop_gradient: bool
    marked: tuple[int, ...]  # The dimensions that the program has made dynamic.


class LayerFacts(NamedTuple):
    address: int
    name: str  # Unique to the layer, whose address may be reused.
    kind: str
    training: bool


def facts_of(value: Any) -> object:
    if isinstance(value, paddle.nn.Layer):
        attributes = vars(value)
        return LayerFacts(
            id(value), attributes.get("_full_name", ""), type(value).__name__, attributes.get("training", True)
        )
    if isinstance(value, paddle.Tensor):
        marked = tuple(getattr(value, DYNAMIC_DIMS_ATTR_NAME, ()))
        return TensorFacts(tuple(value.shape), value.dtype, value.stop_gradient, marked)
    return type(value)


class Entry(NamedTuple):
    facts: dict[str, Any]
    places: dict[str, Any]
    symbolic: set[tuple[str, int]]  # Sources, each with a dimension or WHOLE_VALUE.


@dataclass
class Cache:
    entries: list[Entry] = field(default_factory=list)
    seen: dict[tuple[str, int], set[int]] = field(default_factory=lambda: collections.defaultdict(set))
    is_full: bool = False

    def symbolic_parts(self, facts: dict[str, Any]) -> set[tuple[str, int]]:
        """A size or an int is symbolic from its second value on."""
        parts = set()
        for source, fact in facts.items() if ENV_SOT_ALLOW_DYNAMIC_SHAPE.get() else ():
            is_number = type(fact) is int and not source.startswith("len(")
            numbers = enumerate(fact.shape) if type(fact) is TensorFacts else [(WHOLE_VALUE, fact)] if is_number else []
            for dimension, number in numbers:
                self.seen[source, dimension].add(number)
                has_varied = len(self.seen[source, dimension]) > 1 or dimension in getattr(fact, "marked", ())
                if has_varied and number >= get_min_non_specialized_number():
                    parts.add((source, dimension))
        return parts


def _change(reason: str, source: str, detail: str, old: object, new: object, **more: Any) -> Event:
    return {
        "event": "GuardMiss",
        "reason": reason,
        "source": source,
        "detail": detail,
        "old": old and str(old),
        "new": str(new),
        **more,
    }


def _fits(entry: Entry, part: tuple[str, int], old: int, new: int) -> bool:
    return bool(new >= get_min_non_specialized_number()) if part in entry.symbolic else old == new


def _change_of_tensor(entry: Entry, source: str, old: TensorFacts, new: TensorFacts) -> Event | None:
    if len(old.shape) != len(new.shape):
        return _change(
            "shape_changed", source, f"len({source}.shape) == {len(old.shape)}", str(len(old.shape)), len(new.shape)
        )
    for index, (before, now) in enumerate(zip(old.shape, new.shape)):
        if not _fits(entry, (source, index), before, now):
            return _change(
                "shape_changed", source, f"{source}.shape[{index}] == {before}", str(before), now, dimension=index
            )
    if old.dtype != new.dtype:
        return _change("dtype_changed", source, f"{source}.dtype == {old.dtype}", old.dtype, new.dtype)
    if old.stop_gradient != new.stop_gradient:
        subject = f"{source}.stop_gradient"
        return _change(
            "requires_grad_changed",
            subject,
            f"{subject} == {old.stop_gradient}",
            str(old.stop_gradient),
            new.stop_gradient,
        )
    return None


def _class_name(fact: Any) -> str:
    if type(fact) in (TensorFacts, LayerFacts):
        return str(getattr(fact, "kind", "Tensor"))
    return fact.__name__ if isinstance(fact, type) else type(fact).__name__


def _change_of(entry: Entry, source: str, old: Any, new: Any) -> Event | None:
    """The failure of the guard on one read, if it fails."""
    if type(old) is type(new) is TensorFacts:
        return _change_of_tensor(entry, source, old, new)
    if type(old) is type(new) is LayerFacts:
        if old._replace(training=new.training) != new:
            return _change("identity_changed", source, f"{source} is the same object", None, f"<{new.kind}>")
        return _change(
            "value_changed",
            f"{source}.training",
            f"{source}.training == {old.training}",
            str(old.training),
            new.training,
        )
    if old is None or new is None:
        was = "None" if old is None else "not None"
        return _change(
            "none_changed", source, f"{source} is {was}", was, "None" if new is None else f"<{_class_name(new)}>"
        )
    if _class_name(old) != _class_name(new):
        return _change(
            "type_changed", source, f"type({source}) is {_class_name(old)}", _class_name(old), _class_name(new)
        )
    if type(old) is int and _fits(entry, (source, WHOLE_VALUE), old, new):
        return None
    reason = "length_changed" if source.startswith("len(") else "value_changed"
    return _change(reason, source, f"{source} == {old!r}", repr(old), repr(new))


def _miss(entry: Entry, reads: Reads) -> Event | None:
    """The first guard of an entry that fails. What only one of two calls read follows from what both did."""
    for source, new in reads.facts.items():
        old = entry.facts.get(source, new)
        is_comparable = ... not in (old, new) and tuple not in (type(old), type(new))  # Paddle guards no aliases.
        if is_comparable and old is not new and (type(old) is not type(new) or old != new):
            if change := _change_of(entry, source, old, new):
                return change | _place_of(change, *entry.places[source])
    return None


def _place_of(change: Event, code: Any, line: int) -> Event:
    """A tensor of another shape or dtype comes from the call. Anything else is shown where it was read."""
    is_input = change["reason"] in ("shape_changed", "dtype_changed") and re.fullmatch(
        r"\w+(\[.*\])?", change["source"]
    )
    return calling_place("paddle") if is_input else {"file": code.co_filename, "line": line, "function": code.co_name}


def look_up(forecast: Forecast, frame: ForecastFrame, root: Root, reads: Reads) -> None:
    """Does what Paddle did when the graph that has now ended began."""
    cache: Cache = forecast.memory_of(frame.code).caches.setdefault(root.start, Cache())
    code, follows = frame.code, root.after.cause if root.after else 0
    misses = []
    for entry in reversed(cache.entries):
        if (miss := _miss(entry, reads)) is None:
            return
        misses.append(miss)
    if cache.is_full:
        return
    reported = (
        forecast.report(
            frame,
            misses[0]
            | {"follows": follows, "stack": [{"file": code.co_filename, "line": frame.line, "function": code.co_name}]},
        )
        if misses
        else None
    )
    cache.entries.append(Entry(reads.facts, reads.places, cache.symbolic_parts(reads.facts)))
    frame.charge_graph(follows)
    cache.is_full = len(cache.entries) >= OpcodeExecutorCache.MAX_CACHE_SIZE
    if cache.is_full and reported is not None:
        start = {"file": code.co_filename, "line": code.co_firstlineno, "function": code.co_name, "at_function": True}
        forecast.report(frame, paddle_events.recompile_limit("is full") | start | {"follows": reported.cause})
