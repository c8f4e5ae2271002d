import collections

import torch


class Counter:
    def __init__(self):
        self.count = 0
        self.label = "calls"


def note(counter, seen, x):
    counter.count += 1
    seen["last"] = x
    counter.__dict__["label"] = "noted"


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers_with_a_long_name = torch.nn.ModuleList(torch.nn.Linear(2, 2) for _ in range(3))

    def forward(self, x, counter):
        seen, fields = {}, counter.__dict__
        for layer in self.layers_with_a_long_name:
            x = layer(x)
            note(counter, seen, x)
        spare = x.t()
        nest = ([x + 1], {"spare": spare, "counter": counter})
        named = nest[0][0]
        nest[0].append(named)
        spare.unsqueeze_(0)
        counter.count += 1
        del spare

        def late():
            return filled_late

        filled_late = x + fields["count"]
        return late()


def grow(tensors):
    first = tensors[0]
    first.unsqueeze_(0)
    return 1


def behind_other_names(x):
    y = x * 2
    same = y.contiguous()
    unnamed = [x + 1]
    count = grow([y]) + grow(unnamed)
    ordered, groups = collections.OrderedDict(), collections.defaultdict(list)
    ordered["count"] = count
    groups["same"].append(same)
    return same + unnamed[0]


torch.compile(Net(), backend="eager")(torch.ones(3, 2), Counter())
torch.compile(behind_other_names, backend="eager", fullgraph=True)(torch.ones(3))
