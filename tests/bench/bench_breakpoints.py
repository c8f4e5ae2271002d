"""Measure what 10,000 breakpoints that do not match add to the time of a translation.

Each round is a fresh child process, which times first calls with no debugger attached, sets the breakpoints, and times
first calls again. A figure is the median over the rounds of the ratio of the best times. A third of the breakpoints are
in files that are never imported, a third in other folders' files of the same name as one that is translated, and a
third on lines of the translated files themselves, under another function's name.
"""

import gc
import inspect
import os
import statistics
import sys
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy

import sotdb
from support.child import in_child

BREAKPOINTS, ROUNDS, CALLS, LIMIT = 10_000, 21, 15, 1.05


def python_loop(x):
    """Nearly all bytecode and no array work: the worst case for a check at each instruction."""
    total = 0
    for index in range(5000):
        total += index * index % 7
    return x * total


def workloads():
    yield "python_loop", python_loop, numpy.ones(4), [python_loop]
    import torch
    import transformers

    torch.set_grad_enabled(False)
    model = transformers.GPT2Model(transformers.GPT2Config(n_layer=12, n_head=2, n_embd=32, vocab_size=100)).eval()
    yield "GPT-2", model, torch.randint(100, (1, 8)), [type(model), torch.nn.Module]


def first_call(function, argument):
    sotdb.reset()
    captured = sotdb.capture(function)
    start = time.thread_time()
    captured(argument)
    return time.thread_time() - start


def set_breakpoints(owners):
    places = []
    for owner in owners:
        lines, first = inspect.getsourcelines(owner)
        places += [(inspect.getsourcefile(owner), line) for line in range(first + 2, first + len(lines) - 1)]
    for number in range(BREAKPOINTS):
        file, line = places[number % len(places)]
        file = (f"unused/module_{number}.py", f"elsewhere/{os.path.basename(file)}", file)[number % 3]
        sotdb.add_breakpoint(file, line, co_name="never_called" if number % 3 == 2 else None)


def one_round(function, argument, owners):
    gc.disable()
    alone = min(first_call(function, argument) for _ in range(CALLS))
    set_breakpoints(owners)
    watched = min(first_call(function, argument) for _ in range(CALLS))
    assert len(sotdb.BM.breakpoints) == BREAKPOINTS and not any(row["hits"] for row in sotdb.BM.breakpoints)
    return watched / alone


def main():
    worst = 0.0
    for name, *workload in workloads():
        ratio = statistics.median(in_child(one_round, *workload) for _ in range(ROUNDS))
        print(f"{name:<12} {ratio:.3f}x with {BREAKPOINTS:,} breakpoints (limit {LIMIT}x)")
        worst = max(worst, ratio)
    return worst > LIMIT


if __name__ == "__main__":
    sys.exit(main())
