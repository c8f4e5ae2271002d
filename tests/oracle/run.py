"""Run CPython's own regression tests under capture, from the installed `test` package.

Each test method runs three times through one captured function, in its own process. A test that also fails without
capture, or is skipped, is left out. The exit status is 1 if one differs that docs/exactness.md does not list.
"""

import functools
import importlib
import os
import re
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import sotdb
from oracle.tally import Tally, parse_arguments

MODULES = """augassign binop bool class compare contains contextlib dataclasses decorators descr dict dictcomps
enumerate except_star exception_variations exceptions fstring funcattrs generators grammar index isinstance iter
keywordonlyarg list listcomps named_expressions opcodes patma positional_only_arg property raise range richcmp scope set
slice super tuple type_params unpack with yield_from""".split()
NEWER_MODULES = {"type_params": (3, 12)}


def methods_of(suite):
    """Doctests are module code, which is never captured."""
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from methods_of(test)
        elif type(test).__module__ != "doctest":
            yield test


def run_once(test, replacement):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    instance, result = type(test)(test._testMethodName), unittest.TestResult()
    instance._callTestMethod = lambda method: replacement(instance)
    unittest.TestSuite([instance]).run(result)
    if not result.wasSuccessful():
        problems = result.errors + result.failures
        return "failed", problems[0][1] if problems else "an unexpected success"
    return "skipped" if result.skipped else "passed", ""


def run(modules, pattern):
    tally = Tally()
    sotdb.capture(tuple)()  # The first call fills the tables, which the children inherit.
    for module in modules:
        if sys.version_info >= NEWER_MODULES.get(module, (3, 0)):
            suite = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(f"test.test_{module}"))
            for test in methods_of(suite):
                name = f"test_{module}.{type(test).__name__}.{test._testMethodName}"
                if re.search(pattern, name):
                    tally.check(name, getattr(type(test), test._testMethodName), functools.partial(run_once, test))
    return tally


def main():
    arguments = parse_arguments(__doc__, "generators")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        tally = run(arguments.modules or MODULES, arguments.k)
    return tally.report(f"CPython {sys.version.split()[0]}", arguments)


if __name__ == "__main__":
    sys.exit(main())
