"""One graph of as many statements as the argument says. A seeded choice of steps keeps it from folding into one."""

import random
import sys

import numpy as np

import sotdb

STEPS = [np.sin, np.cos, np.tanh, np.abs, np.negative, np.arctan, np.square, np.cbrt]
CHOSEN = [random.Random(number).choice(STEPS) for number in range(int(sys.argv[1]) // 2)]
GROUPS = [CHOSEN[start : start + 100] for start in range(0, len(CHOSEN), 100)]  # A long list would not be unrolled.


@sotdb.capture
def chain(x):
    for group in GROUPS:
        for step in group:
            x = step(x) - x
    return x


chain(np.ones(3))
