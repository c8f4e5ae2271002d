"""Sizes that take a detour, through a Python list, NumPy or an array, on which they lose their symbol."""

import ast
import math
from collections.abc import Iterable, Iterator

from sotdb._fix import flow
from sotdb._fix.comparison import require_same
from sotdb._fix.operations import only_computes
from sotdb._fix.site import ABSENT, Proposal, Site, Unfit, is_number, library_name
from sotdb._fix.source import Edit, operand, renamed
from sotdb._hints.breaks import TAKES_SIZES
from sotdb._hints.syntax import MOST_ASSIGNMENTS, called_name, dotted_name, nodes_in

MORE_TAKE_SIZES = "int interpolate as_strided tile new_zeros new_ones new_full new_empty".split()
DEEPEST = 12  # How far a value is followed.
FROM_LIST = ("tensor", "as_tensor", "to_tensor", "array", "asarray")


def _module_of(site: Site, call: ast.Call) -> str:
    """`torch` for `torch.f()`, under whatever name the file has it."""
    owner = call.func.value if isinstance(call.func, ast.Attribute) else None
    return str(getattr(site.values.get(owner.id), "__name__", "")) if isinstance(owner, ast.Name) else ""


def _conversions(site: Site) -> Iterator[tuple[ast.Call, ast.expr, ast.Assign | None]]:
    """Each call that makes an array of a list, the list's expression, and the statement above that names the list."""
    source, statement = site.source, site.line.statement
    below = flow.later(source, statement)[:1] if isinstance(statement, ast.Assign) and not site.in_lambda else []
    for call in (*site.nodes(), *nodes_in(below)):
        if not isinstance(call, ast.Call) or called_name(call) not in FROM_LIST or len(call.args) != 1:
            continue
        own, items = source.statement_of(call), call.args[0]
        made = flow.definition(source, own, items.id) if isinstance(items, ast.Name) else None
        if made is None and own is statement:
            yield call, items, None
        elif made and isinstance(items, ast.Name) and flow.later(source, made)[:1] == [own] and source.starts_line(own):
            if site.later_reads([made], items.id) == [items]:
                yield call, made.value, made


def _range_of(node: ast.expr) -> ast.Call | None:
    if isinstance(node, ast.Call) and called_name(node) in ("list", "tuple") and len(node.args) == 1:
        return _range_of(node.args[0])
    if isinstance(node, ast.List) and len(node.elts) == 1 and isinstance(node.elts[0], ast.Starred):
        return _range_of(node.elts[0].value)
    return node if isinstance(node, ast.Call) and dotted_name(node.func) == "range" and len(node.args) < 3 else None


def _is_linear(site: Site, node: ast.expr, name: str) -> bool:
    """Whether arithmetic on an int gives, element by element, what it gives on an array, and cannot raise."""
    if isinstance(node, ast.BinOp):
        divides = (
            isinstance(node.op, ast.FloorDiv | ast.Mod)
            and isinstance(node.right, ast.Constant)
            and bool(node.right.value)
        )
        return (
            (divides or isinstance(node.op, ast.Add | ast.Sub | ast.Mult))
            and _is_linear(site, node.left, name)
            and _is_linear(site, node.right, name)
        )
    return dotted_name(node) == name or (only_computes(site, node) and type(site.peek(node)) is int)


def _as_array(site: Site, items: ast.expr, module: str, options: str) -> tuple[str, str] | None:
    """An array of the items of a list, and the test that the list is not empty."""
    source = site.source
    if isinstance(items, ast.BinOp) and isinstance(items.op, ast.Mult) and isinstance(items.left, ast.List):
        if (
            len(items.left.elts) == 1
            and only_computes(site, *items.left.elts, items.right)
            and is_number(site.value(items.left.elts[0]))
        ):
            count = source.of(items.right)
            return f"{module}.full([{count}], {source.of(items.left.elts[0])}{options})", f"{operand(count)} > 0"
    element, name = None, ""
    if isinstance(items, ast.ListComp) and len(items.generators) == 1 and not items.generators[0].ifs:
        element, name, items = items.elt, dotted_name(items.generators[0].target) or "", items.generators[0].iter
    span = _range_of(items)
    if span is None or not only_computes(site, *span.args):
        return None
    if element is not None and not (flow.reads([element], name) and _is_linear(site, element, name)):
        raise Unfit(f"`{source.of(element)}` is more than arithmetic on whole numbers")
    bounds = [source.of(each) for each in span.args]
    is_plain = element is None or dotted_name(element) == name
    text = f"{module}.arange({', '.join(bounds)}{options})"
    if not is_plain and "dtype" in options:
        raise Unfit("the list is computed in whole numbers, and then converted")
    return text if is_plain or element is None else renamed(
        source.of(element), {name: text}
    ), f"{bounds[-1]} > {bounds[0] if len(bounds) > 1 else 0}"


def arange_for_list(site: Site) -> Proposal | None:
    source = site.source
    for call, items, made in _conversions(site):
        module = flow.root_name(call) or ""
        options = "".join(f", {source.of(each)}" for each in call.keywords)
        found = _as_array(site, items, module, options)
        if (
            found is None
            or not _module_of(site, call)
            or any(each.arg not in ("dtype", "device") for each in call.keywords)
        ):
            continue
        # An empty list makes a floating array, which arange() does not.
        text = f"{found[0]} if {found[1]} else {source.of(call.func)}([]{options})"
        old = f"{source.of(call.func)}({source.of(items)}{options})"
        edits = [source.remove(made)] if made else []
        require_same(site, f"return {old}", f"return {text}", is_pure=True)
        return Proposal(
            [*edits, source.replace_operand(call, text)], "make the array without a list, whose length fixes the size"
        )
    return None


def _is_used_as_size(site: Site, node: ast.AST, may_meet_arrays: bool, depth: int = 0) -> bool:
    """Whether a Python number can stand for a library's scalar wherever this value goes."""

    def goes_on(*users: ast.AST) -> bool:
        return depth < DEEPEST and all(_is_used_as_size(site, each, may_meet_arrays, depth + 1) for each in users)

    user = site.source.parents[node]
    match site.source.parents[user] if isinstance(user, ast.keyword) else user:
        case ast.Assign(targets=[ast.Name() | ast.Tuple()]) as assignment:
            names = flow.bound_names(assignment.targets)
            return goes_on(*(read for name in names for read in site.later_reads([assignment], name)))
        case ast.BinOp(left=left, op=operator, right=right):
            other = site.peek(right if node is left else left)
            if library_name(other) in ("torch", "paddle") and other.ndim:
                return may_meet_arrays
            is_safe_division = isinstance(operator, ast.FloorDiv | ast.Mod) and node is left
            return (isinstance(operator, ast.Add | ast.Sub | ast.Mult) or is_safe_division) and goes_on(user)
        case ast.Subscript(value=owner):
            return node is owner and goes_on(user)
        case ast.List() | ast.Tuple() | ast.Compare() | ast.BoolOp() | ast.Starred():
            return goes_on(user)
        case ast.Call() as call:
            return called_name(call) in MORE_TAKE_SIZES or bool(TAKES_SIZES.fullmatch(called_name(call)))
    return isinstance(user, ast.Slice) or getattr(user, "test", None) is node


def _makers(site: Site, nodes: Iterable[ast.AST], depth: int = 0) -> Iterator[ast.Call]:
    """The calls among the nodes, and in the assignments that their names come from."""
    for node in nodes:
        if isinstance(node, ast.Call):
            yield node
        elif isinstance(node, ast.Name) and not site.in_lambda and depth < MOST_ASSIGNMENTS // 2:
            earlier = flow.earlier(site.source, site.source.statement_of(node))
            made = next((each for each in earlier if flow.bindings([each], node.id)), None)
            if isinstance(made, ast.Assign):
                yield from _makers(site, ast.walk(made.value), depth + 1)


def _is_size(site: Site, node: ast.expr) -> bool:
    """Whether an expression is never negative, being made of sizes and positive numbers."""
    if isinstance(node, ast.BinOp):
        return (
            isinstance(node.op, ast.Add | ast.Mult | ast.Div | ast.FloorDiv)
            and _is_size(site, node.left)
            and _is_size(site, node.right)
        )
    if isinstance(node, ast.Subscript):
        return _is_size(site, node.value)
    if isinstance(node, ast.Name) and (
        assignment := flow.definition(site.source, site.source.statement_of(node), node.id)
    ):
        return _is_size(site, assignment.value)
    is_positive = dotted_name(node) is not None or isinstance(node, ast.Constant)
    value = site.peek(node) if is_positive else 0
    return (
        called_name(node) in ("size", "len", "numel")
        or getattr(node, "attr", "") == "shape"
        or (is_number(value) and value > 0)
    )


def _in_python(site: Site, call: ast.Call) -> str | None:
    """The same arithmetic on sizes with no library's scalars, for a call that has such a form."""
    source, name, module = site.source, called_name(call), _module_of(site, call)
    if (
        module == "torch"
        and name == "div"
        and len(call.args) == 2
        and [each.arg for each in call.keywords] == ["rounding_mode"]
    ):
        values = [site.peek(each) for each in call.args]
        if (
            all(type(value) is int for value in values)
            and all(_is_size(site, each) for each in call.args)
            and site.peek(call.keywords[0].value)
        ):
            return " // ".join(operand(source.of(each)) for each in call.args)
    if module != "numpy" or len(call.args) != 1 or call.keywords:
        return None
    value = site.peek(call.args[0])
    is_sizes = isinstance(value, tuple | list) and all(type(each) is int for each in value) and bool(value)
    if name == "sum" and (is_sizes or value is ABSENT):
        return f"sum({source.of(call.args[0])})" if is_sizes else None
    if (name == "prod" and is_sizes) or (
        name in ("ceil", "floor", "sqrt") and is_number(value) and _is_size(site, call.args[0])
    ):
        return f"{site.module('math')}.{name}({source.of(call.args[0])})"
    return None


def python_arithmetic(site: Site) -> Proposal | None:
    """A NumPy scalar or a tensor that is computed from sizes hides them from the framework."""
    source, edits = site.source, list[Edit]()
    for call in dict.fromkeys(_makers(site, site.nodes())):
        if (text := _in_python(site, call)) is None or any(source.replace(call, "").overlaps(each) for each in edits):
            continue
        is_converted = called_name(source.parents[call]) == "int"
        if not _is_used_as_size(site, call, may_meet_arrays=_module_of(site, call) == "numpy") or (
            called_name(call) in ("ceil", "floor") and not is_converted
        ):
            raise Unfit(f"the result of `{source.of(call)[:60]}` is used as more than a size")
        values = {"math": math} | site.values
        if float(site.value(call)) != float(site.value(text, values)):
            raise Unfit("tried on the real inputs, the edit gives another value")
        edits.append(source.replace_operand(call, text))
    return Proposal(edits, "compute the size in plain Python, which keeps it symbolic") if edits else None


def paddle_shape(site: Site) -> Proposal | None:
    source, edits = site.source, []
    for call in dict.fromkeys(_makers(site, site.nodes())):
        if called_name(call) == "shape" and _module_of(site, call) == "paddle" and len(call.args) == 1:
            if not _is_used_as_size(site, call, may_meet_arrays=False):
                raise Unfit(f"the result of `{source.of(call)}` is used as more than a size")
            text = f"{operand(source.of(call.args[0]))}.shape"
            if site.value(call).tolist() != list(site.value(text)):
                raise Unfit("tried on the real inputs, the edit gives another value")
            edits.append(source.replace(call, text))
    return Proposal(edits, "read `.shape`, which is known while tracing") if edits else None
