"""Exports a model under a trace function of its own, and writes all that torch made to the file that it is given."""

import contextlib
import sys

import torch
from torch.export import Dim, export

TABLE = torch.arange(4.0)


class Cache:
    def __init__(self):
        self.keys = []


def look_up():
    guard = torch._C._DisableTorchDispatch()  # While this lives, no operation is traced.
    guard.__enter__()
    raise KeyError


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)

    def forward(self, x, mask):
        with contextlib.suppress(KeyError):
            look_up()
        cache, rows = Cache(), x.shape[0]
        cache.keys.append(self.linear(x) + TABLE)
        kept = cache.keys[0][mask]
        return kept.sum(0) + x.view(rows * 2, 2).sum()


def trace(frame, event, argument):
    if frame.f_code is Net.forward.__code__:
        heard.append((event, frame.f_lineno))
        return trace


heard, inputs = [], (torch.ones(3, 4), torch.tensor([True, False, True]))
sys.settrace(trace)
program = export(Net(), inputs, dynamic_shapes=({0: Dim("rows")}, {0: Dim("rows")}))
assert sys.gettrace() is trace
sys.settrace(None)
with open(sys.argv[1], "w") as file:
    print(program, heard, [node.meta.get("torch_fn") for node in program.graph.nodes], file=file)
print("result", len(heard))
