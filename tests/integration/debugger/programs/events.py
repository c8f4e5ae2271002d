import numpy as np

import sotdb


def clip(scores, limit):
    if scores.max() > limit:
        return np.minimum(scores, limit)
    return scores


def tolerant(x):
    try:
        x = x + 1
    except* ValueError:
        pass
    return x


@sotdb.capture
def score(x, mode):
    scores = x @ x.T
    if mode == "clip":
        return clip(scores, 10.0)
    return tolerant(scores)


x = np.arange(6.0).reshape(2, 3)
print(score(x, "clip").sum())
print(score(x, "clip").sum())
print(score(x.astype(np.float32), "clip").sum())
print(score(x.astype(np.float32), "tolerate").sum())
