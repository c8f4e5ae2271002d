"""One function under backends with different faults. A comment marks the line that each must be blamed on."""

import operator

import torch

import sotdb


def rewriting(target, replacement, only_if=lambda node: True):
    def backend(module, inputs):
        for node in filter(only_if, module.graph.find_nodes(op="call_function", target=target)):
            node.target = replacement
        module.recompile()
        return module

    return backend


def is_fused(node):
    """A compiler can fuse an operation with the one before it only if nothing else reads what passes between."""
    return len(node.args[0].users) == 1


def damaging(value):
    value.data.add_(1)
    return torch.sin(value - 1)


def model(x):
    y = torch.sin(x)  # damaging
    y = y * 2
    y += 1  # in_place
    z = torch.cos(y)
    z = torch.exp(z)  # gradient
    for _ in range(5):
        y = y - z
    return torch.tanh(y / 9)  # fused


BACKENDS = {
    "right": "aot_eager",
    "rounding": rewriting(torch.sin, lambda value: torch.sin(value) * (1 + 1e-6)),
    "in_place": rewriting(operator.iadd, operator.isub),
    "fused": rewriting(torch.tanh, torch.sigmoid, is_fused),
    "gradient": rewriting(torch.exp, lambda value: torch.exp(value).detach() + (value - value.detach()) * 3),
    "damaging": rewriting(torch.sin, damaging),
    "failing": lambda module, inputs: {}["kernel"],
}

for name, backend in BACKENDS.items():
    captured = sotdb.capture(model, backend=backend)
    for _ in range(3):
        x = torch.linspace(0, 1, 4, requires_grad=True)
        assert torch.equal(captured(x), model(x)) and x[0] == 0, name
