"""One function for each kind of thing that Paddle SOT takes whole, breaks on, gives up or recompiles for."""

import collections
import copy
import gc
import logging
import math
import random
import sys
import time
from dataclasses import dataclass

import numpy as np
import paddle
from paddle import nn
from paddle.jit.sot import psdb

gc.freeze()  # Paddle collects garbage after each translation.
log = logging.getLogger("model")
linear = nn.Linear(4, 4)
Point = collections.namedtuple("Point", "x y")
kinds = {1, 2}
table = np.ones(2)
settings = {"scale": 2}


def whole_builtins(x):
    rows = [row * math.sqrt(index + 1) for index, row in enumerate(x)]
    named = dict(first=rows[0], count=len(rows))
    named.update({"size": x.size})
    return sum(rows) * max(named["count"], 1) + abs(x).T.mean() * isinstance(x, paddle.Tensor), f"{x.ndim}".lower()


def whole_dynamic_shapes(x):
    return paddle.nonzero(x > 0).sum() + x[x > 0].sum() + paddle.unique(x).sum() + paddle.zeros([x.shape[0]]).sum()


@dataclass
class Output:
    value: paddle.Tensor


def whole_classes(x):
    return Output(nn.Softmax()(linear(x))).value * settings.get("scale")


@paddle.no_grad()
def without_gradients(x):
    return x * 2


def whole_decorated(x):
    return without_gradients(x) + 1


def branch(x):
    if x.sum() > 0:
        x = x + 1
    return x * 2


def tested_for_none(x):
    if x is not None:
        x = x + 1
    return x


def data(x):
    y = x.numpy()
    z = x.sum().item()
    return x * z + float(x.mean()), y, x.tolist()


def printing(x):
    print("step", file=sys.stderr)
    return x + 1


def builtins_without_a_model(x):
    order = sorted([3, 1, 2])
    digits = round(2.5)
    words = ",".join(["a", "b"])
    parts = words.split(",")
    kinds = set(parts)
    return x * order[0] * digits * len(kinds) * callable(len)


def clock(x):
    return x * (time.time() > 0)


def drawing(x):
    first = random.random()
    return x * first * random.uniform(0, 1)


def numpy_calls(x):
    count = np.prod(x.shape)
    root = np.sqrt(4)
    zeros = np.zeros(2)
    return x * float(count) * float(root), zeros


def attributes(x):
    y = x + 1
    place = y.place
    return y.grad, place, y.is_leaf, x.place


def in_a_loop(x):
    for _ in range(2):
        x = x + x.sum().item()
    return x


def in_a_while(x):
    count = 0
    while count < 2:
        x = x + x.sum().item()
        count += 1
    return x


def returning_from_a_loop(x):
    for index in range(2):
        if index == 1:
            return x
        x = x + 1
    return x


def helper(x):
    return x * x.max().item()


def in_a_callee(x):
    return helper(x + 1) * 2


def other_helper(x):
    return x * x.min().item()


def in_a_callee_in_a_loop(x):
    for _ in range(2):
        x = other_helper(x)
    return x


def in_a_comprehension(x):
    return [row * row.sum().item() for row in x]


def in_a_closure(x):
    y = x + 1
    scale = x.sum().item()
    return (lambda: y * 2)() * scale


def handlers(x):
    with paddle.no_grad():
        return x + 1


def guarded_helper(x):
    with paddle.no_grad():
        return x + 1


def calling_handlers(x):
    return guarded_helper(x) * 2


def trying_helper(x):
    try:
        return x + 1
    except ValueError:
        return x


def calling_a_try(x):
    return trying_helper(x) * 2


def formatting(x):
    return x + 1, f"{x}"[:0]


def set_literal(x):
    return x + 1, {x.ndim, 1}


def importing(x):
    import operator

    return operator.add(x, 1)


def using_locals(x):
    return x + len(locals())


def logging_call(x):
    log.info("step")
    return x + 1


def copying(x):
    return copy.deepcopy(settings)["scale"] * x


def requested(x):
    psdb.breakgraph()
    return x + 1


def requested_fallback(x):
    psdb.fallback()
    return x + 1


@paddle.jit.marker.force_dynamic
def forced(x):
    return x + 1


def calling_forced(x):
    return forced(x) * 2


class Doubling(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, gradient):
        return gradient * 2


def custom_gradient(x):
    return Doubling.apply(x) + 1


def backward_pass(x):
    loss = linear(x).sum()
    loss.backward()
    return loss


def negating(x):
    return not x.sum() > 0


def asserting(x):
    assert x.sum() > 0
    return x + 1


def ranging(x):
    total = x
    for _ in range(x.sum().astype("int64")):
        total = total + 1
    return total


def indexing_a_list(x):
    return [x, x + 1][x.argmax()]


def in_dynamic_mode(x):
    return x + paddle.in_dynamic_mode()


def membership(x):
    return x + (x in [x, None])


class Pair:
    def __init__(self, first):
        self.first = first


def constructing(x):
    count = Pair(1).first
    return Pair(x).first * count


def collections_made(x):
    ordered = collections.OrderedDict()
    return Point(x, 1).x, ordered


def iterating_a_set(x):
    for each in kinds:
        x = x + each
    return x


def generator_helper(x):
    yield x + 1
    yield x + 2


def whole_generators(x):
    for each, other in zip(generator_helper(x), reversed([1, 2])):
        x = x + each * other
    return x + sum(size for size in x.shape) + any([x.ndim > 1])


def numpy_branch(x):
    if table.sum() > 0:
        x = x + 1
    return x + np.sqrt(table)[0]


for name, function in list(globals().items()):
    is_case = callable(function) and getattr(function, "__module__", None) == "__main__" and name.islower()
    if is_case and not name.endswith(("helper", "gradients")) and name != "forced" and name in (sys.argv[1:] or [name]):
        paddle.jit.to_static(function, backend=None)(paddle.ones([2, 4]))
