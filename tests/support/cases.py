"""Finds and runs the programs in tests/cases. docs/testing.md describes their form."""

import ast
import contextlib
import importlib.util
import io
import operator
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from support.compare import difference

DIRECTORY = Path(__file__).resolve().parents[1] / "cases"
LIBRARIES = ("numpy", "torch")
COMPARISONS = {"<=": operator.le, ">=": operator.ge, "==": operator.eq}


@dataclass(frozen=True)
class Case:
    path: Path
    name: str
    docstring: str
    library: str

    def __str__(self):
        return f"{self.path.stem}-{self.name.removeprefix('case_')}-{self.library}"

    def observe(self, capture):
        """What the case returns and prints, in a module that no earlier run has touched."""
        spec = importlib.util.spec_from_file_location(f"cases_{self.path.stem}", self.path)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            spec.loader.exec_module(module)
            value = getattr(module, self.name)(capture, importlib.import_module(self.library))
        return {"value": value, "printed": printed.getvalue()}

    def unmet_bound(self, counters):
        for bound in " ".join(["inner_errors==0", *re.findall(r"expect:(.*)", self.docstring)]).split():
            parts = re.fullmatch(r"(\w+)(<=|>=|==)(\d+)", bound)
            if not parts:
                return f"cannot read the bound {bound!r}"
            counter, sign, limit = parts.groups()
            if not COMPARISONS[sign](counters[counter], int(limit)):
                return f"{counter} is {counters[counter]}, want {sign}{limit}"
        return None

    def fault(self):
        """How the captured run differs from the plain one or misses its bounds, or None."""
        import sotdb

        want = self.observe(lambda function: function)
        sotdb.reset()
        return difference(want, self.observe(sotdb.capture)) or self.unmet_bound(sotdb.stats())


def all_cases():
    for path in sorted(DIRECTORY.rglob("*.py")):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.FunctionDef) and node.name.startswith("case_"):
                docstring = ast.get_docstring(node) or ""
                only = re.search(r"only:(.*)", docstring)
                for library in only.group(1).split() if only else LIBRARIES:
                    yield Case(path, node.name, docstring, library)
