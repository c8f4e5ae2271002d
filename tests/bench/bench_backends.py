"""The benchmark models under a backend: how far they are from plain Python, and a cache hit beside torch.compile's.

A time is the ratio of CPU times, the median of rounds in which the sides take turns.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch

import sotdb
from models import benchmarked

ROUNDS, CALLS = 101, 10


def seconds(function, argument, calls):
    start = time.process_time()
    for _ in range(calls):
        function(argument)
    return time.process_time() - start


@torch.no_grad()
def hit(function, argument, calls=CALLS):
    sotdb.reset()
    ours, theirs = sotdb.capture(function, backend="inductor"), torch.compile(function, backend="inductor")
    for side in (theirs, ours):
        seconds(side, argument, 3)
    rounds = [[seconds(side, argument, calls) for side in (ours, theirs, function)] for _ in range(ROUNDS)]
    assert sotdb.stats()["compiled_runs"] >= ROUNDS * calls and sotdb.stats()["backend_errors"] == 0
    to_theirs, to_plain = (statistics.median(times[0] / times[other] for times in rounds) for other in (1, 2))
    return f"{to_theirs:.2f}x torch.compile's, {to_plain:.2f}x a plain call"


def show_errors(name, backend):
    outputs, gradients = benchmarked.backend_errors(*benchmarked.build(name), backend)
    print(f"{name:10} {backend}: largest error {outputs:.1e} in outputs, {gradients:.1e} in gradients", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inductor", nargs="*", default=["bert"], choices=benchmarked.NAMES, help="minutes for each")
    arguments = parser.parse_args()
    for name in benchmarked.NAMES:
        show_errors(name, "aot_eager")
    with tempfile.TemporaryDirectory() as folder:
        verdicts = benchmarked.exports_agree(map(benchmarked.build, benchmarked.NAMES), folder)
    for name, agrees in zip(benchmarked.NAMES, verdicts):
        print(f"{name:10} exported: {'the same outputs' if agrees else 'DIFFERENT OUTPUTS'}", flush=True)
    print(f"{'three ops':10} inductor hit:", hit(lambda x: (x * 2).sin() + 1, torch.rand(8), 100 * CALLS), flush=True)
    for name in arguments.inductor:
        print(f"{name:10} inductor hit:", hit(*benchmarked.build(name)), flush=True)
        show_errors(name, "inductor")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
