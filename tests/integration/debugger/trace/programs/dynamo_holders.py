import torch


class Tally:
    def __init__(self):
        self.count = 0


def bump(*tallies, **named):
    for tally in (*tallies, *named.values()):
        tally.count += 1


def inputs_and_cells(x, tallies, table):
    first = tallies[0]
    own = [first]
    bump(first, other=table["tally"])
    table["doubled"] = x * 2
    shared = [x + 1]

    def grow():
        nonlocal shared
        shared.append(shared[0].t())
        named = shared[1]
        shared = [named, own]

    grow()
    x.add_(1)
    del first
    return shared[0] + table["weight"]


def branches(x):
    def when_positive(y):
        doubled = y * 2
        return doubled.sin()

    def otherwise(y):
        halved = y / 2
        return halved.cos()

    return torch.cond(x.sum() > 0, when_positive, otherwise, (x,)) + 1


def without_versions(x):
    pair = (x + 1, x)
    named = pair[0]
    return named * pair[1]


table = {"tally": Tally(), "weight": torch.ones(2, 2)}
torch.compile(inputs_and_cells, backend="eager", fullgraph=True)(torch.ones(2, 2), [Tally(), Tally()], table)
torch.compile(branches, backend="eager", fullgraph=True)(torch.ones(2))
with torch.inference_mode():
    torch.compile(without_versions, backend="eager", fullgraph=True)(torch.ones(2))
