"""Chooses the hint of an event, for every translator, live or from a log.

A reason's own hint (vm/reasons.h) is only a default. The chooser looks at what the line does and where its value came
from, and gives no hint rather than one that may be wrong. The framework's advice and link follow the hint.
"""

import linecache
import re
from typing import Any

from sotdb._hints import breaks, misses
from sotdb._hints.case import Case

FRAMEWORKS = {"dynamo": "Dynamo", "paddle": "Paddle"}

# Advice that comes with whole families of breaks and tells nothing about this one, or that is for torch's own authors.
STOCK_ADVICE = re.compile(
    r"This graph break (is fundamental|may be difficult|may have been caused)|It may be possible|.*trace_rules\.py"
    r"|Please file an issue|For the common pattern"
)

# Advice to change the code that broke, which is of no use where that code is the framework's own.
ADVICE_TO_EDIT = re.compile(r"(Remove|Avoid|Apply|Use `torch\.cond|Replace|Rewrite|Refactor|Move|Wrap|Do not|Don't)\b")

LINK = re.compile(r"https://\S+")


def _advice_of(case: Case) -> list[str]:
    lines = [line.strip() for line in (case.advice or "").splitlines()]
    kept = [line for line in lines if line and not STOCK_ADVICE.match(line) and not LINK.fullmatch(line)]
    kept = [line for line in kept if not (breaks.is_in_library(case) and ADVICE_TO_EDIT.match(line))]
    framework = FRAMEWORKS.get(case.translator or "", "the framework")
    said = [f"{framework} says: {' '.join(kept)}".removesuffix(".")] if kept else []
    return said + [f"See {line}" for line in lines if LINK.fullmatch(line)]


def choose(facts: dict[str, Any]) -> str | None:
    """`facts` has fields of a Case, and may have other keys."""
    case = Case(**{name: facts[name] for name in Case._fields if facts.get(name) is not None})
    own = misses.hint_for(case) if case.event == "GuardMiss" else breaks.hint_for(case)
    return ". ".join([own, *_advice_of(case)] if own else _advice_of(case)) or None


def choose_at(place: dict[str, Any], event: str, reason: str, hint: str) -> str | None:
    """For an event of sotdb's own translator that is raised as an exception, with no debugger to describe it."""
    lines = linecache.getlines(place["file"]) if place["file"] else None
    facts = {"event": event, "reason": reason, "hint": hint, "translator": "sotdb"}
    return choose(facts | {"lines": lines, "line": place["line"]})
