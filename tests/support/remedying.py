"""Asks the remedies about one line, with no translator, and compares a function with its patched form."""

import contextlib
import io
import itertools
import logging
import pickle
import sys
import warnings
from pathlib import Path

from sotdb._fix import probe, remedies
from sotdb._fix.patches import Patch
from sotdb._fix.site import Proposal, Site

BREAK = {
    "event": "BreakGraphError",
    "reason": "data_dependent_branch",
    "translator": "dynamo",
    **dict.fromkeys(("message", "detail", "hint", "source", "old", "dimension", "column")),
    "function": "f",
    "count": 1,
    "eager": [],
    "stack": [],
}
_numbers = itertools.count()


def load(text, path="<patched>"):
    names = {"__name__": "program"}
    exec(compile(text, str(path), "exec"), names)
    return names


class Program:
    """The text of a module whose line `# here` has a cause. `use` gets the module's names, and reaches that line."""

    def __init__(self, folder, text, use, **cause):
        self.text, self.path = text, Path(folder, f"program_{next(_numbers)}.py")
        self.path.write_text(text)
        line = next(number for number, row in enumerate(text.splitlines(), 1) if "# here" in row)
        cause = BREAK | {"file": str(self.path), "line": line} | cause
        cause["eager"] = [cause] * len(cause["eager"])
        site, found = Site(cause, Patch(), str(self.path)), self.path.with_suffix(".answers")
        probe._probe = probe.Probe([site], str(found))
        try:
            with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
                use(load(site.patch.plus(probe.edits_for([site])).text(str(self.path)), self.path))
        finally:
            probe._probe = None
        self.answers = remedies.consult(site, with_values=False) | (
            pickle.loads(found.read_bytes())[0] if found.exists() else {}
        )
        assert not any("sotdb failed" in each for each in self.reasons()), (text, self.reasons())

    def reasons(self):
        return [answer for answer in self.answers.values() if isinstance(answer, str)]

    def safe(self):
        """The names of the remedies that claim to change nothing."""
        return [name for name, answer in self.answers.items() if isinstance(answer, Proposal) and not answer.change]

    def patched(self, remedy):
        assert isinstance(self.answers.get(remedy), Proposal), self.answers
        return Patch().plus(self.answers[remedy].edits).text(str(self.path))


def _plain(value):
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    if hasattr(value, "dtype"):
        return {"dtype": str(value.dtype), "shape": tuple(value.shape), "values": value.reshape([-1]).tolist()}
    return value


def behaviour(function, *arguments):
    """All that a call does, as plain data. The call gets copies of the tensors."""
    torch = sys.modules["torch"]
    copies = [
        each.detach().clone().requires_grad_(each.requires_grad) if torch.is_tensor(each) else each
        for each in arguments
    ]
    said, seen = io.StringIO(), {}
    handler = logging.StreamHandler(said)
    logging.root.addHandler(handler)
    torch.manual_seed(1)
    with contextlib.redirect_stdout(said), warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda message, *rest: print("warning:", message)
        try:
            result = function(*copies)
            seen["result"] = _plain(result)
            if getattr(result, "requires_grad", False):
                result.sum().backward()
        except Exception as error:
            seen["raised"] = type(error).__name__
    logging.root.removeHandler(handler)
    tensors = [each for each in copies if torch.is_tensor(each)]
    gradients = [None if each.grad is None else _plain(each.grad) for each in tensors]
    return seen | {
        "said": said.getvalue(),
        "inputs": _plain(tensors),
        "gradients": gradients,
        "draw": torch.rand([]).item(),
    }


def agree(one, other):
    """Equality of plain data, but for rounding."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(agree(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(agree, one, other))
    if type(one) is float and type(other) is float:
        return (
            one == other
            or (one != one and other != other)
            or abs(one - other) <= 1e-4 * max(1, min(abs(one), abs(other)))
        )
    return type(one) is type(other) and one == other
