import numpy as np

import sotdb


def clip(scores, limit):
    if scores.max() > limit:
        scores = scores / 2
    return scores


@sotdb.capture
def attend(q, k):
    scores = q @ k.T
    for _ in range(2):
        scores = clip(scores, 3.0)
    return np.exp(scores)


for rows in (8, 8, 8, 4):
    attend(np.ones((rows, 16)), np.ones((8, 16)))
print("done")
