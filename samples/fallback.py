"""A helper that the executor refuses, so that it runs natively between two graphs.

sotdb run -x samples/fallback.sotdb samples/fallback.py
"""

import numpy as np

import sotdb


def whiten(features: np.ndarray) -> np.ndarray:
    covariance = features.T @ features
    try:
        features = features @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    except* np.linalg.LinAlgError:
        pass
    return features


@sotdb.capture
def embed(features: np.ndarray) -> np.ndarray:
    centred = features - features.mean(axis=0)
    return np.tanh(whiten(centred))


if __name__ == "__main__":
    print("embedded:", embed(np.random.default_rng(0).standard_normal((32, 4))).shape)
