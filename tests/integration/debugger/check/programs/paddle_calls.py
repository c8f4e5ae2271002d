"""Paddle SOT: a training loop with nothing wrong, a stale graph, and an operation that is wrong in the static graph."""

import os

import paddle

os.environ["MIN_GRAPH_SIZE"] = "0"
paddle.seed(0)


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.layers = paddle.nn.Sequential(paddle.nn.Linear(3, 3), paddle.nn.BatchNorm1D(3), paddle.nn.Dropout())
        self.log = []

    def forward(self, x):
        y = self.layers(x)
        self.log.append(y.detach())
        return y.square().mean()


net = paddle.jit.to_static(Net(), full_graph=False)
optimizer = paddle.optimizer.SGD(0.1, parameters=net.parameters())
for _ in range(2):
    loss = net(paddle.randn([4, 3]))
    loss.backward()
    optimizer.step()
    print(float(loss), len(net.log), float(net.layers[1]._mean.sum()))


@paddle.jit.to_static(full_graph=False)
def push(x, source, sink):
    sink.append(x * 2)
    return x * len(source)  # push: stale_graph `source` is now the same object as `sink`, and Paddle's graph


push(paddle.ones([2]), [0], [0])
push(paddle.ones([2]), both := [0], both)


@paddle.jit.to_static(full_graph=False)
def bucket(x):
    x = x * 3 - 4
    edges = paddle.round(x)  # bucket: wrong_backend round: the result differs
    return edges.abs() + 1


rounded = paddle._C_ops.round
paddle._C_ops.round = lambda x, *rest: rounded(x, *rest) if paddle.in_dynamic_mode() else paddle._C_ops.trunc(x)
bucket(paddle.linspace(0, 1.1, 6))
