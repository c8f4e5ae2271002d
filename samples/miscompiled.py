"""A backend with a fault, for `sotdb run --check-backend` to find. It needs PyTorch."""

from collections.abc import Callable
from typing import Any

import torch

import sotdb


def careless(module: torch.fx.GraphModule, example_inputs: list[torch.Tensor]) -> Callable[..., Any]:
    """Takes tanh for sigmoid."""
    for node in module.graph.find_nodes(op="call_function", target=torch.sigmoid):
        node.target = torch.tanh
    module.recompile()
    return module


def gate(hidden: torch.Tensor) -> torch.Tensor:
    opening = torch.sigmoid(hidden - 1)
    return hidden * opening


@sotdb.capture(backend=careless)
def block(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    hidden = torch.relu(x @ weight)
    return (gate(hidden) + x).sum()


if __name__ == "__main__":
    for _ in range(3):
        print(f"{block(torch.ones(2, 4), torch.eye(4)):.1f}")
