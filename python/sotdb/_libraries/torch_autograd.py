"""How a trial that mirrors a call of the program's keeps PyTorch's autograd history, and runs backward passes.

History cannot be put back. So a tensor is written directly only if that leaves its history alone, or if the trial made
all of that history. A backward pass may free only what the trial made.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from sotdb._libraries import writes
from sotdb._libraries.table import unobserved

if TYPE_CHECKING:
    from sotdb._trial.call import NativeCall
    from sotdb._trial.journal import Journal

Save = Callable[["Journal", Any], Any]

# What a backward pass calls, and what checkpointing and compiled code set for the length of a `with` statement.
PASS_FUNCTIONS = (
    *("run_backward", "_stash_obj_in_tls", "_remove_obj_from_tls", "_make_saved_tensor"),
    *("_push_saved_tensors_default_hooks", "_pop_saved_tensors_default_hooks", "_set_torch_function_state"),
)
# In-place operations that change a tensor's shape or flags, and not its elements.
RESHAPES = re.compile(
    "(resize|resize_as|set|as_strided|(un)?squeeze|t|transpose|swap\\w+|detach|requires_grad|rename)_$"
)


def has_saved_tensors_hooks() -> bool:
    return sys.modules["torch"]._C._autograd._top_saved_tensors_default_hooks(True) is not None


def ends_of(edges: Iterable[tuple[Any, int]], first_node: int) -> list[tuple[Any, int]]:
    """Where autograd's graph leaves the nodes that were made from `first_node` on: at leaves, and at older nodes."""
    pending, met = list(edges), set()
    ends: dict[tuple[Any, int], None] = {}
    while pending:
        node, _ = edge = pending.pop()
        if node is None or node in met:
            continue
        if not node.next_functions or node._sequence_nr() < first_node:
            ends[edge] = None
        else:
            met.add(node)
            pending += node.next_functions
    return list(ends)


def weights(roots: Iterable[Any]) -> list[Any]:
    """For a sum of outputs. Equal weights would cancel, in a softmax or a difference, and hide a fault.

    Each element's is in a fixed table of a prime length, since drawing them all would take as long as a backward pass.
    """
    found = []
    for number, root in enumerate(roots):
        table = _weights_table().to(root).roll(number)
        found.append(table.repeat(root.numel() // len(table) + 1)[: root.numel()].view(root.shape))
    return found


@functools.cache
def _weights_table() -> Any:
    torch = sys.modules["torch"]
    with torch.inference_mode(False):
        return torch.randn(4093, generator=torch.Generator().manual_seed(0), device="cpu", dtype=torch.float32)


def _has_own_history(journal: Journal, base: Any) -> bool:
    if base.grad_fn is None:
        return id(base) in journal.made
    return bool(base.grad_fn._sequence_nr() >= journal.first_node)


def _has_own_memory(tensor: Any) -> bool:
    """Whether nothing but a tensor, its base, and the handle that is made here holds the tensor's memory."""
    storage = tensor.untyped_storage()
    holders = sys.modules["torch"]._C._storage_Use_Count(storage._cdata)
    return bool(storage.resizable() and holders <= 2 + tensor._is_view())


def _needs_history(call: NativeCall) -> bool:
    torch = sys.modules["torch"]
    given = [*call.arguments, *call.keywords.values()]
    operands = [each for value in given for each in (value if type(value) in (list, tuple) else [value])]
    return torch.is_grad_enabled() and any(each.requires_grad for each in operands if isinstance(each, torch.Tensor))


def _save_with_version(journal: Journal, tensor: Any, save: Save) -> None:
    if not journal.is_first("elements", id(tensor)):
        return
    save(journal, tensor)
    if not tensor.is_inference():
        journal.on_undo(sys.modules["torch"]._C._autograd._unsafe_set_version_counter, (tensor,), (tensor._version,))


def writable(journal: Journal, call: NativeCall, value: Any, save: Save) -> Any:
    """Like writes.writable(). `save` saves a tensor's elements."""
    value = journal.current(value)
    if type(value) in (list, tuple):
        return type(value)(writable(journal, call, item, save) for item in value)
    if not isinstance(value, sys.modules["torch"].Tensor):
        return value
    is_statistic = bool(writes.UPDATES_STATISTICS.search(call.name))
    if is_statistic and value.requires_grad:
        return value  # A scale or a bias, which is only read.
    is_own = _has_own_history(journal, value._base if value._is_view() else value)
    if RESHAPES.match(call.name) or ("out" in call.keywords and value.numel() == 0):
        if is_own and id(value) in journal.made:
            return value
    elif is_own or is_statistic or not _needs_history(call):
        if not (is_own and value.layout == sys.modules["torch"].strided and _has_own_memory(value)):
            _save_with_version(journal, value, save)
        return value
    journal.has_cut_history |= _needs_history(call) or call.name == "requires_grad_"
    return writes.writable(journal, value)


def is_custom_functions_own(journal: Journal, call: NativeCall) -> bool:
    """Whether a call is the `apply` of an autograd.Function, whose `forward` is traced, or fills in its new context."""
    base = getattr(getattr(sys.modules.get("torch"), "_C", None), "_FunctionBase", ())
    if call.name == "apply":
        owner = getattr(call.function, "__self__", None)
        return isinstance(owner, type) and issubclass(owner, base)
    if call.name != "__setattr__" or len(call.arguments) < 3 or not issubclass(type(call.arguments[0]), base):
        return False
    if call.arguments[1] == "dirty_tensors" and not all(id(each) in journal.made for each in call.arguments[2]):
        journal.refuse("that would change the history of a tensor from before the call")
    return call.arguments[1] in vars(base)


def _save_gradient(journal: Journal, leaf: Any, save: Save) -> None:
    journal.save_through(vars(sys.modules["torch"]._C.TensorBase)["grad"], leaf)
    if leaf.grad is not None:
        _save_with_version(journal, leaf.grad, save)


def prepare_pass(journal: Journal, call: NativeCall, save: Save) -> None:
    """Saves the gradients that a backward pass will add to, and keeps the pass on this thread, where it is traced."""
    if call.name != "run_backward":
        return
    torch = sys.modules["torch"]
    _, outputs, _, keeps_graph, *_ = call.arguments
    accumulates = call.keywords.get("accumulate_grad")
    if accumulates and torch.distributed.is_available() and torch.distributed.is_initialized():
        journal.refuse("that would run a backward pass, which may send gradients to other processes")
    if accumulates or not keeps_graph:
        edges = [torch.autograd.graph.get_gradient_edge(each) if torch.is_tensor(each) else each for each in outputs]
        for node, _ in ends_of([edge[:2] for edge in edges], journal.first_node):
            if not hasattr(node, "variable"):
                journal.refuse("that would run a backward pass through tensors that were made before the call")
            if accumulates and id(node.variable) not in journal.made:
                unobserved(_save_gradient, journal, node.variable, save)
    journal.on_undo(torch._C._set_multithreading_enabled, torch._C._is_multithreading_enabled())
    torch._C._set_multithreading_enabled(False)
