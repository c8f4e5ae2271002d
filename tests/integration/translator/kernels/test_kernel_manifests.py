"""Manifests: how they are found, and how bad ones are refused."""

import json
import os
import re
import resource
import shutil

import pytest

import sotdb
from support.child import in_child
from support.debugging import sotdb as run_sotdb
from support.kernels import TRIALS, build

pytestmark = pytest.mark.sanitized

ARRAY = {"name": "x", "array": "float32", "direction": "in", "shape": [1]}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(TRIALS, tmp_path_factory.mktemp("built")).parent


@pytest.fixture
def folder(built, tmp_path):
    return shutil.copytree(built, tmp_path / "a folder é")


def document(*arguments, kernel=(), **changes):
    kernels = [{"name": "square", "arguments": arguments, **dict(kernel)}]
    return json.dumps({"format": 1, "library": "libtrials.so", "kernels": kernels} | changes)


def test_a_name_is_looked_for_along_the_path(folder, tmp_path, monkeypatch):
    monkeypatch.delenv("SOTDB_KERNEL_PATH", raising=False)
    monkeypatch.chdir(folder)
    with pytest.raises(sotdb.KernelError, match="SOTDB_KERNEL_PATH is not set"):
        sotdb.load_kernels("trials")
    assert sotdb.load_kernels("trials.json").axpy.manifest == str(folder / "trials.json")

    monkeypatch.setenv("SOTDB_KERNEL_PATH", f":{tmp_path / 'missing'}:")
    with pytest.raises(sotdb.KernelError, match=r"'trials\.json' is in none of the folders.*missing"):
        sotdb.load_kernels("trials")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SOTDB_KERNEL_PATH", f"missing:{folder.name}")
    assert sotdb.load_kernels("trials").axpy.library == str(folder / "libtrials.so")


BAD = [
    ("", "line 1: the JSON ends too soon"),
    ('{\n"format": 1,,\n}', "line 2: invalid JSON"),
    (document() + " []", "invalid JSON"),
    ("[" * 5000, "invalid JSON"),
    ("[]", "expected an object"),
    (document(library="libtrials.so\0x"), "a NUL character"),
    (document(format=2, novelty=True), "it has format 2, and this sotdb reads only format 1"),
    (document(format="1"), 'must have "format": 1'),
    ('{"format": 1, "format": 1}', "the key 'format' is given twice"),
    (document(kernals=[]), "unknown key 'kernals'"),
    (document(kernels={}), '"kernels" must be a list'),
    (document(library=None), '"library" is missing'),
    (document(library="../libtrials.so"), "must be a file in the manifest's folder"),
    (document(library="/libtrials.so"), "must be a file in the manifest's folder"),
    (document(library="absent.so"), "has the library been built?"),
    (document(library="trials.json"), "cannot load its library"),
    (document(kernel={"symbol": "absent"}), "the kernel 'square' needs the symbol 'absent'"),
    (document(kernel={"name": "a\x1b[2J"}), r"kernels[0]: 'a\x1b[2J' is not a C identifier"),
    (document(kernel={"name": "a" * 201}), "longer than 200"),
    (document(kernel={"returns": "float16"}), "'float16' is not one of bool int8"),
    (document(kernels=[{"name": "square", "arguments": []}] * 2), "kernels[1]: two kernels are named 'square'"),
    (document(ARRAY, ARRAY), "kernels[0].arguments[1]: two arguments are named 'x'"),
    (document({"name": "x"}), 'exactly one of "array", "scalar" and "size"'),
    (document(ARRAY | {"array": "float"}), "'float' is not one of"),
    (document(ARRAY | {"direction": "both"}), "the direction 'both' is not one of"),
    (document(ARRAY | {"shape": None}), '"shape" is missing'),
    (document(ARRAY | {"shape": ["n"]}), "no size is named 'n'"),
    (document(ARRAY | {"shape": [1.5]}), "a length must be a whole number"),
    (document(ARRAY | {"shape": [-1]}), "a length must be a whole number"),
    (document(ARRAY | {"shape": [1] * 9}), "at most 8 dimensions"),
    (document({"name": "n", "size": "float32"}), "a size must have an integer type"),
    (document({"name": "n", "scalar": "int8", "shape": []}), "only an array has"),
    (document(*[ARRAY] * 33), "at most 32 arguments"),
    (document(kernels=[0] * 4097), "at most 4096 kernels"),
]


@pytest.mark.parametrize(("text", "message"), BAD, ids=[str(index) for index in range(len(BAD))])
def test_a_bad_manifest_is_refused_with_its_place(folder, text, message):
    (folder / "bad.json").write_text(text)
    with pytest.raises(sotdb.KernelError, match=f"bad.json: .*{re.escape(message)}"):
        sotdb.load_kernels(folder / "bad.json")


def test_a_byte_order_mark_and_windows_line_ends_are_fine(folder):
    path = folder / "trials.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert sotdb.load_kernels(os.fsencode(path)).same_int8(3) == 3


def refusals(folder):
    if "LD_PRELOAD" not in os.environ:  # A sanitizer reserves terabytes.
        with open("/proc/self/statm") as sizes:
            room = int(sizes.read().split()[0]) * resource.getpagesize() + (200 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
    with open(folder / "huge.json", "wb") as huge:
        huge.truncate(1 << 33)
    os.mkfifo(folder / "pipe.json")
    found = []
    for name in ("huge.json", "pipe.json", ".", "absent.json"):
        with pytest.raises((sotdb.KernelError, FileNotFoundError)) as error:
            sotdb.load_kernels(folder / name)
        found.append(str(error.value).split(": ")[-1] if error.type is sotdb.KernelError else "absent")
    return found


def test_what_is_no_small_file_is_refused_at_once(folder):
    irregular = "it is not a regular file"
    assert in_child(refusals, folder, seconds=20) == [
        "a manifest may have at most 4 MB",
        irregular,
        irregular,
        "absent",
    ]


def test_a_manifest_at_the_limit_loads(folder):
    kernels = [
        {"name": f"k{index}", "symbol": "same_int8", "returns": "int8", "arguments": [{"name": "v", "scalar": "int8"}]}
        for index in range(4096)
    ]
    (folder / "many.json").write_text(document(kernels=kernels))
    assert sotdb.load_kernels(folder / "many.json").k4095(7) == 7


@pytest.mark.parametrize("name", ["trials.json", "libtrials.so"])
def test_a_report_does_not_replace_what_the_program_loads(folder, name):
    before = (folder / name).read_bytes()
    (folder / "program.py").write_text("import sotdb\nsotdb.load_kernels('./trials.json')\n")
    run = run_sotdb("explain", "-o", name, "program.py", cwd=folder)
    assert (folder / name).read_bytes() == before
    assert run.returncode != 0 and "would write over" in run.stderr and "Traceback" not in run.stderr
