"""--patch runs a program as if a diff were applied, and leaves the disk as it was."""

import difflib
from pathlib import Path

import pytest

import sotdb as package
from support.debugging import python, sotdb, write

SCRIPT = """\
import inspect
import numpy as np
import sotdb
from library import layers

@sotdb.capture
def step(x):
    return layers.scale(x) + 1

print(step(np.ones(1)), inspect.getsource(layers.scale).splitlines()[-1].strip())
"""
LAYERS = "def scale(x):\n    return x * 2\n"
BREAKING = "# A new first line.\ndef scale(x):\n    return x * float(x[0] + 2)\n"


def diff(name, old, new):
    names = (f"a/{name}" if old else "/dev/null", f"b/{name}" if new else "/dev/null")
    return "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), *names))


@pytest.fixture
def folder(tmp_path):
    """A program's folder, beside which the package `library` is installed."""
    (tmp_path / "site/library").mkdir(parents=True)
    (tmp_path / "work").mkdir()
    write(tmp_path / "site/library", "__init__.py", "")
    write(tmp_path / "site/library", "layers.py", LAYERS)
    write(tmp_path / "work", "main.py", SCRIPT)
    return tmp_path / "work"


def settings(folder):
    path = f"{Path(package.__file__).parents[1]}:{folder.parent / 'site'}"
    return {"cwd": folder, "PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": ""}


def explain(folder, patch, *arguments):
    (folder / "a.patch").write_bytes(patch.encode())
    return sotdb("explain", "--patch", "a.patch", *(arguments or ["main.py"]), **settings(folder))


def test_the_script_and_a_package_are_patched_and_cached_bytecode_is_untouched(folder):
    assert python("main.py", **settings(folder)).stdout == "[3.] return x * 2\n"
    files = {path: path.read_bytes() for path in folder.parent.rglob("*.py*")}
    assert any(path.name.startswith("layers.") and path.suffix == ".pyc" for path in files)
    patch = diff("main.py", SCRIPT, SCRIPT.replace("+ 1", "+ 10")) + diff("library/layers.py", LAYERS, BREAKING)
    done = explain(folder, patch, "--record", "../run", "main.py")
    assert done.stdout.startswith("[13.] return x * float(x[0] + 2)\n"), done.stderr
    assert "layers.py:3" in done.stdout and done.stdout.count("return x * float(x[0] + 2)") == 2
    assert {path: path.read_bytes() for path in folder.parent.rglob("*.py*")} == files
    replayed = sotdb("replay", "--batch", "-ex", "catch All", "-ex", "run", "../run", cwd=folder)
    assert "return x * float(x[0] + 2)" in replayed.stdout


def test_a_traceback_shows_the_patched_line(folder):
    done = explain(folder, diff("src/library/layers.py", LAYERS, LAYERS + "raise KeyError('patched' + '!')\n"))
    assert done.returncode == 1 and "raise KeyError('patched' + '!')" in done.stderr


def test_a_moved_hunk_in_a_file_from_windows_applies_beside_a_new_module_and_a_capture(folder):
    (folder.parent / "site/library/layers.py").write_bytes(("\ufeff#\n\n" + LAYERS).replace("\n", "\r\n").encode())
    new = "def scale(x):\n    from library.extra import FACTOR\n    return x * FACTOR\n"
    patch = diff("library/layers.py", LAYERS, new) + diff("library/extra.py", "", "FACTOR = 7\n")
    patch = f"Subject: a change\n\n{patch}{diff('notes.txt', 'a', 'b')[:-4]}-a\n+b\n-- \n2.39\n"
    done = explain(folder, patch, "--capture", "library.layers:scale", "-m", "main")
    assert done.stdout.startswith("[8.] return x * FACTOR\n"), done.stderr
    assert "'b/notes.txt' is not Python source" in done.stderr


PARENT = """\
import multiprocessing, subprocess, sys
from library import layers

def work():
    print(sys.argv[1:], __name__, layers.scale(1), flush=True)

if __name__ == "__main__" and sys.argv[1:]:
    work()
elif __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=work)
    worker.start()
    worker.join()
    subprocess.run([sys.executable, __file__, "child"], cwd="/")
"""


def test_child_processes_have_the_patch(folder):
    write(folder, "main.py", PARENT)
    write(
        folder.parent / "site", "sitecustomize.py", (Path(__file__).parents[4] / "python/sotdb-record.pth").read_text()
    )
    patch = diff("main.py", PARENT, PARENT.replace("scale(1)", "scale(5)"))
    done = explain(folder, patch + diff("library/layers.py", LAYERS, LAYERS.replace("2", "3")))
    assert done.stdout.splitlines()[:2] == ["[] __mp_main__ 15", "['child'] __main__ 15"], done.stderr


GOOD = diff("library/layers.py", LAYERS, BREAKING)


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (GOOD.replace("x * 2", "x * 4"), "layers.py: line 2 is '    return x * 2', and not '    return x * 4'"),
        (diff("library/layers.py", BREAKING, LAYERS), "the file has this change already"),
        (
            GOOD.replace("layers", "absent"),
            "a.patch:1: library/absent.py is neither in this folder nor in an installed",
        ),
        (GOOD[: GOOD.rindex("+    return")], "a.patch:3: this hunk does not have the 2 old and 3 new lines"),
        (GOOD.replace("+ 2)", "+ 2"), "layers.py:3 has a syntax error"),
        (diff("main.py", "", "x = 1\n"), "main.py, which exists already"),
        ("--- a/os.py\n+++ b/os.py\n@@ -0,0 +1 @@\n+#\n", "os.py cannot be patched"),
        (LAYERS, "a.patch is not a unified diff"),
    ],
)
def test_a_diff_that_does_not_apply_is_refused_before_the_program_starts(folder, patch, message):
    done = explain(folder, patch)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


def test_a_name_with_no_prefix_keeps_its_first_folder(tmp_path):
    (tmp_path / "package").mkdir()
    for name in ("settings.py", "package/settings.py"):
        (tmp_path / name).write_text("RATE = 1\n")
    (tmp_path / "main.py").write_text("import settings, package.settings\nprint(settings.RATE, package.settings.RATE)")
    names = "--- package/settings.py.orig\n+++ package/settings.py\n"
    (tmp_path / "rate.patch").write_text(names + "@@ -1 +1 @@\n-RATE = 1\n+RATE = 2\n")
    assert sotdb("explain", "--patch", "rate.patch", "main.py", cwd=tmp_path).stdout.startswith("1 2\n")
