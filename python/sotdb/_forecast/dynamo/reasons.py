"""Dynamo's types of break that the rules forecast, as the installed release words and explains them."""

import functools
import json
import re
from pathlib import Path
from typing import Any

import torch._dynamo

from sotdb._forecast.table import Break
from sotdb.adapters.dynamo_words import reason_of_break

BRANCH = "Data-dependent branching"
ITEM = "Unsupported Tensor.item() call with capture_scalar_outputs=False"
DATA_OPERATOR = "Data dependent operator"
SHAPE_OPERATOR = "Dynamic shape operator"
NO_FAKE_KERNEL = "Operator does not support running with fake tensors"
NOT_A_TENSOR = "torch.* op returned non-Tensor"
NOT_A_PROXY = "Failed to convert args/kwargs to proxy"
BUILTIN = "Failed to trace builtin operator"
SKIPPED_FUNCTION = "Attempted to call function marked as skipped"
SKIPPED_METHOD = "Attempted to inline function marked as skipped"
METHOD = "Unsupported method call"
FUNCTION = "Unsupported function call"
LOGGER = "logging.Logger method not supported for non-export cases"
CONTEXT_MANAGER = "Unsupported context manager"
NUMPY_FUNCTION = "attempted to trace numpy function unsupported by PyTorch"

UNGUARDABLE = "size_from_data"  # A reason, since Dynamo has no type for it.


@functools.cache
def _registry() -> dict[str, tuple[str, dict[str, Any]]]:
    """For each type of break, its number and its entry."""
    path = Path(torch._dynamo.__file__).with_name("graph_break_registry.json")
    entries = json.loads(path.read_bytes()) if path.exists() else {}
    return {versions[0]["Gb_type"]: (number, versions[0]) for number, versions in entries.items()}


@functools.cache
def _words(kind: str) -> Break:
    """The registry has each text as its source does, so those that are not plain text are left out."""
    number, entry = _registry().get(kind, ("", {}))
    texts = [entry.get("Explanation", ""), *entry.get("Hints", ())]
    explanation, *advice = (text if " " in text and not re.search(r'[{}]|^f?"', text) else None for text in texts)
    link = f"https://meta-pytorch.github.io/compile-graph-break-site/gb/{number.lower()}.html" if number else None
    return Break(reason_of_break(kind), kind, explanation, "\n".join(filter(None, [*advice, link])) or None)


def broken(kind: str, detail: str | None = None, **more: Any) -> Break:
    words = _words(kind)
    return words._replace(detail=detail or words.detail, **more)


def unguardable(subject: Any = None) -> Break:
    """Where Dynamo keeps a tensor's contents as a symbol, and then needs the symbol's value."""
    return Break(UNGUARDABLE, "Could not guard on data-dependent expression", subject=subject)


def reads_data(operator: str, subject: Any = None) -> Break:
    detail = f"Operator `{operator}` has a non-Tensor output whose value is dependent on the data of Tensor inputs."
    return broken(DATA_OPERATOR, detail, subject=subject)
