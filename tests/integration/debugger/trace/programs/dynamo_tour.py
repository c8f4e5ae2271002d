import torch


def collect(found, x):
    found.append(x.relu())
    return len(found)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 2)

    def forward(self, x, scales):
        found, notes = [], {}
        for scale in scales:
            x = self.linear(x) * scale
            notes[scale] = collect(found, x)
        if x.sum() > 0:
            x = x + 1
        pair = (x, found)

        def shift():
            nonlocal x
            x = x - 1

        shift()
        return torch.stack(pair[1]) + x


torch.manual_seed(0)
net = torch.compile(Net(), backend="eager")
for rows in (2, 2, 3):
    net(torch.ones(rows, 2), (1, 2))
