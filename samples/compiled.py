"""An ordinary torch.compile program, with a break in a helper and a recompile. It knows nothing of sotdb."""

import torch
from torch import nn


def clip(scores, limit):
    if scores.abs().max() > limit:
        scores = scores / 2
    return scores


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(16, 4)

    def forward(self, features):
        return clip(self.project(features), 30.0).softmax(-1)


torch.manual_seed(0)
scorer = torch.compile(Scorer(), backend="eager")
for rows in (8, 5):
    print(tuple(scorer(torch.randn(rows, 16)).shape))
