"""Where a function binds and reads its names. Each answer errs on the side of refusing a remedy."""

import ast
from collections.abc import Iterator, Sequence

from sotdb._fix.source import Source
from sotdb._hints.syntax import FUNCTIONS, called_name, nodes_in

LOOPS = (ast.For, ast.While)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
CLOSURES = (*FUNCTIONS, ast.Lambda, ast.ClassDef, ast.GeneratorExp)


def position(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def end_position(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)


def _name_bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.arg):
        return node.arg
    return getattr(node, "name", None) or getattr(node, "rest", None)


def bindings(trees: Sequence[ast.AST], name: str) -> list[ast.AST]:
    """Every node that binds or deletes a name, parameters included."""
    return [node for node in nodes_in(trees) if _name_bound_by(node) == name]


def own_bindings(scope: ast.AST, name: str) -> list[ast.AST]:
    """Those that bind the scope's own variable, and not a namesake in an inner function, class or comprehension."""
    found: list[ast.AST] = []
    for child in ast.iter_child_nodes(scope):
        if isinstance(scope, ast.comprehension) and child is scope.target:
            continue
        found += [child] if _name_bound_by(child) == name else []
        found += [] if isinstance(child, (*FUNCTIONS, ast.Lambda, ast.ClassDef)) else own_bindings(child, name)
    return found


def bound_names(trees: Sequence[ast.AST]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(_name_bound_by, sorted(nodes_in(trees), key=position)))))


def reads(trees: Sequence[ast.AST], name: str | None = None) -> list[ast.Name]:
    """In the order of the text. The target of `x += 1` is read too."""
    found = [node for node in nodes_in(trees) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    found += [
        node.target for node in nodes_in(trees) if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name)
    ]
    return sorted((node for node in found if name in (None, node.id)), key=position)


def is_shared(scope: ast.AST, name: str) -> bool:
    """Whether code outside the function's own statements can see the variable."""
    if not isinstance(scope, FUNCTIONS):
        return True
    inner = [node for node in ast.walk(scope) if isinstance(node, (*FUNCTIONS, ast.Lambda)) and node is not scope]
    declared = any(isinstance(node, ast.Global | ast.Nonlocal) and name in node.names for node in ast.walk(scope))
    inspects = any(
        called_name(node) in ("locals", "vars") and not getattr(node, "args", ()) for node in ast.walk(scope)
    )
    return declared or inspects or any(reads([each], name) and not bindings([each], name) for each in inner)


def surely_binds(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, ast.If):
        return all(any(surely_binds(each, name) for each in arm) for arm in (statement.body, statement.orelse))
    if isinstance(statement, ast.With):
        return any(surely_binds(each, name) for each in statement.body)
    if isinstance(statement, ast.Assign):
        return bool(bindings(statement.targets, name))
    is_binding = isinstance(statement, ast.Import | ast.ImportFrom | ast.AugAssign) or getattr(statement, "value", None)
    return bool(is_binding and bindings([getattr(statement, "target", statement)], name))


def earlier(source: Source, statement: ast.stmt) -> Iterator[ast.stmt]:
    """The statements of the function that have surely begun before this one, the latest first."""
    for node in (statement, *source.ancestors(statement)):
        if isinstance(node, (*FUNCTIONS, ast.Module)):
            return
        if isinstance(node, ast.stmt):
            block = source.block_of(node)
            yield from reversed(block[: block.index(node)])


def later(source: Source, statement: ast.stmt) -> list[ast.stmt]:
    block = source.block_of(statement)
    return block[block.index(statement) + 1 :]


def is_bound(source: Source, scope: ast.AST, statement: ast.stmt, name: str) -> bool:
    """Whether a name has a value at a statement on every path. One that the function never binds counts as a global."""
    found = own_bindings(scope, name)
    if not found or any(isinstance(node, ast.arg) for node in found):
        return True
    loops = [node.target for node in source.ancestors(statement) if isinstance(node, ast.For)]
    return bool(bindings(loops, name)) or any(surely_binds(each, name) for each in earlier(source, statement))


def loops_around(source: Source, node: ast.AST) -> list[ast.For | ast.While]:
    """Those of the node's own function, the innermost first."""
    found = []
    for each in source.ancestors(node):
        if isinstance(each, (*FUNCTIONS, ast.Lambda)):
            break
        if isinstance(each, LOOPS):
            found.append(each)
    return found


def is_fed_within(source: Source, read: ast.Name, region: ast.AST) -> bool:
    """Whether a read surely gets a value that was bound earlier in the same pass through `region`."""
    inside = set(ast.walk(region))
    for node in source.ancestors(read):
        targets = [
            each.target
            for each in (node, *getattr(node, "generators", ()))
            if isinstance(each, ast.For | ast.comprehension)
        ]
        if node in inside and bindings(targets, read.id):
            return True
    return any(each in inside and surely_binds(each, read.id) for each in earlier(source, source.statement_of(read)))


def later_reads(source: Source, scope: ast.AST, region: Sequence[ast.stmt], name: str) -> list[ast.Name]:
    """The reads that may get a value which `region` binds, after `region` has ended."""
    rest = later(source, region[-1])
    for index, statement in enumerate(rest):
        if any(isinstance(node, ast.Break | ast.Continue) for node in ast.walk(statement)):
            break
        if surely_binds(statement, name) and not any(isinstance(each, ast.Try) for each in source.ancestors(statement)):
            return reads(rest[: index + 1], name)
    loops, end = loops_around(source, region[0]), end_position(region[-1])
    following = [node for node in reads([scope], name) if position(node) >= end]
    repeated = [node for node in reads(loops[-1:], name) if position(node) < end]
    return following + [node for node in repeated if not is_fed_within(source, node, loops[-1])]


def definition(source: Source, statement: ast.stmt, name: str) -> ast.Assign | None:
    """The plain assignment whose value a name surely has at a statement."""
    for each in earlier(source, statement):
        if bindings([each], name):
            repeats = [loop for loop in loops_around(source, statement) if loop not in loops_around(source, each)]
            is_plain = isinstance(each, ast.Assign) and [type(target) for target in each.targets] == [ast.Name]
            return each if isinstance(each, ast.Assign) and is_plain and not bindings(repeats, name) else None
    return None


def written_in_place(trees: Sequence[ast.AST]) -> set[str]:
    """The names at the root of whatever the code visibly changes in place."""
    targets: list[ast.AST] = []
    for node in nodes_in(trees):
        if isinstance(node, ast.AugAssign):
            targets.append(node.target)
        elif isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            targets.append(node)
        elif isinstance(node, ast.Call):
            name = called_name(node)
            if (name.endswith("_") and not name.endswith("__")) or name in ("fill", "sort", "put", "copyto"):
                targets += [node.func, *node.args[:1]]
            targets += [each.value for each in node.keywords if each.arg == "out"]
            targets += node.args[:1] if any(each.arg == "inplace" for each in node.keywords) else []
    return set(filter(None, map(root_name, targets)))


def root_name(node: ast.AST) -> str | None:
    """`x` for `x.a[0].b()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None
