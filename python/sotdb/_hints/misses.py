"""Hints for guard misses, by what was read and how it changed."""

import re

from sotdb._hints import sizes
from sotdb._hints.case import Case

NUMBER = r"-?\d[\d.e+-]*|nan|(at least|at most|from|other than) .*"
FEW_VALUES = r"True|False|None|b?['\"].*"
ANY = ".*"
OF_SIZE = r".*\.(shape\[|size\().*"  # As our own translator words a check of a symbolic size.

# The first row whose expressions match the reason, the source and the old value in full gives the hint.
HINTS = [
    (ANY, r".*\benviron\b.*", ANY, "read the environment variable once, outside the function, and pass its value in"),
    (
        "value_changed",
        r".*param_groups.*\['(betas|momentum)'\].*",
        ANY,
        "if a scheduler cycles the momentum, give it cycle_momentum=False; otherwise make the value a tensor",
    ),
    ("value_changed", r".*param_groups.*\['lr'\]", ANY, "give the optimizer its learning rate as a tensor"),
    (
        "value_changed",
        r".*\.training",
        ANY,
        "train() and eval() each get a graph; this costs one more compilation, and needs no change",
    ),
    (ANY, r".*\._\w*_hooks\b.*", ANY, "register and remove hooks before the first call"),
    ("value_changed", OF_SIZE, "True|False", sizes.BRANCH),
    ("value_changed", OF_SIZE, NUMBER, sizes.CONSTANT),
    ("value_changed", ANY, FEW_VALUES, "each value gets a graph of its own; that is harmless if there are only a few"),
    ("value_changed", ANY, NUMBER, "keep the number in an array, or keep it fixed"),
    ("value_changed", ANY, ANY, "keep it fixed, or read it outside the function"),
    ("shape_changed", ANY, "at least 2", sizes.ZERO_OR_ONE),
    (
        "shape_changed",
        ANY,
        r"(at least|from|such that) .*",
        "the code treats these sizes differently, so each case gets a graph; keep to one case if you can",
    ),
    ("dtype_changed", r"self\b.*", ANY, "convert the model to its final dtype before the first call"),
    ("device_changed", r"self\b.*", ANY, "move the model to its device before the first call"),
    ("requires_grad_changed", r"self\b.*", ANY, "freeze or unfreeze parameters before the first call, or only seldom"),
    (
        "state_changed",
        r".*(grad_mode|grad_enabled).*",
        ANY,
        "calls with and without gradients each get a graph; if only one kind is meant, make every call that way",
    ),
    ("state_changed", ".*autocast.*", ANY, "make every call, warm-up included, under the same autocast"),
]


def hint_for(case: Case) -> str | None:
    if case.hint in sizes.NEVER_SYMBOLIC.values():  # The adapter has seen why.
        return case.hint
    if "force_parameter_static_shapes" in (case.advice or ""):  # The advice is the remedy.
        return "this is a parameter, whose sizes never become symbolic"
    facts = (case.reason, case.source or "", case.old or "")
    for *patterns, hint in HINTS:
        if all(re.fullmatch(pattern, fact, re.DOTALL) for pattern, fact in zip(patterns, facts)):
            return hint
    return case.hint
