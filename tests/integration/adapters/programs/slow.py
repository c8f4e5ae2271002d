import sys
import time

import torch
from torch._dynamo.comptime import comptime


def slow_backend(module, inputs):
    print("busy", flush=True)
    time.sleep(600)


def endless(x):
    for step in range(10**5):
        if step == 1:
            comptime(lambda context: print("busy", flush=True))
        x = x * 2 + step
    return x


def outer(x):
    return endless(x)


def short(x):
    return x + 1


torch.compile(outer if sys.argv[1] == "tracing" else short, backend=slow_backend)(torch.ones(2))
