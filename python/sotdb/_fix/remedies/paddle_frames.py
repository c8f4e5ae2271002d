"""What makes Paddle SOT break at a test for None, or skip a frame that has `with` or `try`."""

import ast

from sotdb._fix import flow
from sotdb._fix.comparison import require_same
from sotdb._fix.operations import Reading
from sotdb._fix.remedies.fences import jumps_of, require_movable
from sotdb._fix.site import Proposal, Site, Unfit, library_name
from sotdb._fix.source import Edit, operand
from sotdb._hints.syntax import FUNCTIONS, called_name

Block = ast.With | ast.Try


def none_test(site: Site) -> Proposal | None:
    branch, source, lines, edits = site.line.branch, site.source, [], []
    if site.cause["reason"] != "tensor_tested_for_none" or not isinstance(branch, ast.If | ast.IfExp):
        return None
    for node in ast.walk(branch.test):
        match node:
            case ast.Compare(ast.Name(id=tested), [ast.Is() | ast.IsNot() as operator], [ast.Constant(value=None)]):
                if flow.is_bound(source, site.scope, site.statement, tested):
                    name = site.fresh(f"{'lacks' if isinstance(operator, ast.Is) else 'has'}_{tested}")
                    lines.append(f"{name} = {source.of(node)}")
                    edits.append(source.replace(node, name))
    if not edits or source.is_elif(site.statement):
        return None
    return Proposal([source.insert_above(site.statement, lines), *edits], "test for None ahead of the branch")


def _detached(site: Site, reading: Reading, statement: ast.stmt) -> str:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            reading.assign(name, value)
            if not library_name(reading.values[name]):
                return site.source.of(statement)
            if reading.known[name].is_fresh:
                return f"{name} = {operand(site.source.of(value))}.detach()"
    raise Unfit("the block does more than compute new arrays")


def detach_for_no_grad(site: Site) -> Proposal | None:
    """Arrays that are only computed under `no_grad()` are the same arrays, detached."""
    block, reading = site.line.statement, Reading(site)
    if not isinstance(block, ast.With) or [called_name(item.context_expr) for item in block.items] != ["no_grad"]:
        return None
    lines = [_detached(site, reading, statement) for statement in block.body]
    require_same(site, ast.unparse(block), "\n".join(lines), flow.bound_names([block]), is_pure=True)
    edit = site.source.replace_statements([site.statement], lines)
    return Proposal([edit], "detach the results, in place of `with no_grad()`")


def _require_separable(site: Site, block: Block) -> None:
    source = site.source
    require_movable(block, may_return=site.function.body[-1] is block)
    if jumps_of(site, [block]) or any(isinstance(each, Block) for each in source.ancestors(block)):
        raise Unfit("the block is part of a loop's or a handler's control flow")
    names = [node.attr for node in ast.walk(block) if isinstance(node, ast.Attribute)]
    is_private = any(name.startswith("__") and not name.endswith("__") for name in names)
    if is_private or any(isinstance(each, FUNCTIONS) for each in source.ancestors(site.scope)):
        raise Unfit("the block uses names that belong to the code around the function")


def _inputs(site: Site, block: Block, outputs: list[str]) -> list[str]:
    """The variables that the block reads, and the outputs that it may leave as they were."""
    paths = [block.body, *(handler.body for handler in getattr(block, "handlers", ()))]
    paths = [path for path in paths if not isinstance(path[-1], ast.Raise)]
    unsure = [
        name for name in outputs if not all(any(flow.surely_binds(each, name) for each in path) for path in paths)
    ]
    own = [read for read in flow.reads([block]) if flow.bindings([site.scope], read.id)]
    read = [each.id for each in own if not flow.is_fed_within(site.source, each, block)]
    is_bound = {name: flow.is_bound(site.source, site.scope, block, name) for name in (*read, *unsure)}
    for name in (name for name, found in is_bound.items() if not found):
        if name in unsure or len(flow.bindings([site.scope], name)) > len(flow.bindings([block], name)):
            raise Unfit(f"`{name}` may have no value before the block")
    return [name for name, found in is_bound.items() if found]


def _in_function(site: Site, block: Block) -> list[Edit]:
    """Moves a block to a function at the top level, since Paddle cannot break a graph inside a closure."""
    _require_separable(site, block)
    source, unit = site.source, site.source.indent_unit
    outputs = [name for name in flow.bound_names([block]) if site.later_reads([block], name)]
    name = site.fresh(f"_{site.function.name.strip('_')}_block", is_global=True)
    call, result = f"{name}({', '.join(_inputs(site, block, outputs))})", ", ".join(outputs)
    body = [*source.dedented(site.statement).split("\n"), *([f"return {result}"] if outputs else [])]
    definition = [f"def {call}:", *(line and unit + line for line in body), "", ""]
    if any(isinstance(node, ast.Return) for node in ast.walk(block)):
        call = f"return {call}"
    elif outputs:
        call = f"{result} = {call}"
    return [source.insert_above(source.top_statement(block), definition), source.replace_to_line_end(block, call)]


def try_in_function(site: Site) -> Proposal | None:
    """Paddle follows a call into a function that has `try`, though it starts no frame of one."""
    if not isinstance(block := site.line.statement, ast.Try):
        return None
    return Proposal(_in_function(site, block), "move the `try` into a function, which Paddle inlines")


def with_in_function(site: Site) -> Proposal | None:
    if not isinstance(block := site.line.statement, ast.With):
        return None
    return Proposal(_in_function(site, block), "move the `with` into a function, so that only that block runs eagerly")
