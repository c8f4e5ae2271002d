"""`make test-install`: sotdb as a newcomer gets it, outside the checkout, in clean environments with NumPy alone."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import zipfile

import pytest

from support.debugging import ROOT, write

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
CLEAN = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "SOTDB", "MANPATH"))}
# The wheel has had the optimizer's time spent on it; the other two builds need only show that they work.
UNOPTIMIZED = "--config-settings=cmake.build-type=None"

PROGRAM = """
    import numpy, sotdb

    @sotdb.capture
    def normalize(x):
        total = x.sum()
        if total > 1:
            x = x / total
        return x

    print(normalize(numpy.ones(4)))
    """


def run(*command, cwd="/", **variables):
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=CLEAN | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def install(folder, *arguments):
    run(sys.executable, "-m", "venv", folder / "environment")
    run(folder / "environment/bin/pip", "install", "numpy>=2", *arguments)
    return folder / "environment/bin"


def assert_debugs_a_program(bin, folder):
    write(folder, "mine.py", PROGRAM)
    write(folder, "mine.sotdb", "catch BreakGraphError\nrun\nbt\nprint total\nsir\n")
    output = run(bin / "sotdb", "run", "--batch", "-x", "mine.sotdb", "mine.py", cwd=folder)
    for expected in (
        "data_dependent_branch",
        "#0 normalize (mine.py:6)",
        "value 4",
        "x.sum()",
        "[0.25 0.25 0.25 0.25]",
    ):
        assert expected in output
    assert run(bin / "sotdb", "--version").startswith(f"sotdb {VERSION},")
    assert ".SH SYNOPSIS" in (bin.parent / "share/man/man1/sotdb.1").read_text()


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    run(sys.executable, ROOT / "packaging/release.py", folder)
    return folder


@pytest.fixture(scope="module")
def wheel(release):
    return next(release.glob("*manylinux*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return install(tmp_path_factory.mktemp("with a space"), wheel)


def test_from_a_wheel(installed, tmp_path):
    assert_debugs_a_program(installed, tmp_path)


def test_from_a_source_archive(release, tmp_path):
    assert_debugs_a_program(install(tmp_path, UNOPTIMIZED, release / f"sotdb-{VERSION}.tar.gz"), tmp_path)


def test_from_a_git_url(release, tmp_path):
    with tarfile.open(release / f"sotdb-{VERSION}.tar.gz") as archive:  # It has the edits that are not committed yet.
        archive.extractall(tmp_path, **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
    repository = tmp_path / f"sotdb-{VERSION}"
    (repository / "PKG-INFO").unlink()
    for command in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All"]):
        run("git", *command, cwd=repository, GIT_CONFIG_GLOBAL=os.devnull)
    bin = install(tmp_path, UNOPTIMIZED, f"git+{repository.as_uri()}")
    shutil.rmtree(repository)
    assert_debugs_a_program(bin, tmp_path)


def test_the_wheel_carries_its_libraries_and_their_licences(wheel, installed):
    [module] = installed.parent.glob("lib/*/site-packages/sotdb/_core*.so")
    libraries = re.findall(r"=> (.*) \(", run("ldd", module))
    outside = {os.path.basename(path).partition(".")[0] for path in libraries if "/sotdb.libs/" not in path}
    assert outside <= {"libc", "libm", "libdl", "libpthread", "libz"}
    names = zipfile.ZipFile(wheel).namelist()
    for library in ("libedit", "libffi"):
        assert any(f"sotdb.libs/{library}" in name for name in names)
        assert any(f".dist-info/licenses/{library}" in name for name in names)
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)


def test_man_and_the_shells_find_their_files(installed):
    page = run("man", "--warnings", "sotdb", PATH=f"{installed}:{os.environ['PATH']}")
    assert "gdb for graph capture" in page
    for shell, path in [
        ("bash", "bash-completion/completions/sotdb"),
        ("zsh", "zsh/site-functions/_sotdb"),
        ("fish", "fish/vendor_completions.d/sotdb.fish"),
    ]:
        assert (installed.parent / "share" / path).read_text() == run(installed / "sotdb", "completion", shell)


def test_a_type_checker_sees_the_stubs(installed, tmp_path):
    write(
        tmp_path,
        "typed.py",
        """
        import sotdb

        @sotdb.capture(fullgraph=True)
        def double(x: int) -> int:
            return 2 * x

        report: sotdb.Report = sotdb.explain(double, 1)
        count: int = sotdb.stats()["breaks"] + double(1) + len(sotdb.__version__)
        double("one")  # type: ignore[arg-type]
        sotdb.absent  # type: ignore[attr-defined]
        """,
    )
    run(sys.executable, "-m", "mypy", "--strict", "--python-executable", installed / "python", "typed.py", cwd=tmp_path)


def test_the_stubs_match_the_module(installed, tmp_path):
    # The forms of `remove` differ in the names of their parameters, which one signature cannot say.
    allowed = write(tmp_path, "allowed", "sotdb._core.BreakpointManager.remove")
    [package] = installed.parent.glob("lib/*/site-packages/sotdb")
    for part in (package, package.with_suffix(".libs")):
        shutil.copytree(part, tmp_path / part.name)
    checker = [sys.executable, "-m", "mypy.stubtest", "--mypy-config-file", ROOT / "pyproject.toml"]
    run(*checker, "--allowlist", allowed, "sotdb._core", "sotdb.psdb", cwd=tmp_path)


NO_LIBRARIES = ["-DCMAKE_FIND_ROOT_PATH=/absent", "-DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY"]


@pytest.mark.parametrize(
    ("variables", "settings", "packages"),
    [
        ({"CC": "absent"}, [], "gcc libc6-dev"),
        ({}, ["-DPython_INCLUDE_DIR=/absent"], f"python{sysconfig.get_python_version()}-dev"),
        ({}, NO_LIBRARIES, "libedit-dev libffi-dev"),
    ],
)
def test_a_missing_build_dependency_names_its_package(tmp_path, variables, settings, packages):
    command = ["cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", f"-DPython_EXECUTABLE={sys.executable}", *settings]
    done = subprocess.run(command, env=CLEAN | variables, capture_output=True, text=True)
    named = re.findall(r"apt-get install (.*)", done.stderr)
    assert done.returncode != 0 and len(named) == 1 and set(packages.split()) <= set(named[0].split()), done.stderr
