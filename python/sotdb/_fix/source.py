"""A file's text and tree, and edits that touch only the spans that change."""

import ast
import functools
import io
import itertools
import re
import tokenize
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sotdb._hints.syntax import dotted_name, parse

ATOMS = (ast.Constant, ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.List, ast.ListComp, ast.JoinedStr)


class Unfit(Exception):
    """A remedy is of the right family for a site, but a condition fails. The message says which, to the user."""


class Edit(NamedTuple):
    path: str
    start: int  # Offsets count the characters of a text whose lines end in "\n".
    end: int
    text: str

    def overlaps(self, other: "Edit") -> bool:
        """Equal edits are one edit, which two remedies may share."""
        return self != other and self.path == other.path and self.start < other.end and other.start < self.end


def edited(text: str, edits: Iterable[Edit]) -> str:
    pieces, done = [], 0
    for edit in sorted(dict.fromkeys(edits), key=lambda edit: (edit.start, edit.end)):
        pieces += [text[done : edit.start], edit.text]
        done = edit.end
    return "".join([*pieces, text[done:]])


class Source:
    """Raises SyntaxError for a text that does not parse."""

    def __init__(self, path: str, text: str) -> None:
        tree = parse(text)
        if tree is None:
            raise SyntaxError(f"{path} does not parse")
        self.path, self.text, self.tree = path, text, tree
        self.lines = text.split("\n")
        self.line_starts = [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]

    @functools.cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(each for each in (node, *self.ancestors(node)) if isinstance(each, ast.stmt))

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = (value for _, value in ast.iter_fields(self.parents[statement]))
        return next(value for value in fields if isinstance(value, list) and statement in value)

    def _offset(self, line: int, column: int) -> int:
        return self.line_starts[line - 1] + len(self.lines[line - 1].encode()[:column].decode())

    def start(self, node: Any) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: Any) -> int:
        return self._offset(node.end_lineno, node.end_col_offset)

    def of(self, node: ast.AST, edits: Iterable[Edit] = ()) -> str:
        """A node's text, with edits that lie inside it. An expression keeps the brackets that let it span lines."""
        start = self.start(node)
        moved = (edit._replace(start=edit.start - start, end=edit.end - start) for edit in edits)
        text = edited(self.text[start : self.end(node)], moved)
        return f"({text})" if isinstance(node, ast.expr) and "\n" in text and parse(text) is None else text

    def statements_from(self, other: ast.stmt) -> list[ast.stmt]:
        """The statement that starts where `other` does in another text of the file, and the rest of its block."""
        place = other.lineno, other.col_offset
        statements = (node for node in ast.walk(self.tree) if isinstance(node, ast.stmt))
        twin = next(node for node in statements if (node.lineno, node.col_offset) == place)
        return self.block_of(twin)[self.block_of(twin).index(twin) :]

    def indent(self, statement: ast.stmt) -> str:
        line = self.lines[statement.lineno - 1]
        return line[: len(line) - len(line.lstrip())]

    @functools.cached_property
    def indent_unit(self) -> str:
        bodies = (node.body[0] for node in self.tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef))
        return next(filter(None, map(self.indent, bodies)), "    ")

    def starts_line(self, statement: ast.stmt) -> bool:
        return statement.col_offset == len(self.indent(statement))

    def is_elif(self, statement: ast.stmt) -> bool:
        return self.text.startswith("elif", self.start(statement)) and isinstance(statement, ast.If)

    def line_end(self, node: Any) -> int:
        """The end of a node's last line, after any comment."""
        return int(self.line_starts[node.end_lineno] - 1)

    def header_end(self, loop: ast.For | ast.While) -> int:
        """The end of the last line of a loop's header, above any blank lines and comments."""
        rows = range(loop.body[0].lineno - 1, loop.lineno - 1, -1)
        return self.line_starts[next(row for row in rows if self.lines[row - 1].strip()[:1] not in ("", "#"))] - 1

    def dedented(self, statement: ast.stmt) -> str:
        """A statement with its comments, as it would stand at the top level."""
        text = self.text[self.start(statement) : self.line_end(statement)]
        shifted = text.replace(f"\n{self.indent(statement)}", "\n")
        tree = parse(shifted)
        if tree is None or ast.dump(tree.body[0]) != ast.dump(statement) or re.search("'''|\"\"\"", text):
            raise Unfit("the statement has a string of several lines, which moving it would change")
        return shifted

    @functools.cached_property
    def comments(self) -> dict[int, str]:
        tokens = tokenize.generate_tokens(io.StringIO(self.text).readline)
        return {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}

    # ---- Edits ----

    def insert(self, offset: int, text: str) -> Edit:
        return Edit(self.path, offset, offset, text)

    def replace(self, node: ast.AST, text: str) -> Edit:
        return Edit(self.path, self.start(node), self.end(node), text)

    def replace_to_line_end(self, statement: ast.stmt, text: str) -> Edit:
        """For a statement that moves elsewhere with its comments."""
        return Edit(self.path, self.start(statement), self.line_end(statement), text)

    def replace_operand(self, node: ast.expr, text: str) -> Edit:
        """Like `replace`, with brackets if the expression around the node needs them."""
        parent = self.parents[node]
        is_whole = isinstance(parent, ast.stmt | ast.keyword | ast.Lambda) or node in getattr(parent, "args", ())
        return self.replace(node, text if is_whole else operand(text))

    def insert_above(self, statement: ast.stmt, lines: Iterable[str]) -> Edit:
        """The statement must start its line. The new lines go above its decorators."""
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        # The first two lines keep their places, since `#!` and an encoding count only there.
        while self.lines[first - 2].lstrip().startswith("#") and first > 3 and first - 1 in self.comments:
            first -= 1
        text = "".join(f"{self.indent(statement)}{line}\n" if line else "\n" for line in lines)
        return self.insert(self.line_starts[first - 1], text)

    def replace_statements(self, statements: list[ast.stmt], lines: list[str]) -> Edit:
        """Keeps each comment: the first line's on the new first line, and the others on lines above it."""
        first, last = statements[0], statements[-1]
        rows = range(first.lineno, (last.end_lineno or 0) + 1)
        lost = {row: text for row in rows if (text := self.comments.get(row)) and text not in "\n".join(lines)}
        if first.lineno in lost and lines and "\n" not in lines[0]:
            lines = [f"{lines[0]}  {lost.pop(first.lineno)}", *lines[1:]]
        text = f"\n{self.indent(first)}".join([*lost.values(), *lines])
        return Edit(self.path, self.start(first), self.line_end(last), text)

    def remove(self, statement: ast.stmt) -> Edit:
        """For a statement that has its lines to itself, in a block that has others. Its comments stay."""
        edit = self.replace_statements([statement], [])
        return edit if edit.text else edit._replace(start=self.line_starts[statement.lineno - 1], end=edit.end + 1)

    def indent_lines(self, statements: list[ast.stmt], levels: int = 1) -> list[Edit]:
        """Leaves the inside of a string as it is."""
        strings = (
            node for each in statements for node in ast.walk(each) if isinstance(node, ast.Constant | ast.JoinedStr)
        )
        inside = {row for node in strings for row in range(node.lineno + 1, (node.end_lineno or 0) + 1)}
        rows = range(statements[0].lineno, (statements[-1].end_lineno or 0) + 1)
        rows_to_move = [row for row in rows if row not in inside and self.lines[row - 1].strip()]
        return [self.insert(self.line_starts[row - 1], self.indent_unit * levels) for row in rows_to_move]

    # ---- The module's top level ----

    def name_of_module(self, module: str) -> str | None:
        """What the top level calls a module that it imports."""
        aliases = (alias for node in self.tree.body if isinstance(node, ast.Import) for alias in node.names)
        for alias in aliases:
            if alias.name == module or (alias.asname is None and alias.name.partition(".")[0] == module):
                return alias.asname or module
        return None

    def after_imports(self, module: str | None = None) -> int:
        """The offset of the line below the first run of imports, or below the run that imports `module`."""
        body, end = self.tree.body, None
        for index, node in enumerate(body):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                if end is not None:
                    break
            elif end is not None or module is None or re.search(rf"import .*\b{module}\b", self.of(node)):
                end = index
        if end is None and ast.get_docstring(self.tree) is None:
            return self.insert_above(body[0], []).start
        return self.line_end(body[end or 0]) + 1

    def top_statement(self, node: ast.AST) -> ast.stmt:
        return next(each for each in self.tree.body if each is node or each in self.ancestors(node))


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def operand(text: str) -> str:
    """The text of an expression, in brackets unless it binds as tightly as a name."""
    node = expression(text)
    is_bracketed = (node.lineno, node.col_offset) != (1, 0)
    return text if isinstance(node, ATOMS) or is_bracketed else f"({text})"


def renamed(text: str, names: Mapping[str, str]) -> str:
    """An expression with other text in place of the given names, which may be dotted."""
    source = Source("", text)

    def edits(node: ast.AST) -> Iterator[Edit]:
        if (name := dotted_name(node) or "") in names:
            yield source.replace(node, names[name])
        else:
            for child in ast.iter_child_nodes(node):
                yield from edits(child)

    return edited(text, edits(source.tree))
