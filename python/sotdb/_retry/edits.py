"""Finds the source files that have changed under the running program, and loads them, wholly or not at all.

Old code may still be running, and events and recordings refer to its lines. So each new text of a file is compiled
under a name of its own, with one more `./` in it. The name leads to the same file, and everything that keeps source by
name keeps both texts.
"""

import __future__

import ast
import contextlib
import dataclasses
import difflib
import functools
import gc
import importlib.util
import linecache
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from sotdb._core import CommandError
from sotdb._patch import overlay
from sotdb._retry import frameworks
from sotdb._retry.plan import Plan, Planner, Statement, codes_in

ABSENT = object()
FUTURE_FLAGS = __future__.annotations.compiler_flag


@dataclasses.dataclass
class Version:
    """The text that a file's functions have."""

    name: str  # As their code spells it.
    text: str


_versions: dict[str, Version] = {}  # By a module's `__file__`, once it has been loaded anew.


class Edit:
    """Assignments to the program's objects, which can be taken back and made again."""

    def __init__(self) -> None:
        self.steps: list[tuple[Any, str, Any, Any]] = []  # Each has an owner, a name, the old value and the new.
        self.versions: dict[str, Version] = {}
        self.messages: list[str] = []

    def assign(self, owner: Any, name: str, value: Any) -> None:
        old = vars(owner).get(name, ABSENT) if isinstance(owner, type) else getattr(owner, name, ABSENT)
        _put(owner, name, value)
        self.steps.append((owner, name, old, value))

    def apply(self) -> None:
        for owner, name, _, new in self.steps:
            _put(owner, name, new)

    def revert(self) -> None:
        for owner, name, old, _ in reversed(self.steps):
            _put(owner, name, old)


_in_translation: list[Edit] = []  # Those loaded during the framework's translation that is in progress.


def _put(owner: Any, name: str, value: Any) -> None:
    if value is not ABSENT:
        setattr(owner, name, value)
    else:
        with contextlib.suppress(AttributeError):
            delattr(owner, name)


def _modules() -> Iterator[tuple[ModuleType, dict[str, Any]]]:
    """Each module with its namespace, which is read without waking a lazy module."""
    for module in {id(each): each for each in list(sys.modules.values())}.values():
        if issubclass(type(module), ModuleType):
            yield module, ModuleType.__getattribute__(module, "__dict__")


def _touched_files(since: float) -> dict[str, list[ModuleType]]:
    files: dict[str, list[ModuleType]] = {}
    for module, namespace in _modules():
        path = namespace.get("__file__")
        if type(path) is str and (path.endswith(".py") or namespace.get("__name__") == "__main__"):
            with contextlib.suppress(OSError):
                if os.stat(path).st_ctime >= since:
                    files.setdefault(path, []).append(module)
    return files


def _compile(text: str, name: str) -> tuple[ast.Module, CodeType]:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text, name)
        return tree, compile(tree, name, "exec", dont_inherit=True)


def _functions_of(namespace: dict[str, Any], name: str) -> list[FunctionType]:
    """All that have this module's globals and code of this file, wherever the program keeps them."""
    members = [member for each in namespace.values() if issubclass(type(each), type) for member in vars(each).values()]
    candidates = [*gc.get_referrers(namespace), *namespace.values(), *members]  # The collector omits what is frozen.
    found = {id(each): each for each in candidates if type(each) is FunctionType and each.__globals__ is namespace}
    ours = [each for each in found.values() if os.path.normpath(each.__code__.co_filename) == os.path.normpath(name)]
    return sorted(ours, key=lambda function: function.__code__.co_firstlineno)


def _run_in_class(statement: ast.stmt, owner: type, run: Callable[[ast.stmt, dict[str, Any]], None]) -> dict[str, Any]:
    """What a statement binds in the body of a class that exists, where `super()` and private names work."""
    bound: dict[str, Any] = {}

    class Reopener(type):
        @classmethod
        def __prepare__(cls, name: str, bases: Any, /, **keywords: Any) -> Any:
            return dict(vars(owner))

        def __new__(cls, name: str, bases: Any, members: dict[str, Any]) -> Any:
            if "__classcell__" in members:
                members["__classcell__"].cell_contents = owner
            bound.update(members)
            return owner

    wrapper: Any = ast.parse(f"class {owner.__name__}(metaclass=Reopener): pass").body[0]
    wrapper.body = [statement]
    run(wrapper, {"Reopener": Reopener})
    implied = {"__classcell__", "__classdictcell__", "__qualname__", "__module__", "__firstlineno__"}
    implied |= {"__static_attributes__", "__annotations__", "__annotate_func__"}
    return {key: each for key, each in bound.items() if key not in implied and vars(owner).get(key, ABSENT) is not each}


def _run_statement(edit: Edit, module: ModuleType, statement: Statement, code: CodeType) -> None:
    node, namespace = statement.node, vars(module)

    def run(part: ast.stmt, bound: dict[str, Any]) -> None:
        tree = ast.Module([part], [])
        exec(compile(tree, code.co_filename, "exec", code.co_flags & FUTURE_FLAGS, True), namespace, bound)

    def evaluate(expression: ast.expr) -> Any:
        return eval(compile(ast.Expression(expression), code.co_filename, "eval", dont_inherit=True), namespace)

    if statement.owner is not None:
        for name, value in _run_in_class(node, statement.owner, run).items():
            edit.assign(statement.owner, name, value)
            if hasattr(type(value), "__set_name__"):
                value.__set_name__(statement.owner, name)
    elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
        value = evaluate(node.value)
        targets: Any = getattr(node, "targets", None) or [node.target]  # type: ignore[union-attr]
        for target in targets:
            is_name = isinstance(target, ast.Name)
            edit.assign(module if is_name else evaluate(target.value), target.id if is_name else target.attr, value)
    else:
        bound: dict[str, Any] = {}
        run(node, bound)
        for name, value in bound.items():
            old = namespace.get(name, ABSENT) if isinstance(node, ast.FunctionDef) else ABSENT
            importers = [other for other, names in _modules() if old is not ABSENT and names.get(name) is old]
            for holder in importers or [module]:
                edit.assign(holder, name, value)


def _carry_out(edit: Edit, module: ModuleType, plan: Plan, code: CodeType, shown: str) -> None:
    def evaluate(default: ast.expr) -> Any:
        return eval(compile(ast.Expression(default), code.co_filename, "eval", dont_inherit=True), vars(module))

    line = 1
    try:
        for function, new_code in plan.codes:
            with warnings.catch_warnings(action="ignore"):  # Python 3.13 warns when a function becomes a generator.
                edit.assign(function, "__code__", new_code)
        for statement in plan.statements:
            line = statement.node.lineno
            _run_statement(edit, module, statement, code)
        for function, arguments in plan.defaults:
            line = function.__code__.co_firstlineno
            named = {key.arg: evaluate(each) for key, each in zip(arguments.kwonlyargs, arguments.kw_defaults) if each}
            edit.assign(function, "__defaults__", tuple(map(evaluate, arguments.defaults)) or None)
            edit.assign(function, "__kwdefaults__", named or None)
        for owner, name in plan.removed:
            edit.assign(owner, name, ABSENT)
    except (Exception, SystemExit) as error:
        raise CommandError(f"{shown}:{line}: {type(error).__name__}: {error}") from None


def _describes(module: CodeType, functions: list[FunctionType]) -> bool:
    """Whether this is the text that the functions were compiled from, as far as their places tell."""
    places = {(code.co_qualname, code.co_firstlineno) for code in codes_in(module)}
    names = {(code.co_qualname, code.co_name) for code in codes_in(module)}  # A translator's code has another name.
    own = [each.__code__ for each in functions if (each.__code__.co_qualname, each.__code__.co_name) in names]
    return all((code.co_qualname, code.co_firstlineno) in places for code in own)


def _keep_text(name: str, text: str) -> None:
    """An entry with no time is never compared with the disk."""
    linecache.cache[name] = len(text), None, [line + "\n" for line in text.split("\n")[: text.count("\n") or 1]], name


def _load_file(edit: Edit, path: str, modules: list[ModuleType], shown: str, seen: str) -> None:
    known = _versions.get(path) or Version(path, seen)
    folder, base = os.path.split(known.name)
    name = os.path.join(folder, ".", base)
    try:
        text = importlib.util.decode_source(overlay.read(path))
        text += "\n" * (not text.endswith("\n"))
        if path in _versions and text == known.text:
            return
        new = _compile(text, name)
    except OSError as error:
        raise CommandError(f"cannot read {shown}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        line, reason = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise CommandError(f"{shown}:{line}: {type(error).__name__}: {reason}") from None
    for module in modules:
        functions, old = _functions_of(vars(module), path), new
        with contextlib.suppress(SyntaxError, ValueError):
            old = _compile(known.text, known.name) if known.text else new
        is_blind = old is new or not (path in _versions or _describes(old[1], functions))
        plan = Planner(shown, new if is_blind else old, new).make(vars(module), functions)
        if not plan.names and (is_blind or text == known.text):
            continue
        _keep_text(name, text)
        _carry_out(edit, module, plan, new[1], shown)
        if not is_blind:
            _keep_text(known.name, known.text)
        edit.versions[path] = Version(name, text)
        edit.messages += [f"Loaded {', '.join(plan.names)} from {shown}."] * bool(plan.names) + plan.notes
        if is_blind or text == known.text:
            edit.messages.append(
                f"sotdb had not read {shown} before it changed, so only its functions' bodies are new."
            )


def _load(since: float, describe: Callable[[str], tuple[str, str]]) -> Edit:
    _release()
    edit = Edit()
    try:
        for path, modules in _touched_files(since).items():
            _load_file(edit, path, modules, *describe(path))
    except BaseException as error:
        edit.revert()
        if isinstance(error, CommandError):
            raise CommandError(f"{error}. Nothing was loaded: edit again and 'retry', or 'restart'") from None
        raise
    return edit


def load(
    since: float, describe: Callable[[str], tuple[str, str]], adapter: Any
) -> tuple[list[str], list[tuple[str, str]]]:
    """Loads the files that have changed since that time, or raises CommandError with the program as it was.

    `describe` gives the name to show for a file, and the text that the debugger has read from it, if any. `adapter` is
    that of the stopped translation, or None. The result is what to tell the user, and each file's old and new name.
    """
    work = functools.partial(_load, since, describe)
    edit = work() if adapter is None else frameworks.outside(adapter, work)
    if adapter is not None:
        _in_translation.append(edit)
    names = [(_versions[path].name if path in _versions else path, new.name) for path, new in edit.versions.items()]
    _versions.update(edit.versions)
    return edit.messages, names


def _release() -> None:
    for edit in _in_translation:
        edit.apply()


def withhold() -> Callable[[], None]:
    """Takes back what was loaded during this translation. The result puts it in place for good."""
    for edit in reversed(_in_translation):
        edit.revert()

    def release() -> None:
        _release()
        _in_translation.clear()

    return release


def line_on_disk(path: str, lines: list[str], line: int) -> int:
    """Where a line of a text that the file once had is now."""
    with contextlib.suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
        present = importlib.util.decode_source(file.read()).split("\n")
        matcher = difflib.SequenceMatcher(None, [each.rstrip("\n") for each in lines], present, autojunk=False)
        for _, start, end, new_start, new_end in matcher.get_opcodes():
            if start < line <= end:
                return max(min(new_start + line - start, new_end), 1)
    return max(line, 1)
