"""Numbers that only meet arrays, and so can be arrays themselves."""

import ast
import os
from collections.abc import Iterator
from types import FrameType
from typing import Any

from sotdb._fix import flow
from sotdb._fix.comparison import require_same
from sotdb._fix.operations import cast, converted_array, written_in_place
from sotdb._fix.site import Proposal, Site, Unfit, dtype_name, is_floating, library_name
from sotdb._fix.source import operand
from sotdb._fix.uses import Uses, array_template
from sotdb._hints.syntax import called_name


def _conversions(site: Site) -> Iterator[tuple[ast.Call, ast.expr, Any]]:
    """Each call on the line that takes the number out of an array, with the array's expression and value."""
    for node in site.nodes():
        array = converted_array(node)
        if isinstance(node, ast.Call) and array and not converted_array(site.source.parents[node]):
            if library_name(value := site.peek(array)):
                yield node, array, value


def _as_array(site: Site, uses: Uses, call: ast.Call, array: ast.expr, value: Any) -> str:
    """The text of an array that stands for the number: with no gradient, and beyond the reach of later writes."""
    library = library_name(value)
    names = {called_name(node) for node in ast.walk(call) if converted_array(node) is array}
    if "bool" in names or ("int" in names and is_floating(value)):
        raise Unfit(f"`{site.source.of(call)}` does more than take the number out")
    text = operand(site.source.of(array)) + (".reshape([])" if value.ndim else "")
    text += ".detach()" if library != "numpy" and is_floating(value) else ""
    dtype = uses.dtype(is_whole=not is_floating(value) and "float" not in names)
    if dtype != dtype_name(value):
        return cast(text, library, dtype)
    if not isinstance(array, ast.Call | ast.BinOp) and written_in_place(site, [site.scope]):
        return text + (".copy()" if library == "numpy" else ".clone()")
    return text


def keep_as_array(site: Site) -> Proposal | None:
    found = list(_conversions(site))
    if not found or (site.line.branch is not None and not isinstance(site.line.branch, ast.IfExp)):
        return None
    source, uses = site.source, Uses(site, [site.line.statement])
    for call, _, _ in found:
        uses.follow(call)
    edits = [source.replace(call, _as_array(site, uses, call, array, value)) for call, array, value in found]
    if site.in_lambda:
        old, new = (source.of(site.in_lambda.body, each) for each in ([], edits + uses.edits))
        require_same(site, f"return {old}", f"return {new}", is_pure=False)
    else:
        uses.compare(edits)
    return Proposal(edits + uses.edits, f"keep `{source.of(found[0][1])}` as an array")


def _caller(site: Site) -> FrameType | None:
    frame = site.frame.f_back if site.frame else None
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in ("torch", "paddle"):
        frame = frame.f_back
    return frame if frame and os.path.isfile(frame.f_code.co_filename) else None


def _argument(site: Site, name: str) -> tuple[Site, ast.expr] | None:
    """The user's call in progress, and what it passes for a parameter of the site's function."""
    frame = _caller(site)
    if frame is None:
        return None
    caller = site.elsewhere(os.path.realpath(frame.f_code.co_filename), frame.f_lineno)
    signature = site.function.args
    parameters = [each.arg for each in (*signature.posonlyargs, *signature.args) if each.arg != "self"]
    for call in caller.nodes():
        if isinstance(call, ast.Call) and not any(isinstance(each, ast.Starred) for each in call.args):
            given = dict(zip(parameters, call.args)) | {each.arg: each.value for each in call.keywords}
            seen = site.peek(given[name], {**frame.f_globals, **frame.f_locals}) if name in given else None
            if type(seen) is float and seen == site.values[name]:
                return caller, given[name]
    return None


def pass_as_array(site: Site) -> Proposal | None:
    """For a float that changes from call to call. The caller makes the array, so that no guard sees the number."""
    name = site.cause["source"] or ""
    if site.cause["reason"] != "value_changed" or type(site.values.get(name)) is not float or site.in_lambda:
        return None
    if list(map(type, flow.bindings([site.function], name))) != [ast.arg] or not (argument := _argument(site, name)):
        return None
    uses = Uses(site, [site.line.statement])
    for read in flow.reads([site.function], name):
        uses.follow(read)
    dtype, library = uses.dtype(is_whole=False), library_name(uses.partners[0]) or ""
    if uses.edits or flow.is_shared(site.function, name):
        raise Unfit(f"`{name}` is needed as a Python value")
    uses.compare([], opening=f"{name} = {array_template(site, library, dtype).format(name)}")
    site.begin()
    caller, node = argument
    edit = caller.source.replace(node, array_template(caller, library, dtype).format(caller.source.of(node)))
    return Proposal([*caller.imports, edit], f"pass `{name}` as an array")
