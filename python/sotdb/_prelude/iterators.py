"""Iterators that do the work of the builtin ones."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sotdb._prelude.base import BUILTINS, MISSING, Function

if TYPE_CHECKING:
    from sotdb._prelude.intrinsics import class_attribute, pull

globals()["__builtins__"] = BUILTINS


class PreludeIterator:
    """An iterator that does the work of a builtin one, and claims its class."""

    builtin: type

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.builtin

    def __iter__(self) -> Any:
        return self


class ByIndex(PreludeIterator):
    builtin: type = type(iter(type("Sequence", (), {"__getitem__": None})()))
    step = 1

    def __init__(self, sequence: Any, position: int) -> None:
        self.sequence, self.position = sequence, position

    def __next__(self) -> Any:
        if self.position == sys.maxsize:
            raise OverflowError("iter index too large")
        if self.position >= 0:
            try:
                item = self.sequence[self.position]
            except (IndexError, StopIteration):
                pass
            else:
                self.position += self.step
                return item
        self.position = -1  # First, since releasing the sequence can run code that asks for another item.
        self.sequence = ()
        raise StopIteration

    def __length_hint__(self) -> Any:
        if self.position < 0:
            return 0
        if self.step < 0:
            return self.position + 1 if self.position < len(self.sequence) else 0
        sized = class_attribute(type(self.sequence), "__len__") is not MISSING
        return max(len(self.sequence) - self.position, 0) if sized else NotImplemented

    def __reduce__(self) -> Any:
        make = iter if self.step > 0 else reversed
        return (make, ((),)) if self.position < 0 else (make, (self.sequence,), self.position)

    def __setstate__(self, position: int) -> None:
        if self.position >= 0:
            self.position = max(position, 0) if self.step > 0 else min(position, len(self.sequence) - 1)


class Reversed(ByIndex):
    builtin, step = reversed, -1


class Rows(ByIndex):
    """An iterator over an array. It asks for the length, as an operation that raises cannot be part of a graph."""

    def __next__(self) -> Any:
        position = self.position
        if 0 <= position < len(self.sequence):
            self.position = position + 1
            return self.sequence[position]
        self.position, self.sequence = -1, ()
        raise StopIteration


class Enumerate(PreludeIterator):
    builtin = enumerate

    def __init__(self, source: Iterator[Any], count: int) -> None:
        self.source, self.count = source, count

    def __next__(self) -> Any:
        item = pull(self.source)
        self.count += 1
        return self.count - 1, item

    def __reduce__(self) -> Any:
        return enumerate, (self.source, self.count)


class Zip(PreludeIterator):
    builtin: type = zip

    def __init__(self, sources: list[Iterator[Any]], strict: bool) -> None:
        self.sources, self.strict = sources, strict

    def __next__(self) -> Any:
        items: list[Any] = []
        for source in self.sources:
            item = pull(source, MISSING) if self.strict else pull(source)
            if item is MISSING:
                self.check_ends(len(items))
                raise StopIteration
            items.append(item)
        return tuple(items)

    def check_ends(self, ended: int) -> None:
        for position in range(max(ended, 1), len(self.sources)):
            if ended or pull(self.sources[position], MISSING) is not MISSING:
                others = "argument 1" if position == 1 else f"arguments 1-{position}"
                name, how = self.builtin.__name__, "shorter" if ended else "longer"
                raise ValueError(f"{name}() argument {position + 1} is {how} than {others}")

    def __reduce__(self) -> Any:
        return (zip, tuple(self.sources), True) if self.strict else (zip, tuple(self.sources))


class Map(Zip):
    builtin: type = map

    def __init__(self, function: Function, sources: list[Iterator[Any]]) -> None:
        self.function, self.sources, self.strict = function, sources, False

    def __next__(self) -> Any:
        return self.function(*Zip.__next__(self))

    def __reduce__(self) -> Any:
        return map, (self.function, *self.sources)


class Filter(PreludeIterator):
    builtin = filter

    def __init__(self, function: Function | None, source: Iterator[Any]) -> None:
        self.function, self.source = function, source

    def __next__(self) -> Any:
        while True:
            item = pull(self.source)
            if item if self.function is None else self.function(item):
                return item

    def __reduce__(self) -> Any:
        return filter, (self.function, self.source)


class StarMap(Map):
    builtin = itertools.starmap

    def __next__(self) -> Any:
        return self.function(*tuple(pull(self.sources[0])))

    def __reduce__(self) -> Any:
        return self.builtin(self.function, *self.sources).__reduce__()


class Chain(PreludeIterator):
    builtin = itertools.chain

    def __init__(self, iterables: Iterator[Any]) -> None:
        self.iterables = iterables
        self.source: Iterator[Any] | None = None

    def __next__(self) -> Any:
        while True:
            if self.source is None:
                try:
                    self.source = iter(pull(self.iterables))
                except BaseException:
                    self.iterables = iter(())
                    raise
            item = pull(self.source, MISSING)
            if item is not MISSING:
                return item
            self.source = None

    def __reduce__(self) -> Any:
        started = () if self.source is None else (self.source,)
        return itertools.chain.from_iterable(itertools.chain(started, self.iterables)).__reduce__()


class Slice(PreludeIterator):
    builtin = itertools.islice

    def __init__(self, source: Iterator[Any], start: int, stop: int | None, step: int) -> None:
        self.source, self.skip, self.left, self.step = source, start, stop, step

    def __next__(self) -> Any:
        # Whatever stops the iterator once, an error too, stops it for good.
        source, self.source = self.source, iter(())
        for _ in range(self.skip):
            pull(source)
        left = None if self.left is None else self.left - self.skip - 1
        if left is not None and left < 0:
            raise StopIteration
        item = pull(source)
        self.source, self.left, self.skip = source, left, self.step - 1 if left is None else min(self.step - 1, left)
        return item

    def __reduce__(self) -> Any:
        return itertools.islice(self.source, self.skip, self.left, self.step).__reduce__()


class Accumulate(PreludeIterator):
    builtin = itertools.accumulate

    def __init__(self, source: Iterator[Any], function: Function, initial: Any) -> None:
        self.source, self.function, self.initial, self.total = source, function, initial, MISSING

    def __next__(self) -> Any:
        item, self.initial = self.initial, None
        if item is None:
            item = pull(self.source)
        self.total = item if self.total is MISSING else self.function(self.total, item)
        return self.total


for _kind in (Enumerate, Zip, Map, Filter, StarMap, Chain, Slice, Accumulate, ByIndex, Rows, Reversed):
    _kind.__name__ = _kind.__qualname__ = _kind.builtin.__name__
    _kind.__module__ = _kind.builtin.__module__
