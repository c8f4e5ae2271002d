"""Makes the tests, and the processes that they start, use one and the same sotdb."""

import importlib.util
import os
import signal
import sys
from pathlib import Path

# Tests fork, and a forked child hangs in a thread pool that its parent started.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# A run that was started in the background ignores Ctrl-C, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# An installed sotdb, or one on PYTHONPATH, comes first; otherwise the development build beside the Python front.
search_path = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
if importlib.util.find_spec("sotdb") is None:
    search_path.append(str(Path(__file__).resolve().parents[1] / "python"))
    sys.path.append(search_path[-1])
if search_path:
    os.environ["PYTHONPATH"] = os.pathsep.join(search_path)


def pytest_configure(config):
    config.addinivalue_line("markers", "sanitized: also run by `make test-sanitized`, under ASan and UBSan")
