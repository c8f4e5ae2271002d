"""A branch on a size that comes from the contents of a tensor. It fails to compile."""

import torch


def longest(lengths):
    return lengths.max().item()


@torch.compile(backend="eager", fullgraph=True)
def pad(row, lengths):
    missing = longest(lengths) - row.shape[0]
    if missing > 0:
        row = torch.cat([row, row.new_zeros(missing)])
    return row


print(pad(torch.ones(4), torch.tensor([7, 3])))
