"""Syntax and builtins that only the newer releases of CPython have behave as in plain Python."""

import json
import sys

import pytest

from support.debugging import Terminal, python, write

pytestmark = pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")

HARNESS = """
import json, sys, numpy as np, sotdb
call = sotdb.capture(f) if sys.argv[1:] == ["captured"] else f
for _ in range(4):
    try:
        print(repr(call(np.ones(2))))
    except Exception as error:
        print(type(error), error)
    globals().get("between", int)()
before = sotdb.stats()
call(np.ones(2)) if "error" not in f.__doc__ else None
print(json.dumps({name: (before[name], sotdb.stats()[name] - before[name]) for name in ("breaks", "inner_errors")}))
"""
# The source of `f`, and how many breaks the first calls have, if that matters.
PROGRAMS = {
    "lazy_module": ("lazy import noisy\ndef f(x):\n ''\n print\n return noisy.scale(x)", 1),
    "lazy_function": ("lazy from noisy import scale\ndef f(x):\n ''\n return scale(x + 1)", 1),
    "lazy_in_another_module": ("import holder\ndef f(x):\n ''\n return holder.scale(x), holder.scale(x)", 1),
    "lazy_from_in_a_function": ("import holder\ndef f(x):\n ''\n from holder import scale\n return scale(x)", 1),
    "lazy_submodule": ("import tree\nlazy import tree.leaf as other\ndef f(x):\n ''\n return x * tree.leaf.SIZE", 1),
    "lazy_submodule_declared_later": (
        "import tree\ndef between(): exec('lazy import tree.leaf', {})\ndef f(x):\n ''\n return hasattr(tree, 'leaf')",
        1,
    ),
    "lazy_import_fails": ("lazy import absent\ndef f(x):\n 'error'\n return absent.scale(x)", 1),
    "unpacking_comprehensions": (
        "def f(x):\n ''\n rows = [[x, 1], (2,)]\n"
        " return [*a for a in rows], list(*a for a in rows), {*a for a in ['ab', 'b']} == set('ab'),"
        " {**a for a in [{1: x}, {2: 3}]}",
        0,
    ),
    "iterable_is_checked_at_once": ("def f(x):\n 'error'\n (a for a in 3)\n return x", 0),
    "frozendict": (
        "import itertools, types\nfrozen = frozendict(a=1, b=2)\n"
        "views = itertools.cycle([{'c': 3}.items(), frozen.items(), types.MappingProxyType(frozen).items()])\n"
        "def between(): global view; view = next(views)\nbetween()\n"
        "def f(x):\n 'error'\n match frozen:\n  case frozendict(whole): pass\n"
        " return list(view), len(view), dict(frozen), {**frozen}, sorted(frozen.keys()),"
        " [k for k in whole], frozen['a'], {'z': x} | frozen, dict(**frozen), frozen == {'a': 1, 'b': 2},"
        " {'a'} & frozen.keys(), next(iter(frozen.values()))",
        None,
    ),
    "send_to_a_sequence": ("def g(a): yield from a\ndef f(x):\n 'error'\n k = g([x, 2])\n next(k), k.send(1)", 0),
    "shared_integers": ("def f(x):\n ''\n a, b = 1000, 1020\n return a + 24 is b + 4, a + 25 is b + 5", 0),
}


def write_modules(folder):
    write(folder, "noisy.py", "print('loading')\ndef scale(x): return x * 2")
    write(folder, "holder.py", "lazy from noisy import scale")
    write(folder, "tree/__init__.py", "")
    write(folder, "tree/leaf.py", "SIZE = 3")


@pytest.mark.parametrize("name", PROGRAMS)
def test_captured_code_behaves_as_plain_code(tmp_path, name):
    source, breaks = PROGRAMS[name]
    write_modules(tmp_path)
    write(tmp_path, "main.py", source + HARNESS)
    *plain, _ = python("main.py", cwd=tmp_path).stdout.splitlines()
    *captured, counters = python("main.py", "captured", cwd=tmp_path).stdout.splitlines()
    assert captured == plain and len(plain) >= 4
    counters = json.loads(counters)
    assert counters["inner_errors"] == [0, 0] and (breaks is None or counters["breaks"] == [breaks, 0])


def test_looking_at_a_lazy_import_does_not_run_it(tmp_path):
    write_modules(tmp_path)
    source = "import holder, sotdb\nlazy import noisy\ndef f():\n return 1\nsotdb.capture(f)()\nprint('end')\nnoisy"
    write(tmp_path, "main.py", source)
    with Terminal("-m", "sotdb", "run", "-ex", "break f", "-ex", "run", "main.py", cwd=tmp_path) as terminal:
        terminal.wait()
        assert "would import noisy" in terminal.type("print noisy")
        assert "would import noisy" in terminal.type("print holder.scale")
        assert "loading" not in terminal.type("print vars(holder)") + terminal.type("whatis noisy")
        assert terminal.type("continue").split()[:2] == ["end", "loading"]
