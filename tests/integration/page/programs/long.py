"""One graph of as many statements as the argument says. A seeded choice of steps keeps it from folding into one."""

import random
import sys

import numpy as np

import sotdb

STEPS = [np.sin, np.cos, np.tanh, np.abs, np.negative, np.arctan, np.square, np.cbrt]
CHOSEN = [random.Random(number).choice(STEPS) for number in range(int(sys.argv[1]) // 2)]


@sotdb.capture
def chain(x):
    for step in CHOSEN:
        x = step(x) - x
    return x


chain(np.ones(3))
