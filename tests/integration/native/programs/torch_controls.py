"""Prints what torch's wrappers and controls do, which must be the same with and without --native."""

import copy
import inspect
import itertools
import pickle
import warnings

import torch
from torch import nn
from torch.compiler import is_compiling
from torch.nn.attention.flex_attention import flex_attention
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
x = torch.ones(2)


def compile(function, **options):
    return torch.compile(function, backend="eager", **options)


def attempt(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        return type(error).__name__


def probe(x):
    """Says whether it is compiled."""
    return x + 1, is_compiling()


class Probe(nn.Linear):
    def forward(self, x):
        return super().forward(x).shape, is_compiling()


def wrappers():
    function, module, stack = compile(probe), compile(Probe(2, 2)), compile(nn.Sequential(nn.ReLU()))
    print(inspect.isfunction(function), function.__name__, function.__doc__, inspect.signature(function))
    print(type(module), module(x), list(module.state_dict()), module.in_features, attempt(len, stack), stack(x), stack)
    print(copy.deepcopy(module)(x), pickle.loads(pickle.dumps(module))(x), compile(module)(x), module._orig_mod(x))
    print(compile(probe, disable=True)(x), torch._dynamo.optimize("eager")(probe)(x), compile(lambda x: function(x))(x))
    print(attempt(torch.compile, probe, mode="fastest"), attempt(torch.compile, probe, options={"speed": 11}))
    print(attempt(torch.compile, probe, mode="default", options={}), attempt(torch.compile, probe, backend="absent"))


def disabling():
    def outer(x):
        return is_compiling(), probe(x), compile(probe)(x)

    for recursive in (True, False):
        disabled = torch.compiler.disable(outer, recursive=recursive)
        caller = compile(lambda x, disabled=disabled: (disabled(x + 1), is_compiling()))
        print(caller(x), caller(x))


def stances():
    for stance in ("force_eager", "eager_on_recompile", "eager_then_compile"):
        torch.compiler.reset()
        function = compile(probe)
        with torch.compiler.set_stance(stance):
            print(stance, function(x), function(x))
        print(function(x))


def constants():
    counter = itertools.count()

    @torch.compiler.assume_constant_result
    def draw(scale):
        return next(counter) * scale

    function = compile(lambda x: [x * draw(scale) for scale in (1, 1, 10)])
    print(function(x), function(x), function(x), draw(1))


def recomputation():
    def block(x):
        return x.sin() if is_compiling() else x.exp().exp()

    leaf = torch.ones(2, requires_grad=True)
    compile(lambda x: checkpoint(block, x, use_reentrant=False))(leaf).sum().backward()
    print(leaf.grad)


def compiling_for_itself():
    query, doubled = torch.ones(1, 1, 4, 16), compile(lambda x: x * 2)
    with warnings.catch_warnings(record=True) as warned:
        print(compile(flex_attention)(query, query, query).sum(), len(warned))
    print(torch.cond(x.sum() > 0, lambda x: doubled(x), lambda x: x - 1, (x,)))
    print(attempt(torch.fx.symbolic_trace, lambda x: doubled(x)), attempt(torch.jit.trace, doubled, x))


for part in (wrappers, disabling, stances, constants, recomputation, compiling_for_itself):
    part()
