import torch


@torch.compile(backend="eager", dynamic=False)
def scale(scores):
    top = scores.max().item()
    return scores * len(str(top))


@torch.compile(backend="eager")
def keep(scores):
    kept = torch.nonzero(scores)
    return kept * 2


for count in (2, 3, 4):
    scale(torch.full((4,), count))
    keep(torch.arange(4) < count)
