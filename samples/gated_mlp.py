"""A torch module with a branch on its data. It never mentions sotdb.

sotdb run --native -x samples/gated_mlp.json samples/gated_mlp.py
sotdb explain --capture samples/gated_mlp.py:GatedMLP.forward samples/gated_mlp.py --eager
"""

import sys

import torch
from torch import nn


class GatedMLP(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, 1)
        self.small = nn.Linear(width, width)
        self.large = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        difficulty = torch.sigmoid(self.gate(x)).mean()
        if difficulty > 0.5:
            return x + self.large(x)
        return x + self.small(x)


def main() -> None:
    torch.manual_seed(0)
    model = GatedMLP(16)
    run = model if "--eager" in sys.argv else torch.compile(model, backend="eager")
    optimizer = torch.optim.SGD(run.parameters(), lr=0.1)
    for step in range(3):
        loss = run(torch.randn(4, 16)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
