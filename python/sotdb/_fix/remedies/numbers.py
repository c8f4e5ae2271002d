"""Numbers that only meet arrays, and so can be arrays themselves.

An array with no dimensions acts like a Python number only in some places. It has a dtype and may carry a gradient, it
does not raise on a division by zero, and it prints differently. So every use of the number is followed to an array.
"""

import ast
import contextlib
import copy
import os
from collections.abc import Iterator
from typing import Any

from sotdb import _trial
from sotdb._fix import flow
from sotdb._fix.comparison import require_same
from sotdb._fix.operations import Reading, library_module, only_computes
from sotdb._fix.site import ABSENT, Proposal, Site, Unfit, is_floating, is_number, library_name
from sotdb._fix.source import Edit, Source, edited, operand
from sotdb._hints.syntax import called_name

ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)
TAKE_EITHER = (
    "add",
    "sub",
    "mul",
    "div",
    "clamp",
    "clip",
    "clamp_min",
    "clamp_max",
    "masked_fill",
    "lt",
    "le",
    "gt",
    "ge",
)


def converted_array(node: ast.AST) -> ast.expr | None:
    """`x` for `x.item()`, `float(x)`, `int(x)`, `bool(x)` and `float(x.item())`."""
    if not isinstance(node, ast.Call) or node.keywords:
        return None
    if isinstance(node.func, ast.Attribute) and node.func.attr == "item" and not node.args:
        return node.func.value
    if isinstance(node.func, ast.Name) and node.func.id in ("float", "int", "bool") and len(node.args) == 1:
        return converted_array(node.args[0]) or node.args[0]
    return None


def _cast(text: str, library: str | None, dtype: str) -> str:
    methods = {"float32": "float", "float64": "double", "int64": "long"}
    return f"{text}.{methods[dtype]}()" if library == "torch" else f'{text}.astype("{dtype}")'


def _dtype_name(array: Any) -> str:
    return str(array.dtype).rpartition(".")[2].lower()


def widened(text: str, array: Any, to_double: bool) -> str:
    """An array's text, cast so that it compares as the Python number in it would."""
    wanted = "float64" if to_double else _dtype_name(array) if is_floating(array) else "int64"
    return text if wanted == _dtype_name(array) else _cast(text, library_name(array), wanted)


class Uses:
    """Follows numbers through the statements of their block, with the values that a trial of those statements gives."""

    def __init__(self, site: Site, region: list[ast.stmt]) -> None:
        self.site, self.source, self.region = site, site.source, region
        self.block = [*region, *flow.later(site.source, region[-1])]
        self.last = region[-1]
        self.partners: list[Any] = []  # The arrays that the number meets.
        self.edits: list[Edit] = []
        self._numbers: set[ast.AST] = set()

    def statements(self) -> list[ast.stmt]:
        return self.block[: self.block.index(self.last) + 1]

    def _reach(self, node: ast.AST) -> None:
        top = next((each for each in (node, *self.source.ancestors(node)) if each in self.block), None)
        if not isinstance(top, ast.stmt) or flow.position(node) < flow.position(self.region[0]):
            raise Unfit(f"the number is also used outside its block, at line {self.site.original_line(node)}")
        self.last = max(self.last, top, key=flow.position)

    def _seen(self, node: ast.expr) -> Any:
        """The value of an expression when the block reaches it."""
        self._reach(node)
        if only_computes(self.site, node) and not any(
            flow.bindings(self.statements(), read.id) for read in flow.reads([node])
        ):
            return self.site.value(node)
        if self.site.in_lambda:
            return self.site.value(node)
        seen: list[Any] = []
        statements = copy.deepcopy(self.statements())
        twin = next(
            each
            for each in ast.walk(ast.Module(statements, []))
            if type(each) is type(node)
            and flow.position(each) == flow.position(node)
            and flow.end_position(each) == flow.end_position(node)
        )

        class Watching(ast.NodeTransformer):
            def visit(self, each: ast.AST) -> Any:
                return (
                    ast.Call(ast.Name("seen__", ast.Load()), [twin], []) if each is twin else self.generic_visit(each)
                )

        class Seen(Exception):
            pass

        def see(value: Any) -> None:
            raise Seen(value)

        names = [name for name in flow.bound_names(statements) if name in self.site.values]
        module: Any = ast.parse(f"def block({', '.join(names)}):\n for _ in (0,): pass")
        module.body[0].body[0].body = [Watching().visit(each) for each in statements]
        namespace = self.site.values | {"seen__": see}
        exec(compile(ast.fix_missing_locations(module), "<fix>", "exec"), namespace)

        def run() -> Any:
            try:
                namespace["block"](*(namespace[name] for name in names))
            except Seen as found:
                return found.args[0]
            return ABSENT

        with contextlib.suppress(Exception):
            seen.append(_trial.run(run))
        if not seen or seen[0] is ABSENT:
            raise Unfit(f"the number's use at line {self.site.original_line(node)} could not be reached in a trial")
        return seen[0]

    def follow_name(self, region: list[ast.stmt], name: str) -> None:
        for read in self.site.later_reads(region, name):
            self._reach(read)
            self.follow(read)

    def follow(self, node: ast.expr) -> None:
        """Raises Unfit unless the number that `node` gives ends in arithmetic with an array."""
        if node in self._numbers:
            return
        self._numbers.add(node)
        parent = self.source.parents[node]
        call = self.source.parents[parent] if isinstance(parent, ast.keyword) else parent
        if isinstance(parent, ast.Assign) and [type(target) for target in parent.targets] == [ast.Name]:
            return self.follow_name([parent], flow.bound_names(parent.targets)[0])
        if isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.USub):
            return self.follow(parent)
        if isinstance(parent, ast.BinOp) and isinstance(parent.op, ARITHMETIC):
            if not self._meets(parent.right if node is parent.left else parent.left):
                self._follow_python_arithmetic(parent, node)
            return None
        others: list[ast.expr] = []
        if (
            isinstance(parent, ast.Compare)
            and len(parent.ops) == 1
            and isinstance(parent.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.Eq | ast.NotEq)
        ):
            others = [parent.comparators[0] if node is parent.left else parent.left]
        elif (
            isinstance(parent, ast.AugAssign)
            and node is parent.value
            and isinstance(parent.op, ARITHMETIC)
            and isinstance(parent.target, ast.Name)
        ):
            self._reach(parent)
            if library_name(value := self.site.values.get(parent.target.id)):
                return self.partners.append(value)
        elif isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr in TAKE_EITHER:
            is_method = library_name(self._seen(call.func.value))
            others = [call.func.value] if is_method else [each for each in call.args[:1] if each is not node]
        elif (
            isinstance(call, ast.Call)
            and isinstance(call.func, ast.Name)
            and call.func.id in ("max", "min")
            and len(call.args) == 2
        ):
            if node is call.args[0] and isinstance(bound := call.args[1], ast.Constant) and is_number(bound.value):
                limit = f".clip({'min' if call.func.id == 'max' else 'max'}={self.source.of(bound)})"
                self.edits.append(Edit(self.source.path, self.source.start(call), self.source.start(call.func) + 3, ""))
                self.edits.append(Edit(self.source.path, self.source.end(node), self.source.end(call), f"){limit}"))
                return self.follow(call)
        if not any(map(self._meets, others)):
            raise Unfit(f"the number is needed as a Python value, at line {self.site.original_line(node)}")
        return None

    def _meets(self, other: ast.expr) -> bool:
        value = self._seen(other)
        if library_name(value):
            self.partners.append(value)
        elif not is_number(value):
            raise Unfit(f"the number meets a {type(value).__name__}, at line {self.site.original_line(other)}")
        return not is_number(value)

    def _follow_python_arithmetic(self, operation: ast.BinOp, own: ast.expr) -> None:
        right = operation.right.value if isinstance(operation.right, ast.Constant) else None
        is_safe = {ast.Div: bool(right), ast.Pow: right == 2}.get(type(operation.op), True)
        if not is_safe:
            raise Unfit(f"`{self.source.of(operation)}` raises for some numbers, and would not for an array")
        self.follow(operation)

    def dtype(self, is_whole: bool) -> str:
        """The dtype in which the number leaves the dtype of every result as it was."""
        names = {_dtype_name(partner) for partner in self.partners}
        if not self.partners or len({library_name(partner) for partner in self.partners}) > 1:
            raise Unfit("the number meets no array")
        floating = sorted(name for name in names if "float" in name)
        if library_name(self.partners[0]) == "torch":
            return (
                "float64" if "float64" in names else "int64" if is_whole and len(floating) < len(names) else "float32"
            )
        if len(names) > 1 or not names <= {"float32", "float64", "int64"} or not (floating or is_whole):
            raise Unfit(f"the number meets arrays of {' and '.join(sorted(names))}, whose dtype it would change")
        return names.pop()

    def compare(self, new_region: str | None = None, edits: list[Edit] | None = None) -> None:
        """Tries the statements with `edits` made, and with `new_region` in place of the region."""
        statements, source = self.statements(), self.source
        first = len(self.region) if new_region else 0
        changed = Source(source.path, edited(source.text, [*self.edits, *(edits or [])]))
        twin = next(
            node
            for node in ast.walk(changed.tree)
            if isinstance(node, ast.stmt) and flow.position(node) == flow.position(statements[0])
        )
        block = changed.block_of(twin)
        twins = block[block.index(twin) :][: len(statements)]
        new = "\n".join([*([new_region] if new_region else []), *map(ast.unparse, twins[first:])])
        numbers = {node.id for node in self._numbers if isinstance(node, ast.Name)}
        outputs = [
            name
            for name in flow.bound_names(statements)
            if name not in numbers and flow.later_reads(source, self.site.scope, statements, name)
        ]
        old = "\n".join(map(ast.unparse, statements))
        require_same(self.site, old, new, outputs, is_pure=_is_pure(self.site, twins[first:], new_region), vary=False)


def _is_pure(site: Site, statements: list[ast.stmt], before: str | None) -> bool:
    reading = Reading(site)
    try:
        for statement in [*ast.parse(before or "").body, *statements]:
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                reading.assign(statement.targets[0].id, statement.value)
            elif isinstance(statement, ast.Return) and statement.value:
                reading.read(statement.value)
            else:
                return False
    except Unfit:
        return False
    return True


def _conversions(site: Site) -> Iterator[tuple[ast.Call, ast.expr, Any]]:
    for node in site.nodes():
        array = converted_array(node)
        if isinstance(node, ast.Call) and array and not converted_array(site.source.parents[node]):
            if library_name(value := site.peek(array)):
                yield node, array, value


def keep_as_array(site: Site) -> Proposal | None:
    found = list(_conversions(site))
    if not found or (site.line.branch is not None and not isinstance(site.line.branch, ast.IfExp)):
        return None
    source, uses, edits = site.source, Uses(site, [site.line.statement]), []
    for call, _, _ in found:
        uses.follow(call)
    for call, array, value in found:
        library, names = (
            library_name(value),
            {called_name(node) for node in ast.walk(call) if converted_array(node) is array},
        )
        if "bool" in names or ("int" in names and is_floating(value)):
            raise Unfit(f"`{source.of(call)}` does more than take the number out")
        text = operand(source.of(array)) + (".reshape([])" if value.ndim else "")
        text += ".detach()" if library != "numpy" and is_floating(value) else ""
        dtype = uses.dtype(is_whole=not is_floating(value) and "float" not in names)
        if dtype != _dtype_name(value):
            text = _cast(text, library, dtype)
        elif not isinstance(array, ast.Call | ast.BinOp) and flow.written_in_place([site.scope]):
            text += ".copy()" if library == "numpy" else ".clone()"
        edits.append(source.replace(call, text))
    if site.in_lambda:
        start = source.start(site.in_lambda.body)
        moved = [edit._replace(start=edit.start - start, end=edit.end - start) for edit in edits + uses.edits]
        old = source.text[start : source.end(site.in_lambda.body)]
        require_same(site, f"return ({old})", f"return ({edited(old, moved)})", is_pure=False)
    else:
        uses.compare(edits=edits)
    return Proposal(edits + uses.edits, f"keep `{source.of(found[0][1])}` as an array")


def array_maker(site: Site, region: list[ast.stmt], name: str, value: Any, library: str, test: str) -> str:
    """A template that makes a number an array, for one that a branch gives to `name`."""
    uses = Uses(site, region)
    uses.follow_name(region, name)
    if uses.edits:
        raise Unfit(f"`{name}` is not an array in both arms")
    return _array_of(site, library, uses.dtype(is_whole=type(value) is int))


def _array_of(site: Site, library: str, dtype: str) -> str:
    module = site.module(library)
    if library == "paddle":
        return f'{module}.full([], {{}}, "{dtype}")'
    return (
        f"{module}.tensor({{}}, dtype={module}.{dtype})"
        if library == "torch"
        else f"{module}.array({{}}, {module}.{dtype})"
    )


def try_uses(site: Site, region: list[ast.stmt], new_region: str, names: list[str]) -> None:
    uses = Uses(site, region)
    for name in names:
        uses.follow_name(region, name)
    uses.compare(new_region)


def _argument(site: Site, name: str) -> tuple[Source, ast.expr] | None:
    """What the user's call in progress passes for a parameter of the site's function."""
    frame = site.frame.f_back if site.frame else None
    while frame and any(f"{os.sep}{package}{os.sep}" in frame.f_code.co_filename for package in ("torch", "paddle")):
        frame = frame.f_back
    if frame is None or not os.path.isfile(frame.f_code.co_filename):
        return None
    source = site.patch.source(os.path.realpath(frame.f_code.co_filename))
    line, end_line, _, _ = list(frame.f_code.co_positions())[frame.f_lasti // 2]
    parameters = [
        each.arg for each in (*site.function.args.posonlyargs, *site.function.args.args) if each.arg != "self"
    ]
    caller = frame.f_globals | frame.f_locals
    for call in ast.walk(source.tree):
        if isinstance(call, ast.Call) and (call.lineno, call.end_lineno) == (line, end_line):
            given = dict(zip(parameters, call.args)) | {each.arg: each.value for each in call.keywords}
            if name in given and not any(isinstance(each, ast.Starred) for each in call.args):
                if type(seen := site.peek(given[name], caller)) is float and seen == site.values[name]:
                    return source, given[name]
    return None


def pass_as_array(site: Site) -> Proposal | None:
    """For a float that changes from call to call. The caller makes the array, so that no guard sees the number."""
    name = site.cause["source"] or ""
    if site.cause["reason"] != "value_changed" or type(site.values.get(name)) is not float or site.in_lambda:
        return None
    found = flow.bindings([site.function], name)
    if len(found) != 1 or not isinstance(found[0], ast.arg) or (argument := _argument(site, name)) is None:
        return None
    reads = flow.reads([site.function], name)
    uses = Uses(site, [site.line.statement])
    for read in reads:
        uses.follow(read)
    dtype, library = uses.dtype(is_whole=False), library_module(uses.partners[0])
    if uses.edits or flow.is_shared(site.function, name):
        raise Unfit(f"`{name}` is needed as a Python value")
    old = "\n".join(map(ast.unparse, uses.statements()))
    outputs = [
        each
        for each in flow.bound_names(uses.statements())
        if flow.later_reads(site.source, site.scope, uses.statements(), each)
    ]
    site.values = {library.__name__: library} | site.values
    new = f"{name} = {_array_of(site, library.__name__, dtype).format(name)}\n{old}"
    require_same(site, old, new, outputs, is_pure=_is_pure(site, uses.statements(), None))
    source, node = argument
    caller = Site({"file": source.path, "line": node.lineno}, site.patch, site.script)
    edit = source.replace(node, _array_of(caller, library.__name__, dtype).format(source.of(node)))
    site.begin()
    return Proposal([*caller.imports, edit], f"pass `{name}` as an array")
