"""Exports that succeed with no dynamic size, though their code allows some."""

import collections

import torch
from torch.export import export

Extra = collections.namedtuple("Extra", "bias scale")


class Pairs(torch.nn.Module):
    def forward(self, x, *, extra):
        if x.shape[0] > 100:
            raise ValueError("too many")
        pairs = x.view(x.shape[0], x.shape[1] // 2, 2).sum(-1)
        return pairs + extra.bias[1:, None], extra.scale * 2


class Fixed(torch.nn.Module):
    def forward(self, x):
        return torch.stack([row.sum() for row in x])  # loop


export(Pairs(), (torch.ones(3, 8),), {"extra": Extra(torch.ones(4), torch.ones(1))})
export(Fixed(), (torch.ones(3, 8),), strict=True)
