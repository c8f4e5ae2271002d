import numpy as np

import sotdb


def pool(rows):
    total = 0
    for row in range(rows.shape[0]):
        total = total + rows[row]
    return total


@sotdb.capture
def step(batch, rows):
    count = batch.shape[0]
    if count * 2 > 6:
        batch = batch + pool(rows)
    return batch.reshape(count, -1)


for size in range(4, 7):
    step(np.ones((size, 2)), np.ones((size - 2, 2)))
