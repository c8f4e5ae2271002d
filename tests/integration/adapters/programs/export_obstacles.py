"""Exports that fail. The arguments name those to run."""

import sys

import torch
from torch.export import Dim, export


@torch.library.custom_op("sotdb_tests::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    return x * 2


class Limit(torch.nn.Module):
    def forward(self, x):
        with torch.no_grad():
            if x.max() > 10:  # branch
                x = x / 10
        return x


class Many(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.limit, self.calls = torch.nn.Linear(4, 4), Limit(), 0

    def forward(self, x, lengths):
        self.calls += 1  # first
        print("forward ran")
        y = self.limit(self.linear(x))  # call
        longest = lengths.max().item()
        if longest > 3:  # size
            y = doubled(y)  # kernel
        y = y * float(y.detach().numpy().std())  # numpy
        return torch.stack([row.sum(0) for row in y])  # loop


class Opaque(torch.nn.Module):
    def forward(self, x):
        x = x + len(dir(sys._getframe()))  # frame
        return x if x.sum() > 0 else -x  # sign


class Forgiving(torch.nn.Module):
    def forward(self, x):
        try:
            return x if x.sum() > 0 else -x
        except RuntimeError:
            return x.abs()


class Mismatched(torch.nn.Module):
    def forward(self, x):
        return x @ x  # mismatch


class Logging(torch.nn.Module):
    def forward(self, x):
        with open("calls.txt", "a") as file:
            file.write("called\n")
        return x + 1


x, sizes = torch.ones(3, 5, 4), {"x": {0: Dim("batch"), 1: Dim("length")}, "lengths": None}
EXPORTS = {
    "many": lambda: export(Many(), (x, torch.tensor([5, 2])), dynamic_shapes=sizes),
    "strict": lambda: export(Opaque(), (x,), strict=True),
    "forgiving": lambda: export(Forgiving(), (x,)),
    "mismatched": lambda: export(Mismatched(), (x,)),
    "misnamed": lambda: export(Forgiving(), (x,), dynamic_shapes={"y": None}),  # misnamed
    "logging": lambda: export(Logging(), (x,)),
    "aot": lambda: torch.compile(Limit().forward, fullgraph=True).aot_compile(((x,), {})),
}
if "aot" in sys.argv:
    torch._dynamo.config.enable_aot_compile = True  # The default since torch 2.12.
for name in sys.argv[1:]:
    try:
        EXPORTS[name]()
    except Exception as error:
        print("result", name, type(error).__name__, repr(str(error)[:200]))
