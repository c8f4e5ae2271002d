"""A `deepcopy` whose plain fields are only read, or set, need not be deep."""

import ast
import copy
import inspect
import types
from typing import Any

from sotdb._fix import flow
from sotdb._fix.operations import METADATA, PYTHON_FUNCTIONS, TRAITS, is_pure_layer
from sotdb._fix.remedies.hoisting import IMMUTABLE
from sotdb._fix.site import ABSENT, Proposal, Site, Unfit
from sotdb._hints.syntax import called_name, dotted_name, nodes_in

Field = ast.Attribute | ast.Subscript


def _is_immutable(value: Any) -> bool:
    return all(map(_is_immutable, value)) if type(value) is tuple else isinstance(value, IMMUTABLE)


def _field_at(site: Site, read: ast.Name) -> Field:
    """The part of the copy that a use reaches: the first that is a plain value, or else the last."""
    field = site.source.parents[read]
    if not isinstance(field, Field) or field.value is not read:
        raise Unfit(f"the copy is passed on, at line {site.original_line(read)}, and may be changed there")
    while isinstance(outer := site.source.parents[field], Field) and outer.value is field:
        if _is_immutable(site.peek(field)):
            break
        field = outer
    return field


def _is_stored_directly(original: Any, field: Field) -> bool:
    """Whether a store goes into the object itself, and so not into a part that a shallow copy shares."""
    if not isinstance(field.value, ast.Name):
        return False
    if isinstance(field, ast.Subscript):
        return type(original) in (dict, list)
    setter = inspect.getattr_static(type(original), "__setattr__")
    is_plain = type(setter) is types.WrapperDescriptorType
    return is_plain and not hasattr(inspect.getattr_static(type(original), field.attr, None), "__set__")


def _may_change_objects(site: Site, node: ast.AST, name: str) -> bool:
    """Whether a piece of code could change a Python object other than the copy, which is called `name`."""
    if isinstance(node, ast.Call):
        is_known = called_name(node) in (*TRAITS, *METADATA, *PYTHON_FUNCTIONS, "range")
        return not is_known and not (dotted_name(node.func) and is_pure_layer(site.peek(node.func)))
    is_store = isinstance(node, Field) and not isinstance(node.ctx, ast.Load) and flow.root_name(node) != name
    return is_store or isinstance(node, ast.Yield | ast.YieldFrom | ast.Await)


def _require_plain_fields(site: Site, original: Any, fields: list[Field]) -> None:
    stored = {ast.unparse(field) for field in fields if not isinstance(field.ctx, ast.Load)}
    for field in fields:
        is_updated = isinstance(site.source.parents[field], ast.AugAssign)  # As a list is, in place, by `+=`.
        if not isinstance(field.ctx, ast.Load) and not _is_stored_directly(original, field):
            raise Unfit(f"a part of the copy is changed, at line {site.original_line(field)}")
        if isinstance(field.ctx, ast.Load) or is_updated:
            value = site.peek(ast.unparse(field))
            if not _is_immutable(value) and not (value is ABSENT and ast.unparse(field) in stored and not is_updated):
                raise Unfit(f"`{site.source.of(field)}` is no plain value, and may be changed")


def drop_deep_copy(site: Site) -> Proposal | None:
    source, statement = site.source, site.line.statement
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(args=[given], keywords=[]) as call):
            if (
                dotted_name(given) is None
                or called_name(call) != "deepcopy"
                or site.peek(call.func) is not copy.deepcopy
            ):
                return None
        case _:
            return None
    original, text, reads = site.value(given), source.of(given), site.later_reads([statement], name)
    if hasattr(type(original), "__deepcopy__"):
        raise Unfit(f"a {type(original).__name__} has its own way of being copied")
    with_copy = site.having({name: original})
    fields = [_field_at(with_copy, read) for read in reads]
    _require_plain_fields(with_copy, original, fields)

    start, end = flow.end_position(statement), max(map(flow.position, reads), default=(0, 0))
    meanwhile = [node for node in flow.later(source, statement) if flow.position(node) <= end]
    is_contained = set(reads) <= set(nodes_in(meanwhile)) and all(start <= flow.position(read) for read in reads)
    may_change = not is_contained or any(_may_change_objects(site, node, name) for node in nodes_in(meanwhile))
    if not may_change and all(isinstance(field.ctx, ast.Load) for field in fields):
        return Proposal([source.replace(call, text)], "read the original, since the copy is never changed")
    inner = next((field.value for field in fields if not isinstance(field.value, ast.Name)), None)
    change = f"a change to `{source.of(inner)}` of the original is now seen" if inner and may_change else None
    shallow = f"dict({text})" if type(original) is dict else f"{site.module('copy')}.copy({text})"
    return Proposal([source.replace(call, shallow)], "make a shallow copy, since only plain fields are used", change)
