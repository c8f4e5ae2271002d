"""Calls in which nothing is wrong. It prints what each did, which must be the same with and without the check."""

import collections
import dataclasses
import gc
import logging
import random
import sys
import tempfile
import time
import weakref
from pathlib import Path

import torch
from torch.utils.checkpoint import checkpoint

compiled = torch.compile(backend=sys.argv[1])
torch.manual_seed(0)
random.seed(0)


def network():
    layers = torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8), torch.nn.ReLU(inplace=True), torch.nn.Dropout()
    return torch.nn.Sequential(*layers, torch.nn.Linear(8, 1))


def training():
    net, history, hooked = network(), [], []
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    net[0].weight.register_hook(lambda gradient: hooked.append(1))

    @compiled
    def loss_of(x):
        loss = net(x).square().mean()
        history.append(loss.detach())
        return loss

    for size in (6, 6, 7):
        optimizer.zero_grad()
        loss_of(torch.randn(size, 4)).backward()
        optimizer.step()
    return history, len(hooked), net[1].num_batches_tracked, net[1].running_mean.sum(), torch.rand(1)


def whole_step():
    net = torch.nn.Linear(3, 2)
    optimizer = torch.optim.Adam(net.parameters(), lr=0.1)

    @compiled
    def step(x):
        optimizer.zero_grad()
        net(x).square().sum().backward()
        optimizer.step()

    for _ in range(2):
        step(torch.randn(2, 3))
    return net.weight.sum(), optimizer.state[net.weight]["step"]


def cache_in_place():
    @dataclasses.dataclass
    class Cache:
        keys: torch.Tensor
        recent: collections.deque

    @compiled
    def attend(x, cache, position):
        cache.keys.index_copy_(0, position, x[None])
        cache.recent.append(x * 2)
        return cache.keys.softmax(0), cache, torch.log(x - 10)

    cache = Cache(torch.zeros(3, 2), collections.deque())
    with torch.inference_mode():
        return [attend(torch.randn(2), cache, torch.tensor([n]))[0].sum() for n in range(2)], len(cache.recent)


def output():
    with tempfile.TemporaryDirectory() as folder:
        log, path = logging.getLogger("right"), Path(folder, "log")
        log.addHandler(logging.FileHandler(path))

        @compiled
        def noisy(x):
            x = x * 2
            print("once")
            log.warning("logged")
            with open(path, "a") as file:
                file.write("written\n")
            return x + random.random()

        return noisy(torch.ones(1)), path.read_text()


def checkpointed():
    layer = torch.nn.Linear(3, 3)
    inner = compiled(lambda x: layer(x).sin())
    x = torch.randn(2, 3, requires_grad=True)
    checkpoint(inner, x, use_reentrant=False).sum().backward()
    compiled(lambda x: checkpoint(layer, x, use_reentrant=False).cos())(x).sum().backward()
    return x.grad.sum(), layer.weight.grad.sum()


def nested_whole():
    inner = torch.compile(lambda x: x.sin(), backend=sys.argv[1], fullgraph=True)
    return compiled(lambda x: inner(x) + 1)(torch.ones(2))


def custom_function():
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            ctx.save_for_backward(x)
            ctx.scale = 3
            return x * ctx.scale

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.scale * ctx.saved_tensors[0]

    x = torch.ones(2, requires_grad=True)
    with torch.backends.cudnn.flags(enabled=False):
        compiled(lambda x: Triple.apply(x).sin())(x).sum().backward()
    return x.grad


def lifetimes():
    x, weight = torch.ones(3), torch.ones(3, requires_grad=True)
    product = compiled(lambda x, weight: (x * weight).sin())
    product(x, weight)
    references = list(map(weakref.ref, (x, weight, product(x, weight))))
    del x, weight
    gc.collect()
    return [reference() is None for reference in references]


def unsteady():
    compiled(lambda x: (x + 1, x * (time.perf_counter_ns() % 10**6)))(torch.ones(2))
    return compiled(lambda x: (x + 1, torch.empty(50)))(torch.ones(2))[0]


def deliberate():
    calls = []

    @compiled
    def counted(x):
        if not torch.compiler.is_compiling():
            calls.append(1)
        return x + 1

    return counted(torch.ones(1)), calls


def tallied():
    tally = collections.Counter()

    @compiled
    def count(x):
        tally.update("aab")
        return x + 1

    return count(torch.ones(1)), tally


def raises():
    @compiled
    def pick(x, index):
        return x[index] + 1

    try:
        return pick(torch.ones(2), torch.tensor([0])), pick(torch.ones(2), torch.tensor([5]))
    except (IndexError, RuntimeError) as error:
        return type(error).__name__


def more_accurate():
    def widening(graph, inputs):
        return lambda *given: [each.bfloat16() for each in graph.forward(*(each.double() for each in given))]

    def cancel(x, y):
        return (x + y) - y

    return torch.compile(cancel, backend=widening)(torch.rand(64).bfloat16(), torch.full((64,), 100).bfloat16()).sum()


def near_a_step():
    def rounding_down(graph, inputs):
        return lambda x: (torch.floor((x * 0.1).nextafter(torch.zeros(1)) * 10),)

    return torch.compile(lambda x: torch.floor(x * 0.1 * 10), backend=rounding_down)(torch.arange(1.0, 99.0)).sum()


for scenario in sys.argv[2:]:
    print(scenario, globals()[scenario]())
