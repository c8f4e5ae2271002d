"""A little of everything that changes what the debugger shows."""

import collections
import enum

import numpy as np

import sotdb

SCALE = 2.5
Pair = collections.namedtuple("Pair", "left right")


class Mode(enum.Enum):
    FAST = 1


class Layer:
    def __init__(self, weight):
        self.weight = weight
        self.calls = 0
        self.seen = []

    def __call__(self, x, **options):
        self.calls += 1
        self.seen.append(x.shape)
        return x @ self.weight * options.get("gain", SCALE)


def halves(count):
    for index in range(count):
        yield index / 2


def remember(log, notes, value):
    log.append(value)
    notes["last"] = (value, len(log))
    del notes["last"]
    notes[len(log)] = "é" * 3


def risky(x):
    try:
        return {"known": x}["unknown"]
    except KeyError as error:
        return x + len(error.args)


@sotdb.capture
def tour(layer, x, many):
    log, notes = [], collections.OrderedDict(first=Mode.FAST)
    nested = (log, [notes])
    total = 1 << 70

    def add(amount):
        nonlocal total
        total += amount

    for half in halves(2):
        remember(log, notes, half)
        add(1)
    y = layer(x, gain=0.5)
    if y.sum() > 0:
        y = risky(y)
    pair = Pair(y, {1, 2})
    log.sort(key=lambda item: -item)
    squares = [index * index for index in range(10)]
    return np.tanh(pair.left)[:1], nested, squares, many[-1], b"end"


layer = Layer(np.eye(2, dtype=np.float32))
for rows in (2, 3):
    tour(layer, np.ones((rows, 2), np.float32), list(range(150)))
