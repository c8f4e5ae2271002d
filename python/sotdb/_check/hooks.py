"""A trial of sotdb's own work with a framework, in which only the program's hooks and operators are watched."""

import functools
import re
import sys
import types
from collections.abc import Callable
from typing import Any

from sotdb import _trial
from sotdb._check.names import is_library
from sotdb._trial import dispatch
from sotdb._trial.bytecode import Step
from sotdb._trial.journal import Journal
from sotdb._trial.shortcuts import QuickTracer, Shortcuts
from sotdb._trial.tracer import EXEMPT, OWN_WORK, Tracer

# The compilers' own code, and the code that they generate.
COMPILERS = ("torch._functorch", "torch._inductor", "torch._dynamo", "triton", "sympy", "mpmath", "tqdm")
COMPILERS_FILES = re.compile("<eval_with_key>|/torch/_functorch/")


def _is_compiling() -> bool:
    """A backward graph is compiled when it is first needed, perhaps by the program's own backend. That must stay."""
    guards = sys.modules.get("torch._guards")
    return guards is not None and guards.TracingContext.try_get() is not None


_own_plans: dict[int, tuple[types.CodeType, dict[int, Step]]] = {}


class HooksTracer(Tracer):
    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        self.shortcuts = Shortcuts(journal.made, journal.substitutes, _own_plans, {})

    def enter(self, frame: types.FrameType) -> dict[int, Step]:
        module, caller = str(frame.f_globals.get("__name__")), frame.f_back
        callers_plan: Any = caller.f_trace if caller else None
        is_compiler = module.startswith(COMPILERS) or COMPILERS_FILES.search(frame.f_code.co_filename)
        if module.startswith("sotdb.") or (is_compiler and not module.startswith("torch._dynamo")):
            _own_plans[id(frame.f_code)] = frame.f_code, OWN_WORK
            return OWN_WORK
        if module == "torch._dynamo.backends.common" or _is_compiling():
            return EXEMPT
        if is_compiler:
            return OWN_WORK
        is_hooks_work = type(callers_plan) is dict and callers_plan is not OWN_WORK
        is_dispatched = caller is not None and caller.f_globals is vars(dispatch)
        return OWN_WORK if is_library(module) and not (is_hooks_work or is_dispatched) else super().enter(frame)


class GraphsTracer(QuickTracer):
    """For a call that runs its graphs uncompiled. torch.fx makes a hidden progress bar for a graph in a graph."""

    def enter(self, frame: types.FrameType) -> dict[int, Step]:
        return EXEMPT if str(frame.f_globals.get("__name__")).startswith("tqdm") else super().enter(frame)


def undone(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls one of sotdb's functions, and undoes what the program's code does beneath it. May raise CommandError."""
    with _trial.begin(HooksTracer(Journal(mirrors_call=True))) as attempt:
        return attempt(functools.partial(function, *arguments))
