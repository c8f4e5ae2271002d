"""Evaluates the user's expressions, each as a trial run, so that they cannot change the program."""

import ast
import builtins
import functools
import importlib
import types
from typing import Any

from sotdb import _trial
from sotdb._core import CommandError, Placeholder
from sotdb._debugger import arrays, attributes, unknown
from sotdb._trial.natives import EXPRESSION_FILE

# The C code uses these at stops, where a first import would be a change that the program could see.
for _name in (
    "difflib",
    "dis",
    "hashlib",
    "json",
    "linecache",
    "operator",
    "threading",
    "tokenize",
    "traceback",
    "sotdb._debugger.safe_repr",
    "sotdb._debugger.size_reads",
):
    importlib.import_module(_name)

SCALARS = (int, float, bool, str, types.NoneType)


class RequireKnown(ast.NodeTransformer):
    """Routes the operands of comparisons and calls through `__known__`, which refuses a recording's unknown values."""

    def through(self, node: ast.expr) -> ast.expr:
        if isinstance(node, (ast.Starred, ast.Constant, ast.GeneratorExp)):
            return node
        return ast.Call(ast.Name("__known__", ast.Load()), [node], [])

    def visit_Compare(self, node: ast.Compare) -> ast.Compare:
        self.generic_visit(node)
        node.left, *node.comparators = map(self.through, (node.left, *node.comparators))
        return node

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        node.args = list(map(self.through, node.args))
        return node


@functools.lru_cache(maxsize=1024)
def prepare(text: str) -> types.CodeType:
    tree = RequireKnown().visit(ast.parse(text.strip(), EXPRESSION_FILE, "eval"))
    return compile(ast.fix_missing_locations(tree), EXPRESSION_FILE, "eval", dont_inherit=True)


def _namespace(globals_: dict[str, Any], locals_: dict[str, Any]) -> dict[str, Any]:
    """One namespace for the globals and the locals, so that comprehensions and lambdas see the locals too."""
    return {"__builtins__": builtins, "locals": locals_.copy, **globals_, **locals_, "__known__": unknown.known}


def evaluate(text: str, globals_: dict[str, Any], locals_: dict[str, Any]) -> Any:
    return _trial.run(functools.partial(eval, prepare(text), _namespace(globals_, locals_)))


def _reads_only_scalars(code: types.CodeType, names: dict[str, Any]) -> bool:
    """Whether the code reads only plain scalars. A condition that does, such as `step == 14`, needs no trial run."""
    has_functions = any(type(constant) is types.CodeType for constant in code.co_consts)
    read = (names.get(name, code) for name in code.co_names if name != "__known__")
    return not has_functions and all(type(value) in SCALARS for value in read)


def holds(text: str, globals_: dict[str, Any], locals_: dict[str, Any]) -> bool:
    code, names = prepare(text), _namespace(globals_, locals_)
    if _reads_only_scalars(code, names):
        return bool(eval(code, names))
    return bool(_trial.run(lambda: bool(eval(code, names))))


def copied_arguments(text: str, globals_: dict[str, Any], locals_: dict[str, Any]) -> Any:
    """For `(ARGUMENT, ...)`: the positional arguments and the keywords, with a copy of each array."""
    given = evaluate(f"(lambda *positional, **named: (positional, named)){text}", globals_, locals_)
    if not text.rstrip().endswith(")") or type(given) is not tuple or list(map(type, given)) != [tuple, dict]:
        raise CommandError("'call' takes one call and nothing after it; use 'print' for other expressions")
    positional, named = given
    return tuple(map(arrays.copy_of, positional)), {name: arrays.copy_of(value) for name, value in named.items()}


def attribute_names(text: str, globals_: dict[str, Any], locals_: dict[str, Any]) -> list[str]:
    """The attributes of a dotted name, for completion; none if the program's code would have to run to find it."""
    first, *rest = text.split(".")
    value = (vars(builtins) | globals_ | locals_).get(first, attributes.ABSENT)
    for name in rest:
        value = attributes.stored_attribute(value, name)
    return [] if value is attributes.ABSENT else attributes.attribute_names(value)


def watched_attribute(owner: object, name: str) -> Any:
    """As getattr(), but quick for a stored attribute, since a watchpoint asks at each instruction."""
    reader = attributes.class_member(type(owner), "__getattribute__")
    value = attributes.stored_attribute(owner, name)
    if value is not attributes.ABSENT and type(reader) is types.WrapperDescriptorType:
        return value
    try:
        return _trial.run(lambda: getattr(owner, name))
    except CommandError as refusal:
        return Placeholder(f"<{refusal}>")
