"""Under Paddle SOT, a loop fixes one size and a branch bounds another."""

import os

os.environ["MIN_GRAPH_SIZE"] = "0"

import paddle


def pool(rows):
    total = 0
    for row in range(rows.shape[0]):  # fixes
        total = total + rows[row]
    return total


def clip(ids):
    length = ids.shape[1]
    if length > 5:  # bounds
        return ids + 1
    return ids - 1


pooled, clipped = (paddle.jit.to_static(each, full_graph=False) for each in (pool, clip))
for length in (3, 4, 9):
    clipped(paddle.ones([2, length]))
for count in range(2, 6):
    pooled(paddle.ones([count, 3]))
