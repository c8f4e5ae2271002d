"""A compiled model whose activation is swapped after the first call. `sotdb check` shows that the swap is ignored."""

import torch


class Stage(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.act = torch.nn.ReLU()

    def forward(self, x):
        return self.act(x) + 1


net = Stage()
fast = torch.compile(net, backend="eager")
x = torch.tensor([-1.0, 0.5, 2.0])
fast(x)
vars(net)["act"] = torch.nn.Tanh()
fast(x)
