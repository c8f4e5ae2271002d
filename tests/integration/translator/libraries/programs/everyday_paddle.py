"""What everyday Paddle programs do inside a translated function."""

import operator
import sys

import paddle
from whole_graphs import check_all


def case_length(effects):
    return lambda x: x / len(x), []


def case_iteration(effects):
    def function(x):
        first, *_ = x
        return paddle.stack([row * index for index, row in enumerate(x)]) + first

    return function, []


def case_size(effects):
    def function(x):
        effects.append((x.size > 8, 2 * x.size, x.size // 4, int(x.size), x.size(0), f"{x.size}"))
        return (x / x.size).reshape([x.size])

    return function, []


def case_layer_made_in_the_call(effects):
    return lambda x: paddle.nn.Softmax()(x), []


def case_is_not(effects):
    return lambda x: x + operator.is_not(x, None), []


def case_auto_cast(effects):
    layer = paddle.nn.Linear(4, 4)

    def function(x):
        with paddle.amp.auto_cast(dtype="bfloat16", custom_black_list={"softmax"}):
            y = layer(x)
            effects.append(y.dtype)
        return layer(y.astype("float32"))

    return function, layer.parameters()


def make_input(rows):
    x = paddle.randn([rows, 4])
    x.stop_gradient = False
    return x


check_all(dict(globals()), make_input, paddle.seed, sys.argv[1:])
