"""The tutorial's program once mended: one graph."""

import numpy as np

import sotdb

generator = np.random.default_rng(0)
WEIGHTS = generator.standard_normal((16, 4), dtype=np.float32)


def clamp(scores: np.ndarray, limit: float) -> np.ndarray:
    scores = np.where(scores.max() > limit, np.minimum(scores, limit), scores)
    return scores


KEEP = int((WEIGHTS.max(axis=0) > 0).sum())


@sotdb.capture
def rank(features: np.ndarray) -> np.ndarray:
    scores = clamp(features @ WEIGHTS, 2.0)
    keep = KEEP
    sotdb.psdb.print("ranking", len(features), "rows")
    return np.argsort(-scores, axis=1)[:, :keep]


for dtype in (np.float32, np.float32, np.float64):
    batch = generator.standard_normal((8, 16)).astype(dtype)
    print(rank(batch.astype(np.float32))[:, 0])
