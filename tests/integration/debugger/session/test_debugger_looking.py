"""Looking never changes the translation, or the program."""

import opcode
import re

import pytest

from support.debugging import ROOT, batch, output_of, write

LOOKING = [
    "bt",
    "up",
    "locals",
    "down",
    "frame",
    "list",
    "dis",
    "opcode",
    "stack",
    "args",
    "locals",
    "print locals()",
    "print [repr(value) for value in locals().values() if isinstance(value, (int, float))]",
    "display",
    "sir",
    "sir all",
    "guards",
    "effects",
    "cache",
    "why",
    "pe",
    "explain",
    "origin next(iter(locals().values()), None)",
    *(f"info {what}" for what in ("breakpoints", "events", "graphs", "opcodes", "threads", "display")),
]

NUMPY = """
    import random, numpy as np, sotdb
    class Counted:
        reads = 0
        def __repr__(self):
            Counted.reads += 1
            return "counted"
    class Model:
        def __init__(self):
            self.weight, self.log, self.note = np.eye(3), [], Counted()
        def rows(self, x):
            for row in x:
                yield row * 2
        def forward(self, x, gain, note):
            x = x @ self.weight + np.random.rand(3)
            self.log.append(len(x))
            try:
                {}["missing"]
            except KeyError:
                x += gain
            if x.sum() > 0:
                x = x * random.random()
            return sum(row.sum() for row in self.rows(x))
    random.seed(0); np.random.seed(0)
    model = Model()
    forward = sotdb.capture(model.forward)
    results = [float(forward(np.ones((n, 3)), gain, model.note)) for n, gain in [(2, 1), (2, 1), (3, 1), (2, 2.5)]]
    results += [model.log, model.weight.tolist(), Counted.reads, random.random(), np.random.rand()]
"""
NUMPY_WRITES = [
    "x.fill(0)",
    "np.add(x, 1, out=x)",
    "self.weight.T.fill(7)",
    "[row.sort() for row in x]",
    "self.log.append(1)",
    "self.forward(x, 1, note)",
    "np.random.rand(2)",
    "random.random()",
    "(x := 3)",
    "setattr(self, 'weight', None)",
    "vars(self).clear()",
]

TORCH = """
    import torch, sotdb
    from torch import nn
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.norm, self.drop = nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout()
        def forward(self, x):
            x = self.drop(self.norm(self.linear(x)))
            return x.relu_() if x.sum() > 0 else -x
    torch.manual_seed(0)
    model = Model()
    forward = sotdb.capture(model.forward)
    results = []
    for n in (4, 4, 5):
        loss = forward(torch.randn(n, 3)).sum()
        loss.backward()
        results += [loss.item(), model.linear.weight.grad.tolist(), model.norm.running_mean.tolist()]
"""
TORCH_WRITES = [
    "x.detach().add_(1)",
    "self.norm(x)",
    "self.drop(x)",
    "self.zero_grad()",
    "self.eval()",
    "torch.rand(2)",
]

ENDING = """
    counters = sotdb.stats()
    print("RESULTS", results, [counters[name] for name in ("translations", "ops", "breaks", "inner_errors")])
"""


def outcome(program, *commands):
    printed = output_of(program, *commands, "run", "sir all", "guards all", "effects all")
    # Where an input has a symbolic dimension, the shapes shown for results are only those of some one call.
    graphs = re.split(r"(?m)^(?=SIR_)", printed[printed.rindex("RESULTS") :])
    return "".join(re.sub(r"\[[\d,]+\] +=", "[...] =", text) if "[s" in text else text for text in graphs)


@pytest.mark.parametrize(
    "library, source, writes, everywhere",
    [
        pytest.param("numpy", NUMPY, NUMPY_WRITES, True, marks=pytest.mark.sanitized),
        ("torch", TORCH, TORCH_WRITES, False),
    ],
    ids=["numpy", "torch"],
)
def test_results_graphs_and_guards_are_the_same_when_everything_is_looked_at(
    tmp_path, library, source, writes, everywhere
):
    pytest.importorskip(library)
    program = write(tmp_path, "program.py", source + ENDING)
    opcodes = [name for name in opcode.opmap if everywhere or name in ("CALL", "RETURN_VALUE")]
    places = [*(f"break opcode {name}" for name in opcodes), "catch All", "catch exception", "catch nan", "watch x"]
    script = [
        line for place in [*places, "break op matmul"] for line in (place, "commands", *LOOKING, "continue", "end")
    ]
    script = ["break Model.forward", "commands", *(f"print {text}" for text in writes), "continue", "end", *script]
    write(tmp_path, "looking", "\n".join(["display x", *script]))
    plain = outcome(program)
    assert "SIR_" in plain and "guards:" in plain
    assert outcome(program, f"source {tmp_path}/looking") == plain


def test_an_expression_cannot_use_up_an_iterator(tmp_path):
    source = "numbers, letters = iter([1, 2]), (letter for letter in 'ab')"
    commands = ["print list(numbers)", "print [*numbers]", "print 2 in numbers", "print next(numbers)"]
    run = batch(write(tmp_path, "lazy.py", source), "run", *commands, "print next(letters)")
    assert run.stdout == "[1, 2]\n[1, 2]\nTrue\n1\n"
    assert run.stderr.endswith("that would use up the program's generator\n")


def test_a_sample_prints_the_same_while_it_is_stepped_through():
    printed = output_of("samples/ranker.py", "start", "stepi 100000", cwd=ROOT)
    plain = output_of("samples/ranker.py", cwd=ROOT).splitlines()
    assert [line for line in printed.splitlines() if line in plain] == plain
