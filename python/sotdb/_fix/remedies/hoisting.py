"""Work that is the same on every call, done once."""

import ast
import importlib.machinery
import inspect
import re
import sys
import types

from sotdb._fix import flow
from sotdb._fix.comparison import needs_gradient
from sotdb._fix.operations import LIBRARIES, METADATA, TRAITS, Reading, Trait, converted_array
from sotdb._fix.site import Proposal, Site, Unfit
from sotdb._fix.source import Edit
from sotdb._hints.syntax import FUNCTIONS, called_name, dotted_name

# Functions whose answer, for the same arguments, lasts as long as the process.
LOOKUPS = re.compile(
    r"importlib\.(util\.find_spec|metadata\.version)|inspect\.(signature|getfullargspec)|re\.compile|os\.cpu_count"
    r"|platform\.\w+|packaging\.version\.(parse|Version)|sysconfig\.get_\w+|struct\.calcsize|(torch|numpy)\.[fi]info"
)
IMMUTABLE = (bool, int, float, str, bytes, types.NoneType)
QUIET_STATEMENTS = (*FUNCTIONS, ast.ClassDef)


def _require_unconditional(site: Site, statement: ast.stmt) -> None:
    if any(isinstance(node, ast.Try) for node in site.source.ancestors(statement)):
        raise Unfit("it is inside a `try`, so it may be expected to fail")


def _is_quiet_module(name: str) -> bool:
    """Whether importing a module earlier cannot be noticed, and cannot fail where the function did not run."""
    if name.partition(".")[0] in sys.stdlib_module_names:
        return name not in ("this", "antigravity", "readline", "rlcompleter")
    if name.partition(".")[0] in ("torch", "numpy", "paddle"):
        return name.partition(".")[0] in sys.modules
    spec = importlib.machinery.PathFinder.find_spec(name) if "." not in name else None
    try:
        body = ast.parse(spec.loader.get_source(name)).body  # type: ignore[union-attr]
    except (AttributeError, ImportError, SyntaxError, TypeError):
        return False

    def is_quiet(node: ast.stmt) -> bool:
        if isinstance(node, ast.Import | ast.ImportFrom):
            return all(map(_is_quiet_module, _modules_of(node))) and name not in _modules_of(node)
        is_plain = isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr) and not any(
            isinstance(each, ast.Call) for each in ast.walk(node)
        )
        return is_plain or (isinstance(node, QUIET_STATEMENTS) and not node.decorator_list)

    return all(map(is_quiet, body))


def _modules_of(node: ast.Import | ast.ImportFrom) -> list[str]:
    return (
        [alias.name for alias in node.names]
        if isinstance(node, ast.Import)
        else ["." * node.level + (node.module or "")]
    )


def import_at_top(site: Site) -> Proposal | None:
    if not isinstance(node := site.line.statement, ast.Import | ast.ImportFrom):
        return None
    statement, source = site.statement, site.source
    _require_unconditional(site, statement)
    for module in _modules_of(node):
        if not _is_quiet_module(module):
            raise Unfit(f"importing `{module}` runs code, which would then run earlier")
    for name in flow.bound_names([statement]):
        is_same = any(ast.dump(each) == ast.dump(statement) for each in source.tree.body)
        if len(flow.bindings([site.function], name)) > 1 or (name in site.global_names and not is_same):
            raise Unfit(f"the name `{name}` has another meaning too")
    text = source.text[source.start(statement) : source.line_end(statement)]
    removal = Edit(source.path, source.line_starts[statement.lineno - 1], source.line_end(statement) + 1, "")
    if len(source.block_of(statement)) == 1:
        removal = source.replace(statement, "pass")
    return Proposal([source.insert(source.after_imports(), f"{text}\n"), removal], "import at the top of the file")


def _is_fixed_global(site: Site, name: str) -> bool:
    """Whether the top level binds a name once, above the function, and no other code binds it."""
    source, found = site.source, flow.bindings([site.source.tree], name)
    at_top = [node for node in found if source.statement_of(node) in source.tree.body and not isinstance(node, ast.arg)]
    declared = any(isinstance(node, ast.Global) and name in node.names for node in ast.walk(source.tree))
    if flow.bindings([site.scope], name) or declared:
        return False
    is_nested = any(flow.bindings([each], name) for each in source.ancestors(site.scope) if isinstance(each, FUNCTIONS))
    rebinds = [
        node for node in found if not any(isinstance(each, (*FUNCTIONS, ast.Lambda)) for each in source.ancestors(node))
    ]
    limit = flow.position(source.top_statement(site.line.statement))
    return not is_nested and (not found or (bool(at_top) and all(flow.position(node) < limit for node in rebinds)))


def _is_only_computed_with(site: Site, name: str) -> bool:
    """Whether every use of a global array in the file makes a new value from it, so that none can change it."""
    for read in flow.reads([site.source.tree], name):
        parent = site.source.parents[read]
        is_fresh_method = isinstance(parent, ast.Attribute) and (
            parent.attr in METADATA or Trait.MAY_ALIAS not in TRAITS.get(parent.attr, Trait.MAY_ALIAS)
        )
        if not (isinstance(parent, ast.BinOp | ast.Compare | ast.UnaryOp) or is_fresh_method):
            return False
    return True


def _lookup_name(site: Site, call: ast.Call) -> str:
    """`importlib.util.find_spec`, however the file calls it."""
    function = site.peek(call.func) if dotted_name(call.func) else None
    written = dotted_name(call.func) or ""
    root, _, rest = written.partition(".")
    by_module = f"{getattr(site.values.get(root), '__name__', root)}.{rest}"
    return (
        by_module
        if LOOKUPS.fullmatch(by_module)
        else f"{getattr(function, '__module__', '')}.{getattr(function, '__name__', '')}"
    )


def _is_constant(site: Site, node: ast.expr) -> bool:
    if isinstance(node, ast.Call):
        return bool(LOOKUPS.fullmatch(_lookup_name(site, node))) and all(
            _is_constant(site, each) for each in (node.func, *node.args, *(keyword.value for keyword in node.keywords))
        )
    if isinstance(node, ast.Constant):
        return True
    if dotted_name(node) is None or not _is_fixed_global(site, flow.root_name(node) or ""):
        return False
    value = site.peek(node)
    return (
        isinstance(value, IMMUTABLE)
        or inspect.isroutine(value)
        or isinstance(value, type)
        or type(value).__name__ == "dtype"
    )


def _settings(site: Site, call: ast.Call) -> list[str]:
    """The arguments of a lookup that code elsewhere could assign: attributes, and the globals of an imported file."""
    calls = (node for node in ast.walk(call) if isinstance(node, ast.Call))
    arguments = (each for node in calls for each in (*node.args, *(keyword.value for keyword in node.keywords)))
    found = []
    for name in filter(None, map(dotted_name, arguments)):
        root, value = site.values.get(name.partition(".")[0]), site.peek(name)
        package = root.__name__.partition(".")[0] if inspect.ismodule(root) else None
        is_definition = inspect.isroutine(value) or isinstance(value, type)
        is_fixed = (
            package in (*sys.stdlib_module_names, *LIBRARIES)
            if "." in name
            else is_definition or site.source.path == site.script
        )
        found += [] if is_fixed else [name]
    return found


def constant_at_top(site: Site) -> Proposal | None:
    source, statement = site.source, site.line.statement
    if not isinstance(site.scope, FUNCTIONS):
        return None
    for node in (node for node in site.nodes() if isinstance(node, ast.Call)):
        change, array = None, converted_array(node)
        names = {read.id for read in flow.reads([node])}
        if array is not None and names and all(_is_fixed_global(site, name) for name in names):
            reading = Reading(site)
            reading.read(array)
            if not reading.inputs or reading.parameters or any(map(needs_gradient, reading.inputs.values())):
                continue
            if source.path != site.script or not all(
                "." not in name and _is_only_computed_with(site, name) for name in reading.inputs
            ):
                change = f"a later change to `{min(reading.inputs)}` is no longer seen here"
        elif not _is_constant(site, node):
            continue
        elif settings := _settings(site, node):
            change = f"a later change to `{settings[0]}` is no longer seen here"
        _require_unconditional(site, statement)
        is_named = (
            isinstance(statement, ast.Assign) and statement.value is node and isinstance(statement.targets[0], ast.Name)
        )
        name = site.fresh((flow.bound_names([statement])[0] if is_named else called_name(node)).upper(), is_global=True)
        definition = source.insert_above(source.top_statement(statement), [f"{name} = {source.of(node)}", "", ""])
        return Proposal(
            [definition, source.replace(node, name)],
            f"compute `{source.of(node)[:50]}` once, outside the function",
            change,
        )
    return None
