"""Prints what Paddle's wrappers and controls do, which must be the same with and without --native."""

import copy
import tempfile

import paddle
from paddle.jit import to_static
from paddle.static import InputSpec

paddle.seed(0)
x = paddle.ones([3, 2])


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = paddle.nn.Linear(2, 2)

    @to_static(backend=None)
    def forward(self, x):
        return self.linear(x).shape, paddle.in_dynamic_mode()


net = Net()
print(type(net.forward).__name__, net(x), copy.deepcopy(net)(x), net.forward.rollback()(x))
print(paddle.jit.sot.symbolic_translate(lambda x: x * 2)(x).tolist())

with tempfile.TemporaryDirectory() as folder:
    specified = to_static(paddle.nn.Linear(2, 1), input_spec=[InputSpec([None, 2])], full_graph=True, backend=None)
    paddle.jit.save(specified, f"{folder}/specified")
    print(specified.forward.inputs[-1].shape, paddle.jit.load(f"{folder}/specified")(x).shape)
    called = to_static(paddle.nn.Linear(2, 1), backend=None)
    result = called(x)
    paddle.jit.save(called, f"{folder}/called")
    print(bool(paddle.allclose(paddle.jit.load(f"{folder}/called")(x), result)))
