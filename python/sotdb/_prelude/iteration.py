"""The builtins that make or consume an iterator."""

from __future__ import annotations

import functools
import operator
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

from sotdb._prelude.base import BUILTINS, MINOR_VERSION, MISSING, Function
from sotdb._prelude.iterators import (
    Accumulate,
    ByIndex,
    Chain,
    Enumerate,
    Filter,
    Map,
    Reversed,
    Rows,
    Slice,
    StarMap,
    Zip,
)

if TYPE_CHECKING:
    from sotdb._prelude.intrinsics import class_attribute, fail, is_plain_iterator, natively, special, type_name

globals()["__builtins__"] = BUILTINS


def is_iterable(value: Any) -> bool:
    kind = type(value)
    return class_attribute(kind, "__iter__") is not MISSING or class_attribute(kind, "__getitem__") is not MISSING


def iterator(method: Any, value: Any) -> Any:
    result = special(method, value)
    if class_attribute(type(result), "__next__") is MISSING:
        raise TypeError(f"iter() returned non-iterator of type '{type_name(result)}'")
    return result


def iterate_by_index(sequence: Any, is_array: bool) -> Any:
    return (Rows if is_array and sequence.ndim else ByIndex)(sequence, 0)


def iterate_array(array: Any) -> Any:
    return Rows(array, 0) if array.ndim else natively(iter, array)


def iterate_until(function: Function, /, *args: Any) -> Any:
    return natively(function, *args)


def next_or_default(source: Iterator[Any], default: Any) -> Any:
    try:
        return next(source)
    except StopIteration:
        return default


def send_to(receiver: Any, value: Any) -> Any:
    return receiver.send(value)


def are_plain(sources: list[Iterator[Any]]) -> bool:
    for source in sources:
        if not is_plain_iterator(source):
            return False
    return True


def enumerate_items(function: Function, iterable: Any, start: Any = 0) -> Any:
    start = operator.index(start)
    source = iter(iterable)
    return function(source, start) if is_plain_iterator(source) else Enumerate(source, start)


def zip_items(function: Function, /, *iterables: Any, strict: Any = False) -> Any:
    sources = [iter(iterable) for iterable in iterables]
    return function(*sources, strict=bool(strict)) if are_plain(sources) else Zip(sources, bool(strict))


def map_items(_: Function, function: Function, first: Any, /, *others: Any) -> Any:
    return Map(function, [iter(iterable) for iterable in (first, *others)])


def filter_items(_: Function, function: Function | None, iterable: Any, /) -> Any:
    return Filter(function, iter(iterable))


def reverse_items(function: Function, sequence: Any, /) -> Any:
    kind = type(sequence)
    method = class_attribute(kind, "__reversed__")
    if method is not MISSING and method is not None:
        return special(method, sequence)
    if method is None or class_attribute(kind, "__getitem__") is MISSING:
        return fail(function, sequence)
    return Reversed(sequence, len(sequence) - 1)


def on_iterators(function: Function, /, *iterables: Any, **kwargs: Any) -> Any:
    sources = [iter(iterable) for iterable in iterables]
    return function(*sources, **kwargs) if are_plain(sources) else natively(function, *sources, **kwargs)


def chain_items(_: Any, /, *iterables: Any) -> Any:
    return Chain(iter(iterables))


def chain_from_iterable(_: Any, iterables: Any, /) -> Any:
    return Chain(iter(iterables))


def slice_items(function: Function, iterable: Any, /, *bounds: Any) -> Any:
    function((), *bounds)  # The builtin checks the bounds.
    source, cut = iter(iterable), slice(*bounds)
    if is_plain_iterator(source):
        return function(source, *bounds)
    start, stop, step = (None if bound is None else operator.index(bound) for bound in (cut.start, cut.stop, cut.step))
    return Slice(source, start or 0, stop, step or 1)


def accumulate_items(_: Function, /, iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    return Accumulate(iter(iterable), operator.add if func is None else func, initial)


def starmap_items(_: Function, function: Function, iterable: Any, /) -> Any:
    return StarMap(function, [iter(iterable)])


def any_or_all(function: Function, items: Any, /) -> bool:
    decisive = function is any
    for item in items:
        if (True if item else False) is decisive:
            return decisive
    return not decisive


def add_up(function: Function, items: Any, /, start: Any = 0) -> Any:
    source = iter(items)
    if isinstance(start, (str, bytes, bytearray)):
        return fail(function, (), start)
    # CPython adds a leading run of numbers with extra care for rounding, so that run is left to it.
    numbers: list[Any] | None = [] if type(start) in (int, float) else None
    for item in source:
        if numbers is not None and type(item) in (int, float, bool):
            numbers.append(item)
            continue
        if numbers is not None:
            start, numbers = function(numbers, start), None
        start = start + item
    return start if numbers is None else function(numbers, start)


def extreme(function: Function, /, *args: Any, key: Any = None, default: Any = MISSING) -> Any:
    if not args or (len(args) > 1 and default is not MISSING):
        return natively(function, *args, key=key, default=default)
    best = best_score = MISSING
    for item in args if len(args) > 1 else args[0]:
        score = item if key is None else key(item)
        if best is MISSING or (score > best_score if function is max else score < best_score):
            best, best_score = item, score
    if best is MISSING:
        return function(()) if default is MISSING else default
    return best


def reduce_items(builtin: Any, function: Function, items: Any, /, initial: Any = MISSING) -> Any:
    if not is_iterable(items):
        return fail(functools.reduce, function, items)
    for item in items:
        initial = item if initial is MISSING else function(initial, item)
    return fail(builtin, function, ()) if initial is MISSING else initial


def close_generator(_: Function, generator: Any, /) -> Any:
    try:
        generator.throw(GeneratorExit())
    except GeneratorExit:
        return None
    except StopIteration as stop:
        return stop.value if MINOR_VERSION >= 13 else None
    raise RuntimeError("generator ignored GeneratorExit")


def generator_shell(core: Any) -> Generator[Any, Any, Any]:
    """The shell that the program holds for a generator of the executor's (vm/generator.h). Runs natively."""
    try:
        while core.advance():
            try:
                core.send((yield core.take()))
            except BaseException as thrown:
                core.throw(without_last_frame(thrown))
        return core.take()
    except BaseException as error:
        without_last_frame(error)
        raise


def without_last_frame(error: Any) -> Any:
    return BaseException.with_traceback(error, BaseException.__traceback__.__get__(error).tb_next)  # type: ignore[union-attr]
