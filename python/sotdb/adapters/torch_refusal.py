"""What happens in place of the adapters on a release of torch that is not supported.

Much of torch imports Dynamo without compiling anything, as an optimizer does. So the refusal waits for the first
compilation or export, and a program that uses only sotdb's own translator never meets it.
"""

import functools
from types import ModuleType
from typing import Any

from sotdb import _core
from sotdb.adapters import torch_releases

# By the translator's module: the owner and the name of a function that every translation calls.
ENTRIES = {"torch._dynamo": ("convert_frame", "_compile"), "torch.export._trace": (None, "_export")}

ADVICE = (
    "The program runs without stops or causes. You can still run it with TORCH_LOGS=graph_breaks,recompiles 2>run.log "
    "and read that with 'sotdb triage import run.log', or use sotdb's own translator with --capture FILE:QUALNAME."
)


@functools.cache
def _refuse() -> None:
    release, (oldest, *_, newest) = f"torch {torch_releases.version()}", torch_releases.RELEASES
    supported = f"sotdb supports torch {oldest} to {newest}"
    what, message = f"what {release} compiled, since {supported}", f"cannot debug {release}: {supported}. {ADVICE}"
    _core.refuse(what, message)


def attach(translator: ModuleType) -> None:
    if translator.__name__ not in ENTRIES:
        return
    part, name = ENTRIES[translator.__name__]
    owner = getattr(translator, part, None) if part else translator
    original = getattr(owner, name, None)
    if original is None:
        _refuse()
        return

    @functools.wraps(original)
    def refuse_first(*arguments: Any, **named: Any) -> Any:
        _refuse()
        return original(*arguments, **named)

    setattr(owner, name, refuse_first)
