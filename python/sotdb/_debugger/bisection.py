"""Finds the first operation at which compiled code goes wrong.

Each probe compiles the first so many operations of a graph. If a probe returns every value that it makes, then one that
is wrong stays wrong in every longer probe, and bisection finds the very first. But returning everything keeps a
compiler from fusing, which may hide the fault. Then probes return only what the rest of the graph reads, and bisection
finds an operation that turns a right prefix into a wrong one.
"""

from collections.abc import Callable
from typing import NamedTuple

# Given a number of operations and whether to return everything, says how the compiled prefix differs, or None.
Probe = Callable[[int, bool], str | None]


class Culprit(NamedTuple):
    length: int  # Of the shortest wrong prefix.
    difference: str  # That prefix's.
    caveat: str  # Words to put before the operation.
    probes: int
    needs_fusion: bool


def bisect(probe: Probe, length: int, difference: str) -> Culprit:
    """For a graph of `length` operations, of which the whole has this difference."""
    right, wrong, probes, caveat, whole = 0, length, 0, "", None
    try:
        if length > 1:
            probes += 1
            whole = probe(length, True)
        difference = whole or difference
        while wrong - right > 1:
            middle, probes = (right + wrong) // 2, probes + 1
            if found := probe(middle, whole is not None):
                wrong, difference = middle, found
            else:
                right = middle
    except Exception:
        caveat = "a shorter graph failed to compile, so at or before "
    return Culprit(wrong, difference, caveat, probes, length > 1 and whole is None)
