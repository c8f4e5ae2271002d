import numpy as np

import sotdb


def scale(x, factor):
    """Multiplies."""

    y = x * factor
    return y


class Stack:
    def __init__(self):
        self.weight = np.eye(3, dtype=np.float32)
        self.calls = 0

    def layer(self, x, index):
        h = x @ self.weight
        return scale(
            h,
            index + 1,
        )

    def forward(self, x):
        self.calls += 1
        for index in range(3):
            x = self.layer(x, index)
        total = x.sum()
        return total


forward = sotdb.capture(Stack().forward)
for _ in range(2):
    print("total", forward(np.arange(6, dtype=np.float32).reshape(2, 3)))
