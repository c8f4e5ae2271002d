"""What makes Paddle SOT break at a test for None, or skip a frame that has `with` or `try`."""

import ast

from sotdb._fix import flow
from sotdb._fix.comparison import require_same
from sotdb._fix.operations import Reading
from sotdb._fix.remedies.fences import jumps_of, require_movable
from sotdb._fix.site import Proposal, Site, Unfit, library_name
from sotdb._fix.source import Edit, operand
from sotdb._hints.syntax import FUNCTIONS, called_name, dotted_name


def none_test(site: Site) -> Proposal | None:
    if site.cause["reason"] != "tensor_tested_for_none" or site.line.branch is None:
        return None
    source, lines, edits = site.source, [], []
    for node in ast.walk(site.line.branch.test):
        if (
            isinstance(node, ast.Compare)
            and isinstance(node.left, ast.Name)
            and ast.unparse(node).endswith(" None")
            and len(node.ops) == 1
        ):
            if flow.is_bound(source, site.scope, site.statement, node.left.id):
                name = site.fresh(f"{'lacks' if isinstance(node.ops[0], ast.Is) else 'has'}_{node.left.id}")
                lines.append(f"{name} = {source.of(node)}")
                edits.append(source.replace(node, name))
    if not edits or isinstance(site.statement, ast.While) or source.is_elif(site.statement):
        return None
    return Proposal([source.insert_above(site.statement, lines), *edits], "test for None ahead of the branch")


def detach_for_no_grad(site: Site) -> Proposal | None:
    """Arrays that are only computed under `no_grad()` are the same arrays, detached."""
    block, source = site.line.statement, site.source
    if (
        not isinstance(block, ast.With)
        or [called_name(item.context_expr) for item in block.items] != ["no_grad"]
        or block.items[0].optional_vars
    ):
        return None
    reading, lines, names = Reading(site), [], []
    for statement in block.body:
        if (
            not isinstance(statement, ast.Assign)
            or len(statement.targets) != 1
            or not isinstance(target := statement.targets[0], ast.Name)
        ):
            raise Unfit("the block does more than compute arrays")
        reading.assign(target.id, statement.value)
        is_array = library_name(reading.values[target.id])
        if is_array and not reading.known[target.id].is_fresh and dotted_name(statement.value):
            raise Unfit(f"`{target.id}` is another name for an array, and keeps its gradient")
        text = source.of(statement.value)
        lines.append(f"{target.id} = {operand(text)}.detach()" if is_array else f"{target.id} = {text}")
        names.append(target.id)
    require_same(site, ast.unparse(block), "\n".join(lines), names, is_pure=True)
    return Proposal(
        [source.replace_statements([site.statement], lines)], "detach the results, in place of `with no_grad()`"
    )


def _in_function(site: Site, kind: type[ast.stmt]) -> list[Edit] | None:
    """Moves each block of a kind to a function at the top level. Paddle cannot break a graph inside a closure."""
    source, unit = site.source, site.source.indent_unit
    block = site.line.statement
    if not isinstance(block, kind) or not isinstance(site.scope, FUNCTIONS) or site.scope.name.endswith("_block"):
        return None
    is_last = site.scope.body[-1] is block
    returns = [node for node in ast.walk(block) if isinstance(node, ast.Return)]
    require_movable([block], may_return=is_last)
    if jumps_of(site, [block]) or any(isinstance(each, ast.Try | ast.With) for each in source.ancestors(block)):
        raise Unfit("the block is part of a loop's or a handler's control flow")
    if any(isinstance(each, FUNCTIONS) for each in source.ancestors(site.scope)) or any(
        isinstance(node, ast.Attribute) and node.attr.startswith("__") and not node.attr.endswith("__")
        for node in ast.walk(block)
    ):
        raise Unfit("the block uses names that belong to the code around the function")
    outputs = [name for name in flow.bound_names([block]) if site.later_reads([block], name)]
    bodies = [block.body, *(handler.body for handler in getattr(block, "handlers", ()))]  # type: ignore[attr-defined]
    unsure = [
        name
        for name in outputs
        if not all(
            isinstance(body[-1], ast.Raise) or any(flow.surely_binds(each, name) for each in body) for body in bodies
        )
    ]
    own = set(flow.bound_names([block]))
    read = [
        each.id
        for each in flow.reads([block])
        if flow.bindings([site.scope], each.id) and not flow.is_fed_within(source, each, block)
    ]
    inputs = [
        name
        for name in dict.fromkeys([*read, *unsure])
        if name in unsure or name not in own or flow.is_bound(source, site.scope, block, name)
    ]
    for name in inputs:
        if not flow.is_bound(source, site.scope, block, name):
            raise Unfit(f"`{name}` may have no value before the block")
    text = source.text[source.start(site.statement) : source.line_end(block)]
    if '"""' in text or "'''" in text:
        raise Unfit("the block has a string of several lines")
    name = site.fresh(f"_{site.scope.name.strip('_')}_{block.lineno}_block", is_global=True)
    call, result = f"{name}({', '.join(inputs)})", ", ".join(outputs)
    body = [*text.replace(f"\n{source.indent(block)}", "\n").split("\n"), *([f"return {result}"] if outputs else [])]
    definition = [f"def {call}:", *(unit + line if line else "" for line in body), "", ""]
    use = f"return {call}" if returns else f"{result} = {call}" if outputs else call
    return [
        source.insert_above(source.top_statement(block), definition),
        source.replace(block, use)._replace(end=source.line_end(block)),
    ]


def try_in_function(site: Site) -> Proposal | None:
    """Paddle follows a call into a function that has `try`, though it starts no frame of one."""
    edits = _in_function(site, ast.Try)
    return Proposal(edits, "move the `try` into a function, which Paddle inlines") if edits else None


def with_in_function(site: Site) -> Proposal | None:
    edits = _in_function(site, ast.With)
    return Proposal(edits, "move the `with` into a function, so that only that block runs eagerly") if edits else None
