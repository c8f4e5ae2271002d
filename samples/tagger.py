"""A model that torch.export refuses, for three reasons. docs/sizes.md mends it."""

import torch
from torch.export import Dim, export


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.positions = torch.nn.Parameter(torch.zeros(64, 4))
        self.head = torch.nn.Linear(4, 3)

    def limit(self, scores):
        if scores.abs().max() > 10:
            scores = scores / 10
        return scores

    def forward(self, x, mask):
        x = x + self.positions[: x.shape[1]]
        scores = self.limit(self.head(x)) * mask[..., None]
        count = int(mask.sum())
        totals = [row.sum(0) for row in scores]
        return torch.stack(totals) / count


sizes = {0: Dim("batch"), 1: Dim("length", max=64)}
program = export(Tagger(), (torch.ones(2, 5, 4), torch.ones(2, 5)), dynamic_shapes={"x": sizes, "mask": sizes})
print(program.module()(torch.ones(7, 9, 4), torch.ones(7, 9)).shape)
