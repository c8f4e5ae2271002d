"""Code with many kinds of value, for either framework."""

import dataclasses

calls = 0


@dataclasses.dataclass
class Settings:
    gain: float
    names: tuple


class Tally:
    def __init__(self):
        self.count = 0


def pairs(items):
    for index, item in enumerate(items):
        yield index, item * 1


def gated(x, unused):
    if x.sum() > 0:
        x = x * 2
    return x + 1


def closure(x, gain):
    def scale(y):
        return y * gain

    return scale(x)


def work(x, settings, options, tally, unused, width):
    global calls
    calls += 1
    tally.count += 1
    parts = [x, x + 1]
    parts.append(closure(x, settings.gain))
    table = {"first": parts[0], "size": x.shape[0]}
    for index, part in pairs(parts):
        x = x + part * index
    if options.get("bias") is not None:
        x = x + options["bias"]
    x = gated(x[:, :width], unused)
    return x * table["size"]


def drive(compiled, ones):
    for rows, width in ((2, 2), (3, 3), (4, 3)):
        unused = {"tensor": ones([rows + 5]), "number": rows}
        result = compiled(ones([rows, 4]), Settings(0.5, ("a",)), {"bias": 1}, Tally(), unused, width)
        print("result", float(result.sum()), calls)


if __name__ == "__main__":
    import torch

    drive(torch.compile(work, backend="eager"), torch.ones)
