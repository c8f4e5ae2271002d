"""Each scenario has one mismatch. A comment marks its line, with its reason and a part of what it says."""

import collections
import sys

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.library import custom_op

torch.manual_seed(0)
LATEST = None
traced = torch.compile(backend="eager")


def replacing(old, new, when=lambda inputs: True):
    def backend(graph, inputs):
        for node in graph.graph.nodes:
            if node.target is old and when(inputs):
                node.target = new
        graph.recompile()
        return graph.forward

    return backend


class Stage(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.act, self.seen = torch.nn.ReLU(), []

    def forward(self, x):
        y = x * 2
        return self.act(y) + 1  # submodule: stale_graph `self.act` was replaced, and Dynamo's graph does not check it


def submodule():
    net = Stage()
    fast = torch.compile(net, backend="aot_eager")
    fast(torch.randn(3))
    vars(net)["act"] = torch.nn.Tanh()
    fast(torch.randn(3))


def hook():
    layer, seen = torch.nn.Linear(3, 2), []
    head = traced(lambda x: layer(x).relu())  # hook: stale_graph `layer._forward_hooks` was changed
    head(torch.ones(3))
    layer.register_forward_hook(lambda module, arguments, output: seen.append(1))
    head(torch.ones(3))


def aliases():
    @traced
    def push(x, source, sink):
        sink.append(x * 2)
        return x * len(source)  # aliases: stale_graph `source` is now the same object as `sink`

    push(torch.ones(2), [0], [0])
    push(torch.ones(2), both := [0], both)


def ceased_write():
    class Model:
        def run(self, x):
            global LATEST
            LATEST = x
            return x + 1

    model = Model()
    step = traced(lambda x: model.run(x))  # ceased_write: stale_graph `LATEST` afterwards
    step(torch.ones(1))
    Model.run = lambda self, x: x + 1
    step(torch.zeros(1))


def window():
    @traced
    def slide(x, recent):
        y = x * 2
        recent.append(y)
        return x + recent[0]  # window: wrong_tracing the result differs

    slide(torch.ones(2), collections.deque([1, 2], maxlen=2))


def lost_handler():
    @traced
    def pick(x, index):
        try:
            return x[index]  # lost_handler: wrong_tracing raises IndexError
        except IndexError:
            return x

    pick(torch.ones(2), torch.tensor([0]))
    try:
        pick(torch.ones(2), torch.tensor([5]))
    except IndexError:
        pass


def lost_gradient():
    @traced
    def scale(x, weight):
        y = x + 1
        z = y * (weight.detach() if torch.compiler.is_compiling() else weight)  # lost_gradient: wrong_tracing `weight`
        return z.sin()

    scale(torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True))


def symbolic():
    is_symbolic = lambda inputs: any(isinstance(each, torch.SymInt) for each in inputs)  # noqa: E731

    @torch.compile(backend=replacing(torch.floor, torch.trunc, is_symbolic))
    def bucket(x):
        x = torch.nn.functional.dropout(x * 3, 0.1) - 4
        edges = torch.floor(x)  # symbolic: wrong_backend in call 2 of bucket, floor(x)
        return edges.abs() + 1

    for size in (4, 6):
        bucket(torch.linspace(0, 1.1, size))


def backward():
    wrong = replacing(torch.ops.aten.cos.default, torch.ops.aten.sin.default)

    @torch.compile(backend=aot_autograd(fw_compiler=lambda graph, inputs: graph, bw_compiler=wrong))
    def wave(x):
        y = x * 2
        z = y.sin()  # backward: wrong_backend the gradient of an input differs
        return z + 1

    wave(torch.randn(3, requires_grad=True))


def stray_write():
    @torch.compile(backend=replacing(torch.relu, torch.relu_))
    def clip(x):
        y = torch.relu(x)  # stray_write: wrong_backend an input is written in place
        return y + 1

    clip(torch.tensor([-1.0, 1.0]))


def overlap():
    @torch.compile(backend="aot_eager")
    def add(a, b):
        a *= 2  # overlap: wrong_aot_autograd share no memory
        return a + b

    add(torch.ones(3), torch.ones(3))
    base = torch.arange(6.0)
    add(base[:3], base[1:4])


def undeclared_write():
    @custom_op("check::bump", mutates_args=())
    def bump(x: torch.Tensor) -> torch.Tensor:
        x.numpy()[:] += 1
        return x.sum()

    bump.register_fake(lambda x: x.new_empty(()))

    @torch.compile(backend="aot_eager")
    def count(x):
        y = x * 2
        bump(y)  # undeclared_write: wrong_aot_autograd the result differs
        return y + 1

    count(torch.ones(2))


def exported():
    class Shift(torch.nn.Module):
        def forward(self, x):
            y = x * 2
            if isinstance(x.shape[0], int):
                y = y + 1  # exported: wrong_tracing the result differs
            return y.sin()

    torch.export.export(Shift(), (torch.randn(4, 3),), dynamic_shapes=({0: torch.export.Dim("batch")},))


for scenario in sys.argv[1:]:
    globals()[scenario]()
