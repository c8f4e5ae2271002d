"""Compares two texts of a module, and says how to turn the loaded module into the new one.

A function gets its new code in place, so every reference to it stays good. The module is not run again, since that
would build the model anew. Of its changed statements, only those that define something are run.
"""

import ast
import copy
import dataclasses
import difflib
import gc
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NoReturn

from sotdb._core import CommandError

Definition = ast.FunctionDef | ast.AsyncFunctionDef
Scope = ast.Module | ast.ClassDef


@dataclasses.dataclass
class Statement:
    """A statement to run in the module, or in the body of one of its classes."""

    node: ast.stmt
    owner: type | None


@dataclasses.dataclass
class Plan:
    codes: list[tuple[FunctionType, CodeType]] = dataclasses.field(default_factory=list)
    defaults: list[tuple[FunctionType, ast.arguments]] = dataclasses.field(default_factory=list)
    statements: list[Statement] = dataclasses.field(default_factory=list)
    removed: list[tuple[type, str]] = dataclasses.field(default_factory=list)  # Methods.
    names: list[str] = dataclasses.field(default_factory=list)  # Of all that is loaded, for the user.
    notes: list[str] = dataclasses.field(default_factory=list)  # Of what is not.


def codes_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from codes_in(constant)


def _by_name(module: CodeType) -> dict[str, list[CodeType]]:
    codes: dict[str, list[CodeType]] = {}
    for code in sorted(codes_in(module), key=lambda code: code.co_firstlineno):
        codes.setdefault(code.co_qualname, []).append(code)
    return codes


def _meaning(code: CodeType) -> object:
    """All of a code object but its positions."""
    constants = [_meaning(each) if isinstance(each, CodeType) else repr(each) for each in code.co_consts]
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    return code.co_code, code.co_exceptiontable, constants, code.co_names, code.co_varnames, counts


def _first_line(node: Definition | ast.Lambda) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _dumps(nodes: Any) -> list[str | None]:
    return [node and ast.dump(node) for node in nodes]


def _outline(statement: ast.stmt) -> str:
    """A statement as far as running it matters: of a function or a class, only what making it evaluates."""
    if isinstance(statement, Definition):
        return f"def {statement.name} {_dumps(statement.decorator_list)}"
    if isinstance(statement, ast.ClassDef):
        return f"class {statement.name}"
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
        return "docstring"
    outline = copy.deepcopy(statement)
    for node in ast.walk(outline):
        if isinstance(node, Definition):
            node.body, node.args = [], ast.arguments([], [], None, [], [], None, [])
    return ast.dump(outline)


def _targets(statement: ast.stmt) -> list[ast.expr]:
    if isinstance(statement, ast.AnnAssign) and statement.value is not None:
        return [statement.target]
    return statement.targets if isinstance(statement, ast.Assign) else []


def _layout(node: ast.ClassDef) -> dict[str, object]:
    """What a class cannot change once it is made, under the words for each part."""
    slots = [each for each in node.body if "__slots__" in map(ast.unparse, _targets(each))]
    fields = [each for each in node.body if isinstance(each, ast.AnnAssign) and node.decorator_list + node.bases]
    return {
        "base classes": _dumps([*node.bases, *node.keywords]),
        "decorators": _dumps(node.decorator_list),
        "__slots__": _dumps(slots),
        "fields": _dumps(fields),
    }


def _attributes_set(node: ast.ClassDef) -> set[str]:
    """The attributes that `__init__` gives an instance."""
    names = set()
    for method in node.body:
        if isinstance(method, ast.FunctionDef) and method.name == "__init__" and method.args.args:
            for each in ast.walk(method):
                if isinstance(each, ast.Attribute) and ast.unparse(each.value) == method.args.args[0].arg:
                    names |= {each.attr} if isinstance(each.ctx, ast.Store) else set()
    return names


def _has_instances(kind: type) -> bool:
    is_used = any(type(each) is kind for each in gc.get_referrers(kind))
    return is_used or any(map(_has_instances, type.__subclasses__(kind)))


class Planner:
    """`old` and `new` each have a tree and its code. Messages call the file `name`."""

    def __init__(self, name: str, old: tuple[ast.Module, CodeType], new: tuple[ast.Module, CodeType]) -> None:
        self.name = name
        self.trees = old[0], new[0]
        self.old_codes, self.new_codes = _by_name(old[1]), _by_name(new[1])
        self.old_nodes, self.new_nodes = (
            {
                (getattr(node, "name", "<lambda>"), _first_line(node)): node
                for node in ast.walk(tree)
                if isinstance(node, Definition | ast.Lambda)
            }
            for tree in self.trees
        )
        self.plan = Plan()

    def refuse(self, line: int, reason: str) -> NoReturn:
        raise CommandError(f"{self.name}:{line}: {reason}")

    def make(self, namespace: dict[str, Any], functions: list[FunctionType]) -> Plan:
        self.compare_bodies(*self.trees, None, namespace)
        for function in functions:
            self.compare_function(function)
        self.plan.names = list(dict.fromkeys(self.plan.names))
        return self.plan

    # ---- Functions ----

    def successor(self, code: CodeType) -> CodeType | None:
        """The new code for this. Namesakes, such as lambdas or a property's two halves, pair off in their order."""
        olds, news = self.old_codes.get(code.co_qualname, []), self.new_codes.get(code.co_qualname, [])
        if not news or news[0].co_name != code.co_name:  # It is gone, or is a translator's rewriting.
            return None
        if len(news) == 1 and len(olds) <= 1:
            return news[0]
        places = [index for index, old in enumerate(olds) if old.co_firstlineno == code.co_firstlineno]
        places = [index for index in places if _meaning(olds[index]) == _meaning(code)] or places
        if len(olds) == len(news) and places:
            return news[places[0]]
        same = next((new for new in news if _meaning(new) == _meaning(code)), None)
        if same is None and places:
            self.plan.notes.append(
                f"{self.name}: {code.co_qualname}, which was at line {code.co_firstlineno}, keeps its old code, "
                "since the number of functions with that name has changed."
            )
        return same

    def compare_function(self, function: FunctionType) -> None:
        old, new = function.__code__, self.successor(function.__code__)
        if new is None:
            return
        title = new.co_qualname.replace("<locals>.", "")
        is_remade = any(getattr(each.node, "name", None) == new.co_name for each in self.plan.statements)
        if old.co_freevars != new.co_freevars:
            if is_remade:
                return
            before, after = (", ".join(code.co_freevars) or "nothing" for code in (old, new))
            reason = f"the closure of {title} has changed: it held {before}, and now needs {after}"
            self.refuse(new.co_firstlineno, reason.replace("__class__", "__class__ (for super)"))
        self.plan.codes.append((function, new))
        if _meaning(old) != _meaning(new):
            self.plan.names.append(title)
            if new.co_name == "__init__":
                self.plan.notes.append(f"Objects that exist already keep what the old {title} gave them.")
        was = self.old_nodes.get((old.co_name, old.co_firstlineno))
        node = self.new_nodes.get((new.co_name, new.co_firstlineno))
        if was is not None and node is not None and not is_remade:
            self.compare_headers(function, was, node, title)

    def compare_headers(self, function: FunctionType, was: Any, node: Any, title: str) -> None:
        is_nested = "<locals>" in function.__code__.co_qualname
        if is_nested and _dumps(getattr(was, "decorator_list", ())) != _dumps(getattr(node, "decorator_list", ())):
            self.refuse(node.lineno, f"the decorators of {title} have changed, and another function has made it")
        before, after = (
            (_dumps(each.defaults), _dumps(each.kw_defaults), [argument.arg for argument in each.kwonlyargs])
            for each in (was.args, node.args)
        )
        if before == after:
            return
        defaults = [each for each in (*node.args.defaults, *node.args.kw_defaults) if each]
        if is_nested and any(isinstance(each, ast.Name) for default in defaults for each in ast.walk(default)):
            self.refuse(node.lineno, f"the defaults of {title} have changed, and another function has made it")
        self.plan.defaults.append((function, node.args))
        self.plan.names.append(title)

    # ---- The module's body, and those of its classes ----

    def compare_bodies(self, old: Scope, new: Scope, owner: type | None, namespace: Any) -> None:
        outlines = [list(map(_outline, scope.body)) for scope in (old, new)]
        blocks = difflib.SequenceMatcher(None, outlines[0], outlines[1], autojunk=False).get_matching_blocks()
        kept = {block.b + step for block in blocks for step in range(block.size)}
        classes = {each.name: each for each in old.body if isinstance(each, ast.ClassDef)}
        for index, (statement, outline) in enumerate(zip(new.body, outlines[1])):
            is_moved = outlines[0].count(outline) >= outlines[1].count(outline)
            if isinstance(statement, ast.ClassDef) and statement.name in classes:
                self.compare_classes(classes[statement.name], statement, namespace.get(statement.name))
            elif index not in kept and not is_moved and outline != "docstring":
                self.add_statement(statement, owner, namespace)
        if owner is not None:
            left = {getattr(each, "name", None) for each in new.body}
            left |= {ast.unparse(target) for each in new.body for target in _targets(each)}
            gone = {each.name for each in old.body if isinstance(each, Definition) and each.name not in left}
            self.plan.removed += [(owner, name) for name in sorted(gone & namespace.keys())]
            self.plan.names += [f"the removal of {owner.__name__}.{name}" for name in sorted(gone)]
        else:
            gone_lines = [each for each, outline in zip(old.body, outlines[0]) if outline not in outlines[1]]
            if any(isinstance(each, ast.Expr | ast.Assign) for each in gone_lines) and len(new.body) < len(old.body):
                self.plan.notes.append(f"{self.name}: what a removed top-level statement has done is not undone.")

    def compare_classes(self, old: ast.ClassDef, new: ast.ClassDef, kind: Any) -> None:
        if not isinstance(kind, type) or ast.dump(old) == ast.dump(new):
            return
        before = _layout(old)
        for part, layout in _layout(new).items():
            if layout != before[part]:
                self.refuse(new.lineno, f"the layout of class {new.name} has changed: it has other {part}")
        added = sorted(_attributes_set(new) - _attributes_set(old))
        if added and _has_instances(kind):
            reason = f"__init__ now sets self.{added[0]}, which the objects that exist do not have"
            self.refuse(new.lineno, f"the layout of class {new.name} has changed: {reason}")
        self.compare_bodies(old, new, kind, vars(kind))

    def add_statement(self, statement: ast.stmt, owner: type | None, namespace: Any) -> None:
        """An assignment with a call in it may be what built the model, so it runs only if its names are new."""
        targets, prefix = _targets(statement), f"{owner.__name__}." if owner else ""
        is_new = all(isinstance(each, ast.Name) and each.id not in namespace for each in targets)
        is_plain = not any(isinstance(each, ast.Call) for each in ast.walk(statement))
        is_simple = all(isinstance(each, ast.Name | ast.Attribute) for each in targets)
        if isinstance(statement, Definition | ast.ClassDef):
            self.plan.names.append(prefix + statement.name)
        elif targets and is_simple and (is_new or is_plain):
            self.plan.names += [prefix + ast.unparse(each) for each in targets]
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            self.plan.names += [prefix + (each.asname or each.name) for each in statement.names]
        else:
            if not isinstance(statement, ast.Pass):
                self.plan.notes.append(f"{self.name}:{statement.lineno} is outside any function, and is not run again.")
            return
        self.plan.statements.append(Statement(statement, owner))
