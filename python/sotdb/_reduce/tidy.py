"""Shrinking that the fuzzer's reducer cannot do or does slowly, and the layout of the finished script."""

import ast
import re
from collections.abc import Callable

from sotdb._reduce.sources import MARK

Test = Callable[[str], bool]
LONGEST_LINE = 100
PAIRS = re.compile(r"\[(\(\d+, [^][]*)\]\)")  # The last argument of with_values().
PAIR = re.compile(r"\(\d+, (?:\([^)]*\)|[^)]*)\)")


def _defined(statement: ast.stmt) -> list[str]:
    """The names that a statement does nothing but define or fill in."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name] if statement.name != "scenario" else []
    if isinstance(statement, ast.Import):
        return [each.asname or each.name.partition(".")[0] for each in statement.names]
    if isinstance(statement, ast.Assign) and "compiled" not in ast.unparse(statement):
        names = [each.id for each in ast.walk(statement.targets[0]) if isinstance(each, ast.Name) and each.id != "vars"]
        return names[:1]
    return []


def without_unused(text: str) -> str:
    """Takes out the top-level statements that define what nothing else uses."""
    statements, lines = ast.parse(text).body, text.splitlines(True)
    used = {"scenario"}
    kept: list[ast.stmt] = []
    while fresh := [
        each for each in statements if each not in kept and (not _defined(each) or used & {*_defined(each)})
    ]:
        kept += fresh
        used |= {node.id for each in fresh for node in ast.walk(each) if isinstance(node, ast.Name)}
    spans = [
        (min(node.lineno for node in (each, *getattr(each, "decorator_list", ()))), each.end_lineno) for each in kept
    ]
    return "".join("".join(lines[start - 1 : end]) for start, end in sorted(spans))


def _fewest(count: int, holds_without: Callable[[set[int]], bool]) -> None:
    """Tries to do without all of `count` things, then without each half of them, and so on down to single ones."""
    dropped: set[int] = set()
    size = count
    while size >= 1:
        for start in range(0, count, size):
            more = set(range(start, min(start + size, count))) - dropped
            if more and holds_without(dropped | more):
                dropped |= more
        size //= 2


def with_fewest_values(text: str, holds: Test) -> str:
    """Keeps as few of the program's array elements as `holds` allows."""
    spans = [
        (found.start(1) + pair.start(), found.start(1) + pair.end())
        for found in PAIRS.finditer(text)
        for pair in PAIR.finditer(found[1])
    ]
    best = text

    def holds_without(dropped: set[int]) -> bool:
        nonlocal best
        pieces, done = [], 0
        for start, end in (spans[index] for index in sorted(dropped)):
            pieces.append(text[done:start])
            done = end + 2 * text.startswith(", ", end)
        candidate = ("".join(pieces) + text[done:]).replace("), ])", ")])")
        candidate = re.sub(r"with_values\(((?:(?!with_values).)*?), \[\]\)", r"\1", candidate)
        best = candidate if holds(candidate) else best
        return best is candidate

    _fewest(len(spans), holds_without)
    return best


def count_values(text: str) -> int:
    return sum(len(PAIR.findall(found[1])) for found in PAIRS.finditer(text))


def with_fewest_statements(text: str, holds: Test) -> str:
    """Drops runs of simple statements at once, where the reducer would try them one by one."""
    lines = text.splitlines(True)
    simple = [
        index
        for index, line in enumerate(lines)
        if re.match(r"[\w(]", line) and not line.rstrip().endswith((":", MARK))
    ]
    simple = [index for index in simple if "compiled" not in lines[index]][::-1]
    best = text

    def holds_without(dropped: set[int]) -> bool:
        nonlocal best
        gone = {simple[index] for index in dropped}
        candidate = without_unused("".join(line for index, line in enumerate(lines) if index not in gone))
        best = candidate if candidate == best or holds(candidate) else best
        return best == candidate

    _fewest(len(simple), holds_without)
    return best


def with_fewest_variables(text: str, holds: Test) -> str:
    """Puts the value of a variable that only the next line uses in its place."""
    for name in re.findall(r"(?m)^ *(\w+) = ", text)[::-1]:
        use = rf"(?<![\w.'\"]){name}(?![\w=])"
        found = re.search(rf"(?m)^ *{name} = ([\w.]+\(.*\))\n(.*?){use}", text)
        if found and len(re.findall(use, text)) == 2 and len(found[0]) < LONGEST_LINE:
            candidate = text[: found.start()] + found[2] + found[1] + text[found.end() :]
            text = candidate if holds(candidate) else text
    return text


def shrink(text: str, holds: Test) -> None:
    """`holds` keeps the latest script that it accepts."""
    text = without_unused(text) if holds(without_unused(text)) else text
    with_fewest_variables(with_fewest_statements(with_fewest_values(text, holds), holds), holds)


def laid_out(text: str) -> str:
    """Puts the imports first, and blank lines around definitions."""
    lines = text.splitlines()
    imports = sorted({line for line in lines if line.startswith("import ")})
    spaced: list[str] = [*imports, ""]
    is_in_definition = False
    for line in (line for line in lines if line not in imports):
        opens = line.lstrip().startswith(("def ", "class ", "@")) and not spaced[-1].lstrip().startswith(
            ("@", "class ")
        )
        if not line.startswith(" "):
            spaced += (
                ["", ""][not spaced[-1] :] if opens or (is_in_definition and not spaced[-1].startswith("@")) else []
            )
            is_in_definition = line.startswith(("def ", "class ", "@"))
        elif opens and not spaced[-1].endswith(":"):
            spaced.append("")
        spaced.append(line)
    return "\n".join(spaced) + "\n"
