"""Compares the gradients of two calls, by a backward pass through each that frees nothing and stores nothing."""

from __future__ import annotations

import abc
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sotdb._check import hooks
from sotdb._check.comparison import Comparison, Freezer, describe
from sotdb._core import CommandError
from sotdb._debugger import closeness
from sotdb._trial.journal import Journal

if TYPE_CHECKING:
    from sotdb._check.outcome import Call


class Autograd(abc.ABC):
    """One framework's. A *root* is an array that a call made, and an *end* is where a gradient leaves the call."""

    @abc.abstractmethod
    def obstacle(self) -> str | None:
        """Why no backward pass can be run now."""

    @abc.abstractmethod
    def is_root(self, array: Any, first_node: int) -> bool: ...

    @abc.abstractmethod
    def ends(self, call: Call, roots: list[Any], first_node: int) -> dict[Any, Any]:
        """By each end, which is hashable and the same for both calls, its array; or None if only its node is known."""

    @abc.abstractmethod
    def differentiate(self, roots: list[Any], ends: dict[Any, Any]) -> list[Any]:
        """For each end, the gradient of a sum of the roots with fixed random weights; or None."""


class Expected:
    """The plain call's gradients, found before that call is undone. `gap` says why there are none."""

    def __init__(self, autograd: Autograd, call: Call, freezer: Freezer, journal: Journal) -> None:
        self.autograd, self.call, self.first_node = autograd, call, journal.first_node
        roots = [array for array in freezer.arrays if autograd.is_root(array, journal.first_node)]
        self.roots = [freezer.originals.get(id(root), root) for root in roots]
        self.gap = autograd.obstacle() if roots else None
        self.ends: dict[Any, Any] = {}
        self.gradients: dict[Any, Any] = {}
        if roots and journal.has_cut_history:
            self.gap = "an array from before the call is written in place"
        if not roots or self.gap:
            self.roots = []
            return
        self.ends = autograd.ends(call, roots, journal.first_node)
        try:
            self.gradients = dict(zip(self.ends, hooks.undone(autograd.differentiate, roots, self.ends)))
        except CommandError as refusal:
            self.roots, self.gap = [], f"in the backward pass, {refusal}"
        except Exception:  # The call has no gradient, or has used it itself, and the program may never ask for one.
            self.roots = []

    def differences(self, comparison: Comparison) -> Iterator[tuple[str, str]]:
        """The subject and the text of each, for another call whose results agree."""
        partners = [comparison.partners.get(id(root)) for root in self.roots]
        if not partners or not comparison.has_history or any(each is None for each in partners):
            return
        roots = list(map(comparison.current, partners))
        ends = self.autograd.ends(self.call, roots, self.first_node) | self.ends
        try:
            found = hooks.undone(self.autograd.differentiate, roots, ends)
        except CommandError as refusal:
            self.gap = f"in the backward pass, {refusal}"
            return
        except Exception as error:
            self.gap = f"the compiled backward pass raises {describe(error)}"
            return
        for (end, array), actual in zip(ends.items(), found):
            if text := _difference(self.gradients.get(end), actual, comparison.tolerance):
                if array is None:
                    yield "the gradient of an input", text
                elif name := self.call.names.get(id(array)):
                    yield f"the gradient of `{name.text}`", text


def _difference(expected: Any, actual: Any, tolerance: float) -> str | None:
    """Compiled code gives zeros where plain Python gives no gradient."""
    if expected is None and actual is None:
        return None
    if actual is None:
        return "is missing" if closeness.difference(expected * 0, expected, tolerance) else None
    return closeness.difference(actual * 0 if expected is None else expected, actual, tolerance)
