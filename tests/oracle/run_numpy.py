"""Run NumPy's own tests under capture, from the installed package.

Each test function runs three times through one captured function, in its own process, with the first of its sets of
parameters. A test that is marked slow, also fails without capture, or is skipped, is left out. The exit status is 1 if
one differs that docs/exactness.md does not list.
"""

import functools
import gc
import inspect
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy
import pytest
from _pytest.runner import runtestprotocol

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import sotdb
from oracle.tally import Tally, parse_arguments
from support.child import in_child

ROOT = Path(numpy.__file__).parent
PACKAGES = "_core fft lib linalg ma matrixlib polynomial random testing".split()
# These compile extensions or start interpreters, so the captured function does nothing but wait.
LEFT_OUT = {"_core.cython", "_core.limited_api", "_core.mem_policy", "_core.cpu_features", "random.extending"}


def all_modules():
    files = [(package, path) for package in PACKAGES for path in sorted((ROOT / package / "tests").glob("test_*.py"))]
    modules = {f"{package}.{path.stem.removeprefix('test_')}": path for package, path in files}
    return {name: path for name, path in modules.items() if name not in LEFT_OUT}


class Oracle:
    """A pytest plugin that takes over the running of the tests."""

    def __init__(self, module, pattern):
        self.module, self.pattern, self.tally, self.replacement = module, pattern, Tally(), None

    def pytest_runtestloop(self, session):
        first_items = {}
        for item in session.items:
            owner = [item.cls.__name__] if item.cls else []
            first_items.setdefault(".".join(["numpy", self.module, *owner, item.originalname]), item)
        gc.freeze()  # A collection in a child would copy every page.
        for name, item in first_items.items():
            if re.search(self.pattern, name):
                self.tally.check(name, item.function, functools.partial(self.run_once, item))
        return True

    def run_once(self, item, replacement):
        self.replacement = replacement
        item._instance, item._obj = item._getinstance(), None  # Each round gets a fresh instance of the test's class.
        reports = runtestprotocol(item, log=False)
        if failures := [report.longreprtext for report in reports if report.failed]:
            return "failed", failures[0]
        return "skipped" if any(report.skipped for report in reports) else "passed", ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem):
        bound = [pyfuncitem.obj.__self__] if inspect.ismethod(pyfuncitem.obj) else []
        self.replacement(*bound, **{name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames})
        return True


def run_module(module, path, pattern):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    oracle = Oracle(module, pattern)
    options = ["-c", os.devnull, f"--rootdir={ROOT}", f"--confcutdir={ROOT}", "-p", "no:cacheprovider"]
    status = pytest.main([*options, "--assert=plain", "--tb=native", "-m", "not slow", str(path)], plugins=[oracle])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        raise RuntimeError(f"pytest could not run {path}: {status!r}")
    return oracle.tally


def main():
    arguments, modules, tally = parse_arguments(__doc__, "_core.umath"), all_modules(), Tally()
    if unknown := set(arguments.modules) - set(modules):
        sys.exit(f"NumPy has no tests named {', '.join(sorted(unknown))}; it has {', '.join(modules)}")
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    sotdb.capture(numpy.ones)(1)  # The first call fills the tables, which the children inherit.
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for module in arguments.modules or modules:
            found = in_child(run_module, module, modules[module], arguments.k, seconds=0)
            print(f"{module}: {found.totals['tests']} tests", *found.differences, sep="\n  differs: ", file=sys.stderr)
            tally.add(found)
    return tally.report(f"NumPy {numpy.__version__}", arguments)


if __name__ == "__main__":
    sys.exit(main())
