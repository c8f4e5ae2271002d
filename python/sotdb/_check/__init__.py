"""`sotdb check`: compares each compiled call with plain Python, from the same state.

The plain call is made first, as a trial run, and undone. Then the program's own call is made, once and for real.

    checker      chooses the calls, and keeps the count
    outcome      what the plain call did, and how another differs; with comparison, closeness, gradients and names
    diagnosis    the stage and the line of a difference; with witness and changes
    translator   what is asked of a translator; answered by dynamo, export and paddle
"""

import functools
import importlib
from types import ModuleType
from typing import Any

from sotdb import _imports
from sotdb._check.checker import Checker, Report
from sotdb.adapters import torch_releases

# The framework's module: ours, which has `attach(checker)`.
FRONTS = {
    "torch._dynamo": "sotdb._check.dynamo",
    "torch": "sotdb._check.export",
    "paddle.jit.sot": "sotdb._check.paddle",
}

_checkers: list[Checker] = []


def _attach(front: str, framework: ModuleType) -> None:
    if not framework.__name__.startswith("torch") or torch_releases.is_supported():  # Otherwise the adapters refuse.
        importlib.import_module(front).attach(_checkers[0])


def install(report: Report, tolerance: float, one_in: int) -> None:
    _checkers.append(Checker(report, tolerance, one_in))
    for framework, front in FRONTS.items():
        _imports.when_imported(framework, functools.partial(_attach, front))


def summary(own_calls: int, own_mismatches: int) -> dict[str, Any]:
    """The "check" of a report. The arguments count the checks of sotdb's own translator's backend."""
    functions = [function for checker in _checkers for function in checker.functions.values()]
    return {
        "calls": own_calls + sum(function.calls for function in functions),
        "compared": own_calls + sum(checker.compared for checker in _checkers),
        "differed": own_mismatches + sum(checker.differed for checker in _checkers),
        "gaps": [gap for function in functions for gap in function.gaps.values()],
    }
