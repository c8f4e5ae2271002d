"""Measure what 10,000 breakpoints that do not match add to the time of a translation.

Two child processes take turns on one CPU to make first calls: one with no debugger attached, one with the breakpoints.
A figure is the median ratio of such pairs of calls, over several pairs of children. A third of the breakpoints are in
files that are never imported, a third in other folders' files of the same name as one that is translated, and a third
on lines of the translated files themselves, under another function's name.
"""

import gc
import inspect
import multiprocessing
import os
import statistics
import sys
import time

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy

import sotdb

BREAKPOINTS, ROUNDS, CALLS, LIMIT = 10_000, 7, 50, 1.05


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
    model = transformers.GPT2Model(transformers.GPT2Config(n_layer=12, n_head=2, n_embd=32)).eval()
    yield "GPT-2", model, torch.randint(100, (1, 8)), [type(model), torch.nn.Module]


def first_call(captured, argument):
    start = time.thread_time()
    captured(argument)
    return time.thread_time() - start


def set_breakpoints(owners):
    places = []
    for owner in owners:
        for function in filter(inspect.isfunction, [owner, *vars(owner).values()]):
            code = function.__code__
            lines = {line for _, _, line in code.co_lines() if line}
            places.append((code.co_filename, max(lines)))
    for number in range(BREAKPOINTS):
        file, line = places[number % len(places)]
        file = (f"unused/module_{number}.py", f"elsewhere/{os.path.basename(file)}", file)[number % 3]
        sotdb.add_breakpoint(file, line, co_name="never_called" if number % 3 == 2 else None)


def serve(connection, function, argument, owners):
    if owners:
        set_breakpoints(owners)
    gc.freeze()
    # The debugger keeps graphs for `sir`. Both sides keep them, as a program's cache does, or one would reuse memory.
    kept = []
    while connection.recv():
        kept.append(sotdb.capture(function))
        connection.send(first_call(kept[-1], argument))
    assert sotdb.stats()["translations"] >= CALLS
    assert [row["hits"] for row in sotdb.BM.breakpoints] == [0] * (BREAKPOINTS if owners else 0)


def ratios(function, argument, owners):
    context, children = multiprocessing.get_context("fork"), []
    for watched in ([], owners):
        ours, theirs = context.Pipe()
        children.append((ours, context.Process(target=serve, args=(theirs, function, argument, watched))))
        children[-1][1].start()
        theirs.close()
    for _ in range(CALLS):
        alone, watched = (connection.send(True) or connection.recv() for connection, _ in children)
        yield watched / alone
    for connection, child in children:
        connection.send(False)
        child.join()
        assert child.exitcode == 0


def main():
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    worst = 0.0
    for name, *workload in workloads():
        ratio = statistics.median(ratio for _ in range(ROUNDS) for ratio in ratios(*workload))
        print(f"{name:<12} {ratio:.3f}x with {BREAKPOINTS:,} breakpoints (limit {LIMIT}x)")
        worst = max(worst, ratio)
    return worst > LIMIT


if __name__ == "__main__":
    sys.exit(main())
