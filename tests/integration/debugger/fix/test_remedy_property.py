"""Generates branches of every kind, and checks that no remedy which claims to change nothing changes anything.

Each function is shown one ordinary call. Old and new are then compared on inputs that the remedies never saw, with
other sizes, signs, zeros, infinities and NaN. For a longer run: python test_remedy_property.py SEED COUNT
"""

import collections
import random
import sys
import tempfile
import textwrap

import pytest

from support.remedying import Program, agree, behaviour, load

torch = pytest.importorskip("torch")

TESTS = [
    "x.sum() > 0",
    "x.min() > 0",
    "(x != 0).all()",
    "torch.isfinite(x).all()",
    "not torch.isnan(y).any()",
    "x.abs().max() > 1",
    "x.sum().item() > 0.1",
    "index.max() < len(x)",
    "x.sum() > 0 and y.mean() < 1",
    "x.sum() < 0 or flag",
    "flag and y.sum() > 0",
    "x.sum() > 0 and not flag",
    "(x > 0).sum()",
    "torch.rand([]) < rate",
    "draw < rate",
    "draw >= rate",
    "rate > draw",
]
VALUES = [
    *("x + 1", "-y", "y * 2 - x", "x.relu()", "x * y", "y", "x", "y.clamp(-1, 1)", "torch.zeros_like(y)"),
    *("x.sqrt()", "y.log()", "1 / x", "y / x.abs().max()", "x ** 0.5", "(y * 50).exp()", "y / y.norm()"),
    *("y.softmax(-1)", "y - y.mean(-1, keepdim=True)", "y + x[0]", "y * scale", "y + other"),
    *("y + torch.rand_like(y)", "torch.nn.functional.dropout(y, 0.5)", "x[index]", "y.gather(0, index)"),
    *("y[:3]", "other", "other * 2", "y.double()", "y.sum()", "y.view(3)", "torch.ones(3)", "y[y > 0]", "y.add_(1)"),
]
ARMS = [
    *["y = {}"] * 8,
    "y = {}\ny = y * 2",
    "part = {}\ny = part + y",
    "y = {}\nscale = scale + 1",
    "scale = 0.25",
    "y += {}",
    "x.mul_(2)",
    "return {}",
    "print('arm', len(y))",
    "logging.warning('sum %.2f', y.sum().item())",
    "warnings.warn('large')",
    "raise ValueError('bad')",
    "seen.append(1)",
    "if y.mean() > 0.5:\n    y = {}",
]
ENDINGS = [
    *["return y * scale"] * 3,
    "return y",
    "y += 1\nreturn y * scale",
    "print(scale)\nreturn y",
    "return y + len(seen)",
]
NUMBERS = ["float(x.abs().max())", "y.sum().item()", "(x > 0).sum().item()", "int(x.sum())", "x[0].item()"]
USES = [
    *("y / (n + 1)", "y * n", "n - y", "y * (1 / n)", "y.clamp(max=n)", "y / max(n, 1)", "index * n"),
    *("y.double() * (n * 0.1)", "y[:n]", "(y, n)", "y * n ** 0.5", "(y > n) * y", "y.sum() * n", "x.add_(1) * n"),
]


def generate(rng):
    def arm():
        return textwrap.indent(rng.choice(ARMS).format(rng.choice(VALUES)), "    ")

    form, test = rng.random(), rng.choice(TESTS)
    if form < 0.15:
        body = f"n = {rng.choice(NUMBERS)}  # here\nreturn {rng.choice(USES)}"
    elif form < 0.25:
        body = f"y = {rng.choice(VALUES)} if {test} else {rng.choice(VALUES)}  # here\n{rng.choice(ENDINGS)}"
    else:
        otherwise = rng.choice(["", f"else:\n{arm()}\n", f"elif y.sum() < 0:\n{arm()}\n"])
        body = f"if {test}:  # here\n{arm()}\n{otherwise}{rng.choice(ENDINGS)}"
    opening = f"y = {rng.choice(['x * 1.5', 'x', 'x.tanh()'])}\nscale, seen = 1.0, []\ndraw = torch.rand([])\n"
    header = "import logging\nimport warnings\n\nimport torch\n\n\ndef f(x, other, index, flag, rate):\n"
    return header + textwrap.indent(opening + body, "    ") + "\n"


def fresh_inputs(rng, trains):
    size = rng.choice([0, 1, 2, 3, 3, 3, 5])
    pool = rng.choice(
        [[0.5, 2.0, 3.0], [-2.0, -0.5, 0.25, 4.0], [0.0], [0.0, 1.0, -1.0], [1.0, float("inf"), float("nan")]]
    )
    x = torch.tensor([rng.choice(pool) for _ in range(size)], requires_grad=trains)
    index = torch.tensor([rng.choice([0, 0, 0, 1, 9]) for _ in range(size)], dtype=torch.long)
    return x, torch.ones(rng.choice([size, size, 1])), index, rng.random() < 0.5, rng.choice([0.0, 0.5, 1.0])


def _called_only(text):
    """`torch.cond` would compile itself, which takes a second; the tests of the whole command run the real one."""
    return text.replace("torch.cond(", "(lambda test, one, other: one() if test else other())(")


def check(seed, count, folder):
    rng, used = random.Random(seed), collections.Counter()
    for _ in range(count):
        text, trains = generate(rng), rng.random() < 0.6
        shown = torch.tensor([0.5, 2.0, 1.5], requires_grad=trains), torch.ones(3), torch.tensor([2, 0, 1]), True, 0.0
        program = Program(folder, text, lambda names, shown=shown: behaviour(names["f"], *shown))
        for remedy in program.safe():
            used[remedy] += 1
            patched = program.patched(remedy)
            assert "# here" in patched
            old, new = load(text)["f"], load(_called_only(patched))["f"]
            for inputs in (fresh_inputs(rng, trains) for _ in range(12)):
                before, after = behaviour(old, *inputs), behaviour(new, *inputs)
                if {"result", "raised"} <= before.keys():  # The generated code spoils its own backward pass.
                    continue
                assert agree(before, after), f"{remedy}\n{text}\n{patched}\n{inputs}\n{before}\n{after}"
    return used


def test_no_patch_changes_behaviour_on_fresh_inputs(tmp_path):
    used = check(0, 120, tmp_path)
    assert {"where", "cond", "rate_first", "python_test_first", "number_as_array", "report_in_operator"} <= set(used)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(check(int(sys.argv[1]), int(sys.argv[2]), scratch))
