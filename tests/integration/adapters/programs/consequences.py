"""Each line that ends in a comment of the form `cause: REASON` is one row of the report, and there is no other row."""

import contextlib
import functools
import time

import torch

compiled = functools.partial(torch.compile, backend="eager")


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Block(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, width + 2)
        self.gain = "low"

    def forward(self, x, mask):
        x = self.linear(x) * len(self.gain)  # cause: value_changed
        return x if mask is None else x * mask


class Stack(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList([Block(4), Block(6)])

    @decorated
    def forward(self, tokens, mask):
        x = tokens[::2]
        for number, block in enumerate(self.blocks):
            x = block(x, mask[::2] if number else None)
            if x.isnan().any():  # cause: data_dependent_branch
                x = x.nan_to_num()
        return {name: x + 1 for name in {"a": 1}}


stack = Stack()
net = compiled(stack)
net(torch.ones(4, 4), torch.ones(4, 1))
stack.blocks[0].gain = "high"
net(torch.ones(4, 4), torch.ones(4, 1))
net(torch.ones(6, 4), torch.ones(6, 1))  # cause: shape_changed


@compiled
def select(x):
    kept = x.nonzero()  # cause: dynamic_shape_operator
    print(end="")  # cause: failed_to_trace_builtin_operator
    return kept * 2


select(torch.tensor([1, 1, 0, 0]))
select(torch.tensor([1, 1, 1, 0]))


@compiled(dynamic=False)
def fixed(signal):
    return signal + 1


for length in range(20, 30):
    fixed(torch.ones(length))  # cause: shape_changed


def slow_backend(graph, inputs):
    time.sleep(0.1)
    return graph.forward


torch.compile(lambda x: x + 2, backend=slow_backend)(torch.ones(1))


@compiled(fullgraph=True)
def strict(x):
    return x if x.sum() > 0 else -x  # cause: data_dependent_branch


with contextlib.suppress(torch._dynamo.exc.Unsupported):
    strict(torch.ones(2))
