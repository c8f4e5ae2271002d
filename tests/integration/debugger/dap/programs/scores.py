"""The same functions for each translator: scores.py (sotdb | dynamo | paddle)"""

import sys


def clamp(scores, limit):
    peak = scores.max()
    if peak > limit:
        scores = scores / 2
    return scores


def rank(x, limit):
    doubled = x * 2
    clamped = clamp(doubled, limit)
    return clamped + 1


if sys.argv[1] == "sotdb":
    import numpy as library

    import sotdb

    captured = sotdb.capture(rank)
elif sys.argv[1] == "dynamo":
    import torch as library

    captured = library.compile(rank, backend="eager")
else:
    import paddle as library

    captured = library.jit.to_static(rank, full_graph=False, backend=None)
for size in (2, 3):
    print("total", float(captured(library.ones([size]), 1.5).sum()))
