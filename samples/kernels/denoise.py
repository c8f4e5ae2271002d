"""Calls two C kernels between NumPy operations, in one graph. filters.c says how to build them."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import sotdb

filters = sotdb.load_kernels(Path(__file__).with_name("filters.json"))


@sotdb.capture
def denoise(signal: NDArray[np.float32]) -> tuple[NDArray[np.float32], int]:
    centred = signal - signal.mean(axis=1, keepdims=True)
    spikes = filters.limit_slew(centred, 1.5)
    smoothed = filters.smooth(centred, 0.25)
    return smoothed / np.abs(smoothed).max(), spikes


if __name__ == "__main__":
    wave = np.sin(np.linspace(0, 12, 2 * 64, dtype=np.float32)).reshape(2, 64)
    for position in (10, 20, 30):
        noisy = wave.copy()
        noisy[:, position] += 4
        clean, spikes = denoise(noisy)
        print(f"{spikes} steps limited, mean magnitude {np.abs(clean).mean():.2f}")
    print("breaks:", sotdb.stats()["breaks"])
