import sys
import tempfile
from pathlib import Path

import numpy as np

import sotdb

sys.path.insert(0, str(Path(__file__).resolve().parents[3]))
from support.kernels import SAMPLE, build

with tempfile.TemporaryDirectory() as folder:
    filters = sotdb.load_kernels(build(SAMPLE, folder))


@sotdb.capture
def soften(signal):
    return filters.smooth(signal * 2, 0.5) + 1


print(soften(np.array([[0, 4, 4]], np.float32)))
