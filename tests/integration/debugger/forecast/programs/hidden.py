"""A break in a loop, which hides the one after it. With an argument, the function must be one graph."""

import sys

import torch


@torch.compile(backend="eager", fullgraph=len(sys.argv) > 1)
def route(x):
    for _ in range(2):
        if x.sum() > 0:
            x = x + 1
    print("routed")
    return x


try:
    route(torch.ones(2))
except torch._dynamo.exc.Unsupported as error:
    print("refused:", str(error).splitlines()[0])
