"""Capture leaks nothing and keeps nothing alive."""

import gc
import sys
import weakref

import numpy
import pytest

import sotdb
from support.child import in_child
from support.heap import heap_bytes

MARKER = object()


class Layer:
    def __init__(self):
        self.weight = numpy.ones(3)
        self.calls = 0
        self.last = None

    def rows(self, x):
        yield x * self.weight
        yield x + self.calls


def whole(layer, x, options):
    layer.calls += 1
    layer.last = {"marker": MARKER, "rows": [row - options["shift"] for row in layer.rows(x)]}
    return sum(layer.last["rows"]), lambda: x


def breaking(layer, x, options):
    for row in layer.rows(x):
        if row.sum() > 0:
            x = x + float(row[0])
    return x


def raising(layer, x, options):
    try:
        return numpy.linalg.inv(numpy.diag(x - x))
    except numpy.linalg.LinAlgError as error:
        layer.last = error.args
        return x


def growth(step, count, watched):
    """What `count` steps add, after a warm-up, to Python's blocks, to C's heap and to each object's references."""

    def measure(steps):
        for _ in range(steps):
            step()
        gc.collect()
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        return [sys.getallocatedblocks(), heap_bytes(), *map(sys.getrefcount, watched)]

    measure(100)
    before = measure(100)
    return [after - start for start, after in zip(before, measure(count))]


def leaks(function, count, resetting):
    layer, x, options = Layer(), numpy.arange(3.0) + 1, {"shift": 0.5}
    captured = sotdb.capture(function)

    def step():
        if resetting:
            sotdb.reset()
            sotdb.capture(function)(layer, x, options)
        captured(layer, x, options)

    watched = [layer, x, options, layer.weight, MARKER, function, function.__code__, Layer, Layer.rows, numpy.ndarray]
    sotdb.reset()
    return growth(step, count, watched), sotdb.stats()


@pytest.mark.parametrize("function", [whole, breaking, raising])
@pytest.mark.parametrize(("count", "resetting"), [(100_000, False), (1000, True)], ids=["replays", "resets"])
def test_nothing_leaks(function, count, resetting):
    (blocks, heap, *references), counters = in_child(leaks, function, count, resetting, seconds=300)
    assert counters["translations"] >= 1 if resetting else counters["replays"] >= count or function is raising
    assert references == [0] * len(references)
    # The smallest leak, one allocation a step, would be `count` blocks or 32 bytes times `count`.
    assert blocks < 200
    assert heap < 16_000


@pytest.mark.sanitized
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_cache_holds_no_array(library):
    xp = pytest.importorskip(library)
    seen = []

    def function(layer, x):
        hidden = x * layer.weight
        if hidden.sum() > 0:
            hidden = hidden + 1
        layer.last = hidden
        return hidden * 2

    captured = sotdb.capture(function)
    sotdb.reset()
    for _ in range(3):
        layer, x = Layer(), xp.ones(3)
        layer.weight = xp.ones(3)
        result = captured(layer, x)
        seen += map(weakref.ref, (layer, x, layer.weight, layer.last, result))
        del layer, x, result
        assert [reference() for reference in seen] == [None] * len(seen)
    assert sotdb.stats()["replays"] > 0


@pytest.mark.sanitized
@pytest.mark.parametrize("cycle", [False, True], ids=["alone", "in_a_cycle"])
def test_cache_is_collected_with_its_function(cycle):
    names = {"numpy": numpy}
    exec(
        "class Scale:\n    by = 2\ndef helper(x):\n    return x * Scale.by\ndef f(x):\n    return helper(x) + 1", names
    )
    captured = sotdb.capture(names["f"])
    if cycle:
        names["captured"] = captured
    sotdb.reset()
    captured(numpy.ones(2))
    captured(numpy.ones(2))
    assert sotdb.stats()["replays"] == 1
    held = [weakref.ref(names[name]) for name in ("f", "helper", "Scale")] + [weakref.ref(names["helper"].__code__)]
    del names, captured
    gc.collect()
    gc.collect()
    assert [reference() for reference in held] == [None] * len(held)


def test_making_and_dropping_captured_functions_leaks_nothing():
    def step():
        names = {}
        exec("def f(x):\n    return [x * k for k in (1, 2)]", names)
        sotdb.capture(names["f"])(x)

    x = numpy.ones(2)
    blocks, heap, references = in_child(growth, step, 2000, [x])
    assert (blocks < 200, heap < 16_000, references) == (True, True, 0), (blocks, heap)
