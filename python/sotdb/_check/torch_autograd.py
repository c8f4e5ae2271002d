"""PyTorch's side of comparing gradients."""

from typing import Any

import torch
from torch.autograd.graph import GradientEdge

from sotdb._check.gradients import Autograd
from sotdb._check.outcome import Call
from sotdb._fx import checking
from sotdb._libraries.torch_autograd import ends_of


class TorchAutograd(Autograd):
    def obstacle(self) -> str | None:
        if torch._C._autograd._top_saved_tensors_default_hooks(True) is not None:
            return "the call is under hooks for saved tensors, as in checkpointing"
        return None

    def is_root(self, array: Any, first_node: int) -> bool:
        node = array.grad_fn if isinstance(array, torch.Tensor) else None
        return node is not None and node._sequence_nr() >= first_node

    def ends(self, call: Call, roots: list[Any], first_node: int) -> dict[Any, Any]:
        edges = ends_of([(root.grad_fn, root.output_nr) for root in roots], first_node)
        return {edge: getattr(edge[0], "variable", None) for edge in edges}

    def differentiate(self, roots: list[Any], ends: dict[Any, Any]) -> list[Any]:
        retained = [(root, root.grad) for root in roots if root.retains_grad]
        try:
            with torch.autograd.set_multithreading_enabled(False):  # Hooks are watched only on this thread.
                edges = [GradientEdge(*end) for end in ends]
                return list(
                    torch.autograd.grad(roots, edges, checking.weights(roots), retain_graph=True, allow_unused=True)
                )
        finally:
            for root, gradient in retained:
                root.grad = gradient
