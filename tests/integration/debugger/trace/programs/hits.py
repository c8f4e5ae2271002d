"""Calls that hit the cache with other scalars, sizes and state than those of the call that recorded the graph."""

import numpy as np

import sotdb

epoch = 0


class Model:
    def __init__(self):
        self.count, self.unread, self.gain, self.busy = 0, 100, 2.0, False
        self.seen, self.options = [], {"rate": 0.5, "note": 0}

    def forward(self, x, scales, label):
        self.busy = True
        self.count += 1
        self.seen.append(None)
        rows = x.shape[0]
        part = x[: rows - 1] * self.gain * self.options["rate"]
        low, high = np.split(part, 2, axis=1)
        for scale in scales:
            low = low * scale
        title = label + "!"
        self.busy = False
        return low + high, title


def make(model):
    offset = 0

    @sotdb.capture
    def train(x, step, passed, spare):
        y, title = model.forward(x, [step, 1.5], f"call {offset}")
        if step < 0:
            print(epoch)
        kept = y[y > 20]
        total = float(kept.sum())
        return y * total, passed, spare, title

    def advance():
        nonlocal offset
        offset += 1

    return train, advance


model = Model()
train, advance = make(model)
for step in range(10, 17):
    train(np.arange(4.0 * step).reshape(step, 4), step, step * 100, [step])
    advance()
    epoch += 1
    model.unread += 1
    model.busy = step
    model.options["rate"] += 0.25
    model.options["note"] += 1
