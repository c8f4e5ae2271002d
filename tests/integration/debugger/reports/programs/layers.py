import numpy as np

import sotdb

PASSWORD = "not part of any function"


class Layer:
    def __init__(self, seed):
        self.weight = np.random.default_rng(seed).normal(size=(4, 4))

    def __call__(self, x):
        hidden = np.tanh(x @ self.weight)
        return x + hidden


LAYERS = [Layer(seed) for seed in range(6)]


@sotdb.capture
def forward(x):
    for layer in LAYERS:
        x = layer(x)
    if x.max() > -100:
        x = np.sqrt(np.abs(x))
    return float(x.sum())


for rows in (2, 2, 2, 3, 3):
    forward(np.ones((rows, 4)))
