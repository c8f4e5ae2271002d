"""What a test's marker allows, and how a report's causes count against it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import pytest

# limit: (the event that it counts, one of them)
LIMITS = {
    "breaks": ("BreakGraphError", "break"),
    "recompiles": ("GuardMiss", "recompile"),
    "fallbacks": ("FallbackError", "fallback"),
    "graphs": (None, "graph"),
}
ERRORS = "errors"  # Of the translator, which no limit allows.


def limits_of(marker: pytest.Mark) -> dict[str, int]:
    """A marker with no arguments allows no cause."""
    for name, most in [*marker.kwargs.items(), *(("", value) for value in marker.args)]:
        if name not in LIMITS or type(most) is not int or most < 0:
            given = f"{name}={most!r}" if name else repr(most)
            pytest.fail(f"the sotdb marker takes counts named {', '.join(LIMITS)}, not {given}", pytrace=False)
    return {ERRORS: 0, **(marker.kwargs or {"breaks": 0, "recompiles": 0})}


def counts_of(causes: Iterable[Mapping[str, Any]]) -> Counter[str]:
    """A break or a fallback counts once for each cause. A recompile counts each time, even as a consequence."""
    names = {event: name for name, (event, _) in LIMITS.items()}
    counts = Counter[str]()
    for cause in causes:
        name = names.get(cause["event"], ERRORS)
        counts[name] += cause["count"] if name == "recompiles" else 1
        counts["recompiles"] += sum(each["count"] for each in cause["consequences"] if each["event"] == "GuardMiss")
    return +counts


def in_words(name: str, count: int) -> str:
    one = LIMITS[name][1] if name in LIMITS else "error"
    return f"{count} {one if count == 1 else name}"


def excesses(counts: Counter[str], limits: dict[str, int]) -> list[str]:
    """A frame that is left uncompiled is worse than a break, so without a limit of its own it counts as one."""
    if "fallbacks" not in limits:
        counts = counts + Counter(breaks=counts["fallbacks"])
    return [
        f"{in_words(name, counts[name])}, of {most} allowed" for name, most in limits.items() if counts[name] > most
    ]
