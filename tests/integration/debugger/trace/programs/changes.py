"""Changes in place that no instruction names, and those that undo what a recording has taken for granted."""

import collections
import functools

import numpy as np

import sotdb

Bounds = collections.namedtuple("Bounds", "low high")


class Layer:
    def __init__(self):
        self._hooks = {}
        self.seen = set()
        self.sizes = [[1], [2]]
        self.last = None


@sotdb.capture
def through_the_prelude(x):
    bounds = Bounds(x, x + 1)._replace(high=x * 2)
    found, table = [], {"a": 1, "b": 2}
    taken = list(map(table.pop, "ab"))
    functools.partial(found.append)(taken)
    any(map(found.append, (x, 3)))
    return bounds, found


@sotdb.capture
def in_outside_objects(layer, other, x):
    hooks, seen, sizes = layer._hooks, other.seen, layer.sizes
    hooks["before"] = x + 1
    other.seen.add(4)
    layer.sizes[0].append(len(seen))
    any(map(sizes[1].append, (7, 8)))
    sizes[0] = [len(hooks)]
    for step in (1, 2):
        layer.last = x * step
    return sizes


@sotdb.capture
def with_a_long_run(x, n):
    return x + max(n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n)


def fold(array):
    array.shape = (2, 1)
    return 1


@sotdb.capture
def behind_other_names(x):
    y = x + 1
    table = {"y": y}
    keys, values = table.keys(), table.values()
    table["one"] = fold(y)
    y.dtype = np.int64
    errors = [ValueError([KeyError(1)])]
    group = ExceptionGroup("both", [KeyError(1), TypeError(2)])
    return list(keys), list(values), errors, group


@sotdb.capture
def after_a_write_elsewhere(layer, x):
    rows = layer.sizes
    last = rows[17:]
    layer.last = 1
    wrapped = [last]
    return x + len(wrapped)


LOG = []


@functools.cache
def remembered(number):
    LOG.append(number)
    return number


@sotdb.capture
def beneath_a_memoized_call(x):
    log, own = LOG, []
    own.append(*[log])
    functools.partial(own.append, 1)()
    return x * remembered(2) * remembered(2)


through_the_prelude(np.ones(2))
beneath_a_memoized_call(np.ones(2))
in_outside_objects(Layer(), Layer(), np.ones(2))
with_a_long_run(np.ones(2), 3)
behind_other_names(np.ones(2))
long_layer = Layer()
long_layer.sizes = [{"size": size} for size in range(20)]
after_a_write_elsewhere(long_layer, np.ones(2))
