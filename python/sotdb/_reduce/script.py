"""Writes a draft: the definitions, the objects as the first call found them, and each call with its changes."""

import ast
import inspect
import sys
import traceback
from types import FunctionType
from typing import Any

from sotdb._reduce import arrays, frameworks, sources
from sotdb._reduce.definitions import Variable
from sotdb._reduce.objects import Objects, is_same
from sotdb._reduce.parts import Call, Part
from sotdb._reduce.snapshot import Snapshot, is_layer

LONGEST_DRAFT = 3000  # Lines.


class Writer(Objects):
    def __init__(self, part: Part, has_values: bool) -> None:
        super().__init__(part, has_values)
        self.bound: dict[str, Any] = {}  # By name: the value that each global has in the script by now.

    def value_of(self, variable: Variable, snapshot: Snapshot) -> Any:
        if variable.closure is not None:
            return snapshot.parts(variable.closure).get(("cell", variable.key[1]), variable.value)
        return snapshot.variables.get(variable.key, self.bound.get(variable.name, variable.value))

    def bind_globals(self) -> None:
        """Gives each global the value that this call found. Doing so may bring in more functions, with more globals."""
        done: set[str] = set()
        while self.late or (pending := [each for each in self.variables.values() if each.name not in done]):
            if self.late:
                target, value = self.late.pop()
                self.statements.append(f"{target} = {self.expression(value, target.rpartition('.')[2])}")
                continue
            for variable in pending:
                done.add(variable.name)
                name, value = variable.name, self.value_of(variable, self.snapshot)
                if name in self.bound and is_same(self.bound[name], value):
                    self.refresh(value)
                    continue
                is_steady = all(self.value_of(variable, call.snapshot) is value for call in self.part.calls)
                self.bound[name], text = value, self.expression(value, variable.key[1], name if is_steady else None)
                if is_steady and frameworks.path_of(value) == text != name:
                    self.lines.insert(0, f"import {text} as {name}" if text in sys.modules else f"{name} = {text}")
                elif text != name:
                    self.statements.append(f"{name} = {text}")

    def statement_as_function(self, returns: bool) -> tuple[str, list[str]]:
        """Defines a function whose body is the part's statement. Gives its name and its parameters."""
        function, statement = self.part.calls[0].function, self.part.statement
        assert statement is not None
        node: Any = ast.parse("def part(): pass").body[0]
        node.body = [statement]
        ran = {line for file, line in self.part.lines if file == function.__code__.co_filename}
        kept = [
            each
            for each in ast.walk(sources.pruned(node, ran.__contains__, self.part.place[1]))
            if isinstance(each, ast.Name)
        ]
        used = sorted(dict.fromkeys(each.id for each in kept), key=lambda name: name != "self")
        parameters = [name for name in used if all(name in call.keywords for call in self.part.calls)]
        node.args.args = list(map(ast.arg, parameters))
        name = self.fresh(function.__code__.co_name if function.__code__.co_name.isidentifier() else "function")
        self.lines += self.source(function, name, node)
        stored = [each.id for each in kept if isinstance(each.ctx, ast.Store)]
        if returns and stored and isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
            self.lines.append(f"    return {', '.join(dict.fromkeys(stored))}")
        return name, parameters

    def write_calls(self, compiler: str, options: dict[str, Any], returns: bool) -> None:
        backend = options.get("backend")
        functions = (backend, inspect.getattr_static(type(backend), "__call__", None))
        self.whole.update(each.__code__ for each in functions if type(each) is FunctionType)
        self.words |= {each for each in (*options.values(), *(options.get("options") or ())) if type(each) is str}
        target, parameters = self.statement_as_function(returns) if self.part.statement else ("", [])
        first = self.part.calls[0].function
        target = target or (self.as_member(first) or "" if type(first) is FunctionType else "")
        for number, call in enumerate(self.part.calls):
            self.snapshot, self.current = call.snapshot, set()
            if number == 0:
                target = target or self.expression(first, "model", self.fresh("model") if is_layer(first) else None)
                chosen = self.arguments((), {key: each for key, each in options.items() if each is not None})
            self.refresh(getattr(first, "__self__", first))
            given = self.given(call, parameters)
            self.bind_globals()
            if number == 0:
                self.statements.append(f"compiled = {compiler}({target}{', ' * bool(chosen)}{chosen})")
            made = f"{'result = ' * returns}compiled({given})"
            self.statements += [f"with {', '.join(call.contexts)}:", f"    {made}"] if call.contexts else [made]

    def given(self, call: Call, parameters: list[str]) -> str:
        if self.part.statement is not None:
            return self.arguments([call.keywords[name] for name in parameters], {}, _hints(parameters))
        code = getattr(getattr(call.function, "forward", call.function), "__code__", None)
        names = code.co_varnames[type(call.function) is not FunctionType : code.co_argcount] if code else ()
        return self.arguments(call.arguments, call.keywords, _hints(names))


def _hints(parameters: Any) -> list[str]:
    return ["model" if name == "self" else name for name in parameters]


def _draft(part: Part, cause: dict[str, Any], has_values: bool) -> dict[str, Any]:
    """For a mismatch, the calls stand in a function `scenario`, which the script runs both compiled and plain."""
    writer, compiler, options = Writer(part, has_values), part.compiled.compiler, dict(part.compiled.options)
    is_mismatch = cause["event"] == "Mismatch"
    needs_backend = is_mismatch or cause["event"] == "InnerError"
    if not needs_backend and "backend" in options:
        options |= {"backend": "eager", "mode": None, "options": None}
    writer.write_calls("compile" if is_mismatch else compiler, options, needs_backend)
    statements = writer.statements
    if is_mismatch:
        made = [name for name in writer.bound if any(line.startswith(f"{name} = ") for line in statements)]
        if "gradient" in cause["detail"]:
            statements.append("result.sum().backward()")
        observed = [f"{name}.grad" if "gradient" in cause["detail"] else name for name in writer.observed]
        body = (
            [f"global {', '.join(made)}"] * bool(made) + statements + [f"return [{', '.join(['result', *observed])}]"]
        )
        statements = ["def scenario(compile):", *(f"    {line}" for line in body)]
    lines = [*frameworks.settings(), *arrays.WITH_VALUES * has_values, *writer.lines, *statements]
    if len(lines) > LONGEST_DRAFT:
        raise ValueError(f"it would have {len(lines)} lines")
    imports = [f"import {name}" for name in sorted(writer.imports - {*frameworks.PACKAGES})]
    text = "".join(f"{line}\n" for line in imports + lines)
    return {"text": text, "compiler": compiler, "has_values": has_values, "backend": writer.whole_lines}


def drafts_of(parts: list[Part], cause: dict[str, Any]) -> list[dict[str, Any]]:
    """Those with seeded arrays come first. A part that cannot be written is passed over."""
    drafts = []
    for has_values in (False, True):
        for part in parts:
            function = part.calls[0].function
            name = getattr(function, "__qualname__", type(function).__name__)
            title = f"{'a statement of ' * bool(part.statement)}{name}{', with its values' * has_values}"
            try:
                drafts.append(_draft(part, cause, has_values) | {"title": title})
            except Exception:
                traceback.print_exc()
    return drafts
