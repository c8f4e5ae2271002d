"""Attention in NumPy, with a clamp that branches on the scores.

sotdb run -x samples/attention.sotdb samples/attention.py
"""

import numpy as np

import sotdb


def softmax(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def clip(scores: np.ndarray, limit: float) -> np.ndarray:
    if scores.max() > limit:
        return np.minimum(scores, limit)
    return scores


@sotdb.capture
def attend(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    scores = q @ k.T
    scores = clip(scores, 15.0)
    return softmax(scores / 8.0) @ v


def main() -> None:
    generator = np.random.default_rng(0)
    for length in (8, 8, 12):
        q, k, v = generator.standard_normal((3, length, 64), dtype=np.float32)
        print("attended:", attend(q, k, v).shape)


if __name__ == "__main__":
    main()
