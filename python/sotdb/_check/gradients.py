"""Compares the PyTorch gradients of two calls, by a backward pass through each that frees and stores nothing.

A *root* is a tensor that a call has made, and has returned or stored.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sotdb._check import hooks
from sotdb._check.comparison import Comparison, Freezer, describe
from sotdb._core import CommandError
from sotdb._debugger import closeness
from sotdb._libraries import library_of, torch_autograd
from sotdb._trial.journal import Journal

if TYPE_CHECKING:
    from sotdb._check.outcome import Call


def _is_root(array: Any, first_node: int) -> bool:
    node = getattr(array, "grad_fn", None) if getattr(library_of(array), "name", None) == "torch" else None
    return node is not None and node._sequence_nr() >= first_node


def _ends(roots: list[Any], first_node: int) -> dict[Any, Any]:
    """By each edge at which a gradient leaves the call, its leaf; or None for a tensor that was computed earlier."""
    edges = torch_autograd.ends_of([(root.grad_fn, root.output_nr) for root in roots], first_node)
    return {edge: getattr(edge[0], "variable", None) for edge in edges}


def _differentiate(roots: list[Any], ends: dict[Any, Any]) -> list[Any]:
    autograd = sys.modules["torch"].autograd
    retained = [(root, root.grad) for root in roots if root.retains_grad]
    try:
        with autograd.set_multithreading_enabled(False):  # Hooks are watched only on this thread.
            edges, weights = [autograd.graph.GradientEdge(*end) for end in ends], torch_autograd.weights(roots)
            return list(autograd.grad(roots, edges, weights, retain_graph=True, allow_unused=True))
    finally:
        for root, gradient in retained:
            root.grad = gradient


class Expected:
    """The plain call's gradients, found before that call is undone. `gap` says why there are none."""

    def __init__(self, call: Call, freezer: Freezer, journal: Journal) -> None:
        self.call, self.first_node = call, journal.first_node
        roots = [array for array in freezer.arrays if _is_root(array, journal.first_node)]
        self.roots = [freezer.originals.get(id(root), root) for root in roots]
        self.gap: str | None = None
        self.ends: dict[Any, Any] = {}
        self.gradients: dict[Any, Any] = {}
        if roots and journal.has_cut_history:
            self.gap = "an array from before the call is written in place"
        elif roots and torch_autograd.has_saved_tensors_hooks():
            self.gap = "the call is under hooks for saved tensors, as in checkpointing"
        if not roots or self.gap:
            self.roots = []
            return
        self.ends = _ends(roots, journal.first_node)
        try:
            self.gradients = dict(zip(self.ends, hooks.undone(_differentiate, roots, self.ends)))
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
        ends = _ends(roots, self.first_node) | self.ends
        try:
            found = hooks.undone(_differentiate, roots, ends)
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
