"""Calls that Paddle SOT translates again, and calls that it does not."""

import gc

import paddle
from paddle import nn

gc.freeze()  # Paddle collects garbage after each translation.


def static(function):
    return paddle.jit.to_static(function, backend=None)


@static
def sizes(x):
    return x * 2


for rows in (2, 3, 4, 1, 5):
    sizes(paddle.ones([rows, 4]))


@static
def kinds(x):
    return x * 2


x = paddle.ones([2, 4])
leaf = paddle.ones([2, 4])
leaf.stop_gradient = False
for given in (x, x, x.astype("float64"), leaf, x[0]):
    kinds(given)


@static
def counts(x, step):
    return x * step


for step in range(1, 6):
    counts(x, step)


@static
def rates(x, rate):
    return x * rate


for step in range(23):
    rates(x, step / 2)


@static
def options(x, extras, mask):
    has_mask = mask is not None
    return x * len(extras) + has_mask


for extras, mask in (([1], None), ([1, 2], None), ([1, 2], x)):
    options(x, extras, mask)


class Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear, self.dropout, self.mode = nn.Linear(4, 4), nn.Dropout(), "plain"

    def forward(self, x):
        return self.dropout(self.linear(x)) * (self.mode == "plain")


block = static(Block())
block(x)
block(x)
block(paddle.ones([3, 4]))
block.eval()
block(x)
block.mode = "other"
block(x)
static(Block())(x)


@static
def after_a_break(x):
    scale = x.sum().item()
    return x * scale


for value in (1.0, 2.0, 3.0):
    after_a_break(x * value)


@static
def marked(x):
    return x + 1


for rows in (2, 3):
    given = paddle.ones([rows, 4])
    paddle.jit.marker.dynamic_dims(given, 0)
    marked(given)


@static
def empty(x):
    return x + 1


empty(paddle.ones([0, 4]))
static(nn.Linear(4, 4))(x)
static(nn.Sequential(nn.Linear(4, 4), nn.ReLU()))(x)
