"""The `fix` command: the remedies for one event, judged on the values at the stop."""

import math
import os
import sys
from typing import Any

from sotdb._core import Placeholder
from sotdb._debugger.traced_array import TracedArray
from sotdb._fix import patches, remedies
from sotdb._fix.operations import LIBRARIES
from sotdb._fix.patches import Patch
from sotdb._fix.remedies import BY_NAME, Kind
from sotdb._fix.rows import with_real_paths
from sotdb._fix.site import Proposal, Site, Unfit, Values

UNTRIED = "It has not been tried under the framework."


def _example(traced: TracedArray) -> Any:
    """An array like one that is only being traced, with contents that take nothing from a random stream."""
    metadata = vars(traced)
    shape = [int(size) for size in traced.shape]
    is_paddles = "stop_gradient" in metadata
    library = sys.modules["paddle" if is_paddles else "torch"]
    contents = (library.arange(math.prod(shape)) % 2).reshape(shape)
    dtype = str(metadata["dtype"]).rpartition(".")[2].lower()
    contents = contents + 0.5 if "float" in dtype else contents
    if not is_paddles:
        return contents.to(metadata.get("device"), metadata["dtype"]).requires_grad_(
            metadata.get("requires_grad", False)
        )
    contents = contents.astype(dtype)
    contents.stop_gradient = metadata["stop_gradient"]
    return contents


def _with_examples(values: Values) -> Values:
    found = {}
    for name, value in values.items():
        try:
            found[name] = _example(value) if issubclass(type(value), TracedArray) else value
        except (KeyError, TypeError, ValueError, RuntimeError):  # A size comes from data, or this is a recording.
            continue
    return {name: value for name, value in found.items() if not issubclass(type(value), Placeholder)}


def remedies_for(cause: dict[str, Any], variables: tuple[Values, Values] | None) -> dict[str, Any]:
    """`variables` has the globals and the locals at the cause's line, if the program is stopped there."""
    patches.original.cache_clear()  # The file may have been edited since the last time.
    script = getattr(sys.modules["__main__"], "__file__", None)
    try:
        site = Site(with_real_paths(cause), Patch(), script and os.path.realpath(script))
    except Unfit as reason:
        return {"remedies": [], "notes": [str(reason)]}
    answers, notes, inputs = remedies.consult(site, with_values=False), [], "copies of the real values"
    if variables is None:
        notes.append("most remedies need the line's values; stop at the event, or run 'sotdb fix'")
    else:
        imported = {
            name: sys.modules[name]
            for name in LIBRARIES
            if site.source.name_of_module(name) == name and name in sys.modules
        }
        values = variables[0] | imported | variables[1]  # A translator may show only the globals that it has read.
        site.values, site.global_names = _with_examples(values), set(variables[0])
        if any(issubclass(type(value), TracedArray) for value in variables[1].values()):
            inputs = "arrays of the traced shapes and dtypes"
        answers |= remedies.consult(site, with_values=True)
    proposals = {name: answer for name in BY_NAME if isinstance(answer := answers.get(name), Proposal)}
    listed = [
        {
            "summary": proposal.summary,
            "change": proposal.change,
            "contains": BY_NAME[name].kind == Kind.FENCE,
            "basis": f"Its conditions hold for {inputs}. {UNTRIED}" if BY_NAME[name].needs_values else UNTRIED,
            "patch": site.patch.plus(proposal.edits).as_data(proposal.summary),
        }
        for name, proposal in proposals.items()
        if not BY_NAME[name].is_second_choice
    ]
    notes += [answer for name in BY_NAME if isinstance(answer := answers.get(name), str)]
    if not listed and not notes:
        notes.append("none is known for a cause of this kind at such a line")
    return {"remedies": sorted(listed, key=lambda each: bool(each["change"])), "notes": list(dict.fromkeys(notes))}
