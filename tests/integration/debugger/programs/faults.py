import numpy as np

import sotdb

np.seterr(all="ignore")


def lookup(table, key):
    return table[key]


def descend(x, depth):
    if depth == 0:
        return np.log(x - 1) * 2
    return descend(x, depth - 1)


@sotdb.capture
def fragile(x, table):
    try:
        gain = lookup(table, "gain")
    except KeyError:
        gain = 1.0
    x *= gain + 1
    return np.sqrt(descend(x, 20))


print(fragile(np.array([0.5, 0.75, 4.0]), {"name": "a\x1b[2Jb"}))
raise ValueError("the end")
