"""Time a call of a C kernel on eight floats: through ctypes with ndpointer arguments, plainly, and replayed.

Each figure is ctypes' CPU time over ours, the median of rounds in which the sides take turns.
"""

import ctypes
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy

import sotdb
from support.kernels import SAMPLE, build

ROUNDS, CALLS = 31, 2000


def seconds(function, *arguments):
    start = time.process_time()
    for _ in range(CALLS):
        function(*arguments)
    return time.process_time() - start


def speedups(theirs, ours, *arguments):
    sides = {"plain": ours, "replayed": sotdb.capture(ours, fullgraph=True)}
    rounds = [
        [seconds(theirs, *arguments) / seconds(side, *arguments) for side in sides.values()] for _ in range(ROUNDS)
    ]
    return "".join(f"  {name} {statistics.median(ratios):5.1f}x" for name, ratios in zip(sides, zip(*rounds)))


def main():
    with tempfile.TemporaryDirectory() as folder:
        kernels = sotdb.load_kernels(build(SAMPLE, folder))
        library = ctypes.CDLL(kernels.smooth.library)
    smooth, limit_slew = kernels.smooth, kernels.limit_slew
    c_smooth, c_limit_slew = library.smooth, library.limit_slew
    matrix = numpy.ctypeslib.ndpointer(numpy.float32, ndim=2, flags="C_CONTIGUOUS")
    rest = [ctypes.c_int64, ctypes.c_int64, ctypes.c_float]
    c_smooth.argtypes, c_smooth.restype = [matrix, matrix, *rest], None
    c_limit_slew.argtypes, c_limit_slew.restype = [matrix, *rest], ctypes.c_int64

    def c_ten(x, y):
        for _ in range(10):
            c_smooth(x, y, 1, 8, 0.5)

    def ten(x, y):
        for _ in range(10):
            smooth(x, 0.5, y)

    x, y = numpy.ones((2, 1, 8), numpy.float32)
    print("How many times as fast as ctypes")
    print("one array ", speedups(lambda x: c_limit_slew(x, 1, 8, 0.5), lambda x: limit_slew(x, 0.5), x))
    print("two arrays", speedups(lambda x, y: c_smooth(x, y, 1, 8, 0.5), lambda x, y: smooth(x, 0.5, y), x, y))
    print("ten calls ", speedups(c_ten, ten, x, y))


if __name__ == "__main__":
    main()
