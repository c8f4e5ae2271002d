"""`sotdb opcodes`."""

import collections
import dis
import json
import py_compile
import sysconfig
import types
import warnings
from pathlib import Path

import pytest

from support.debugging import sotdb, write

SOURCE = """
    __import__("os")._exit(3)
    class Shape:
        @property
        def area(self):
            return [lambda: ~side for side in self.sides]
    async def fetch(source):
        return await source
"""


def count_with_dis(paths):
    counts = collections.Counter()
    with warnings.catch_warnings(action="ignore"):
        codes = [compile(Path(path).read_bytes(), str(path), "exec", dont_inherit=True) for path in paths]
    for code in codes:
        counts.update(instruction.opname for instruction in dis.get_instructions(code))
        codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return counts


def counts_of(*paths):
    run = sotdb("opcodes", "--format", "json", *paths)
    assert (run.returncode, run.stderr) == (0, "")
    return {row["name"]: row["count"] for row in json.loads(run.stdout)["opcodes"]}


def test_it_agrees_with_dis_on_the_standard_library():
    root = Path(sysconfig.get_path("stdlib"))
    # Test data that is meant not to compile, and what is not part of the library.
    left_out = {"site-packages", "dist-packages", "test", "tests"}
    paths = {path.resolve() for path in root.rglob("*.py") if left_out.isdisjoint(path.relative_to(root).parts)}
    assert len(paths) > 400
    assert counts_of(*paths) == count_with_dis(paths)


@pytest.mark.sanitized
def test_rows_are_sorted_and_marked(tmp_path):
    expected = count_with_dis([write(tmp_path, "shapes.py", SOURCE)])
    for options, order in [([], lambda name: (-expected[name], name)), (["--sort", "alpha"], None)]:
        rows = sotdb("opcodes", "shapes.py", *options, cwd=tmp_path).stdout.splitlines()
        assert [row.partition("  refused")[0] for row in rows] == [
            f"{name:<20} {expected[name]}" for name in sorted(expected, key=order)
        ]
    assert "GET_AWAITABLE        1  refused (async_code) at shapes.py:7" in rows
    assert "UNARY_INVERT         1" in rows


@pytest.mark.sanitized
def test_a_folder_counts_each_module_once(tmp_path):
    source = write(tmp_path, "package/inner/shapes.py", SOURCE)
    py_compile.compile(source)
    py_compile.compile(source, source.with_suffix(".pyc"))
    (tmp_path / "package/loop").symlink_to(".")
    expected = count_with_dis([source])
    assert counts_of(tmp_path / "package") == counts_of(source.with_suffix(".pyc")) == expected
    source.unlink()
    assert counts_of(tmp_path / "package") == expected


@pytest.mark.sanitized
def test_files_that_cannot_be_read_are_named_and_the_rest_are_counted(tmp_path):
    whole = Path(py_compile.compile(write(tmp_path, "good.py", "x = 1"))).read_bytes()
    write(tmp_path, "broken.py", "x = 1\ndef")
    (tmp_path / "cut.pyc").write_bytes(whole[:30])
    (tmp_path / "old.pyc").write_bytes(b"\x55\x0d" + whole[2:])
    run = sotdb("opcodes", ".", cwd=tmp_path)
    broken, cut, old = run.stderr.splitlines()
    assert (run.returncode, broken, cut) == (
        1,
        "./broken.py:2: SyntaxError: invalid syntax",
        "./cut.pyc: it is damaged",
    )
    assert old.startswith("./old.pyc: it was not compiled by Python 3.") and "STORE_NAME           1" in run.stdout
    assert sotdb("opcodes", "missing", cwd=tmp_path).returncode == 2
