"""Follows a Python number to the arrays that it meets, to learn whether an array could take its place.

An array with no dimensions acts like a number only in some places. It has a dtype and may carry a gradient, it does not
raise on a division by zero, and it prints differently. So every use of the number must end in arithmetic with an array.
"""

import ast
from typing import Any

from sotdb._fix import flow
from sotdb._fix.comparison import require_same, value_when_reached
from sotdb._fix.operations import Reading, only_computes
from sotdb._fix.site import ABSENT, Site, Unfit, dtype_name, is_number, library_name
from sotdb._fix.source import Edit, Source, edited

TAKE_EITHER = "add sub mul div clamp clip clamp_min clamp_max masked_fill lt le gt ge".split()


def array_template(site: Site, library: str, dtype: str) -> str:
    """The text of an array that holds the number `{}`."""
    module = site.module(library)
    if library == "paddle":
        return f'{module}.full([], {{}}, "{dtype}")'
    return f"{module}.{'tensor' if library == 'torch' else 'array'}({{}}, dtype={module}.{dtype})"


def _only_compute(site: Site, text: str) -> bool:
    reading = Reading(site)
    try:
        for statement in ast.parse(text).body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    reading.assign(name, value)
                case ast.Return(value=ast.expr() as value):
                    reading.read(value)
                case _:
                    return False
    except Unfit:
        return False
    return True


class Uses:
    """The uses of the numbers that `region` makes, in the rest of its block. Each method may raise Unfit."""

    def __init__(self, site: Site, region: list[ast.stmt]) -> None:
        self.site, self.source, self.region = site, site.source, region
        self.block = [*region, *flow.later(site.source, region[-1])]
        self.last = region[-1]  # The last statement that uses a number.
        self.partners: list[Any] = []  # The arrays that the numbers meet.
        self.edits: list[Edit] = []  # Those that the uses need.
        self._numbers: set[ast.expr] = set()

    def statements(self) -> list[ast.stmt]:
        return self.block[: self.block.index(self.last) + 1]

    def _refuse(self, node: ast.AST, deed: str) -> Unfit:
        return Unfit(f"the number {deed}, at line {self.site.original_line(node)}")

    def _reach(self, node: ast.AST) -> None:
        top = next((each for each in self.block if each is node or each in self.source.ancestors(node)), None)
        if top is None:
            raise self._refuse(node, "is also used outside its block")
        self.last = max(self.last, top, key=flow.position)

    def _seen(self, node: ast.expr) -> Any:
        """The value of an expression when the block reaches it."""
        self._reach(node)
        is_settled = not any(flow.bindings(self.statements(), read.id) for read in flow.reads([node]))
        if self.site.in_lambda or (is_settled and only_computes(self.site, node)):
            return self.site.value(node)
        value = value_when_reached(self.site, self.statements(), node)
        if value is ABSENT:
            raise self._refuse(node, "has a use that a trial could not reach")
        return value

    def _meets(self, other: ast.expr) -> bool:
        """Whether an operand is an array. If not, it is a number."""
        value = self._seen(other)
        if library_name(value):
            self.partners.append(value)
        elif not is_number(value):
            raise self._refuse(other, f"meets a {type(value).__name__}")
        return not is_number(value)

    def follow_name(self, region: list[ast.stmt], name: str) -> None:
        for read in self.site.later_reads(region, name):
            self._reach(read)
            self.follow(read)

    def follow(self, node: ast.expr) -> None:
        if node not in self._numbers:
            self._numbers.add(node)
            if not self._follow_into(self.source.parents[node], node):
                raise self._refuse(node, "is needed as a Python value")

    def _follow_into(self, user: ast.AST, node: ast.expr) -> bool:
        """Whether an array would serve as well as the number, in the code that has the number as an operand."""
        match user:
            case ast.keyword():
                return self._follow_into(self.source.parents[user], node)
            case ast.Assign(targets=[ast.Name(id=name)]):
                self.follow_name([user], name)
            case ast.UnaryOp(op=ast.USub()):
                self.follow(user)
            case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.Pow()):
                if not self._meets(user.right if node is user.left else user.left):
                    self._follow_python_arithmetic(user)
            case ast.Compare(ops=[ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq() | ast.NotEq()]):
                return self._meets(user.comparators[0] if node is user.left else user.left)
            case ast.AugAssign(target=ast.Name(id=name), op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div()):
                self.partners.append(self.site.values.get(name))
                return node is user.value and library_name(self.partners[-1]) is not None
            case ast.Call(func=ast.Attribute(value=receiver, attr=name), args=arguments) if name in TAKE_EITHER:
                others = [receiver] if library_name(self._seen(receiver)) else arguments[:1]
                return any(each is not node and self._meets(each) for each in others)
            case ast.Call(func=ast.Name(id="max" | "min"), args=[first, ast.Constant(value=int() | float())]):
                self._clip(user)
                return first is node
            case _:
                return False
        return True

    def _follow_python_arithmetic(self, operation: ast.BinOp) -> None:
        right = operation.right.value if isinstance(operation.right, ast.Constant) else None
        if (isinstance(operation.op, ast.Div) and not right) or (isinstance(operation.op, ast.Pow) and right != 2):
            raise Unfit(f"`{self.source.of(operation)}` raises for some numbers, and would not for an array")
        self.follow(operation)

    def _clip(self, call: ast.Call) -> None:
        """`max(number, 1)` as `(number).clip(min=1)`."""
        source, (number, bound) = self.source, call.args
        side = "min" if source.of(call.func) == "max" else "max"
        self.edits.append(source.replace(call.func, ""))
        self.edits.append(Edit(source.path, source.end(number), source.end(call), f").clip({side}={source.of(bound)})"))
        self.follow(call)

    def dtype(self, is_whole: bool) -> str:
        """The dtype in which the number leaves the dtype of every result as it was."""
        names = set(map(dtype_name, self.partners))
        if len(set(map(library_name, self.partners))) != 1:
            raise Unfit("the number meets no array")
        meets_whole = any("float" not in name for name in names)
        if library_name(self.partners[0]) == "torch":  # A tensor with no dimensions gives way, as a number does.
            if "float64" in names:
                return "float64"
            return "int64" if is_whole and meets_whole else "float32"
        if len(names) > 1 or not names <= {"float32", "float64", "int64"} or (meets_whole and not is_whole):
            raise Unfit(f"the number meets arrays of {' and '.join(sorted(names))}, whose dtype it would change")
        return names.pop()

    def compare(self, edits: list[Edit], replaced: int = 0, opening: str = "") -> None:
        """Tries the statements with the edits made, and with `opening` in place of the first `replaced` of them."""
        statements, source = self.statements(), self.source
        twins = Source(source.path, edited(source.text, [*self.edits, *edits])).statements_from(statements[0])
        new = "\n".join([opening, *map(ast.unparse, twins[replaced : len(statements)])])
        numbers = {node.id for node in self._numbers if isinstance(node, ast.Name)}
        bound = (name for name in flow.bound_names(statements) if name not in numbers)
        outputs = [name for name in bound if flow.later_reads(source, self.site.scope, statements, name)]
        old = "\n".join(map(ast.unparse, statements))
        require_same(self.site, old, new, outputs, is_pure=_only_compute(self.site, new))
