"""The plugin, in real runs of pytest."""

import json
import re

import pytest

from support import warm
from support.debugging import python, write

SUITE = """
import numpy as np, pytest, sotdb

@sotdb.capture
def clip(x):
    return x if x.sum() > 0 else -x

@sotdb.capture
def scale(x):
    return x * 2

@pytest.fixture
def warmed():
    clip(np.ones(2))

@pytest.mark.sotdb(breaks=0, recompiles=0)
@pytest.mark.parametrize("size", [2, 3])
def test_whole(size):
    scale(np.ones(size))

@pytest.mark.sotdb(breaks=0)
def test_broken(warmed):
    pass

@pytest.mark.sotdb(breaks=1)
def test_allowed():
    clip(np.ones(2))

@pytest.mark.sotdb
def test_recompiled():
    scale(np.ones(2)), scale(np.ones(3))

@pytest.mark.sotdb
def test_idle():
    pass

@pytest.mark.sotdb(brakes=0)
def test_mistyped():
    pass

def test_fixture(sotdb_report):
    clip(np.ones(2))
    assert [cause.reason for cause in sotdb_report.causes] == ["data_dependent_branch"]

def test_asserted(sotdb_report):
    clip(np.ones(2))
    assert not sotdb_report.causes, sotdb_report
"""
UNMARKED = """
import numpy as np, sotdb

def test_clip():
    sotdb.capture(lambda x: x if x.sum() > 0 else -x)(np.ones(2))

def test_scale():
    sotdb.capture(lambda x: x * 2)(np.ones(2))
"""
COMPILED = """
import pytest
import torch

@torch.compile(backend="eager")
def clip(x):
    return x + 1 if x.sum() > 0 else -x

@pytest.mark.sotdb(breaks=0)
@pytest.mark.parametrize("turn", [1, 2])
def test_clip(turn):
    clip(torch.ones(2))

@pytest.mark.sotdb(graphs=1)
def test_scalar():
    torch.compile(lambda x: x * x.sum().item(), backend="eager", fullgraph=True)(torch.ones(2))
"""


def run(folder, source, *options, status):
    write(folder, "test_model.py", source)
    words = "-m", "pytest", "-p", "pytest_sotdb", "-p", "no:cacheprovider", "-q", *options, "test_model.py"
    done = warm.python(*words, cwd=folder)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_a_marker_fails_a_test_and_shows_the_cause(tmp_path, workers):
    shown = run(tmp_path, SUITE, "--sotdb", *workers, status=1)
    failed = sorted(re.findall(r"(?m)^FAILED \S+::test_(\w+)", shown))
    assert failed == ["asserted", "broken", "idle", "mistyped", "recompiled"] and "entries are hidden" not in shown
    assert re.search(r"- sotdb: sotdb_report -+\n(.*\n){,4}  --> test_model.py:5 in clip", shown)
    assert re.search(r"test_model.py::test_broken has 1 break, of 0 allowed.\n(.*\n){,4}  --> test_model.py:5", shown)
    assert "test_recompiled has 1 recompile, of 0 allowed" in shown and "but compiled nothing" in shown
    assert "takes counts named breaks, recompiles, fallbacks, graphs, not brakes=0" in shown
    assert re.search(r"::test_allowed: \d graphs?, 1 break\n  test_model.py:5: .*\[data_dependent_branch\]", shown)
    assert "Tests that compiled: 7. With causes: 5." in shown


def test_a_baseline_accepts_what_it_was_given(tmp_path):
    gate, update = "--sotdb-baseline=accepted.json", "--sotdb-update-baseline"
    assert "add --sotdb-update-baseline to make it" in run(tmp_path, UNMARKED, gate, status=4)
    assert "Causes added to accepted.json: 1." in run(tmp_path, UNMARKED, gate, update, "-n", "2", status=0)
    run(tmp_path, UNMARKED, gate, update, "-k", "scale", status=0)
    assert len(json.loads((tmp_path / "accepted.json").read_text())["causes"]) == 1
    shown = run(tmp_path, UNMARKED.replace("x * 2", "x.tolist()"), gate, status=1)
    assert "test_scale has causes that accepted.json lacks" in shown and "1 failed, 1 passed" in shown
    (tmp_path / "accepted.json").write_text("{")
    assert "line 1 column 2" in run(tmp_path, UNMARKED, gate, status=4)


@pytest.mark.skipif(not warm.is_installed("torch"), reason="needs torch")
@pytest.mark.parametrize("options", [(), ("--sotdb-forecast",)], ids=["dynamo", "forecast"])
def test_each_test_compiles_afresh(tmp_path, options):
    shown = run(tmp_path, COMPILED, *options, status=1)
    assert shown.count("has 1 break, of 0 allowed.\n") >= 2 and "2 failed, 1 passed" in shown
    assert ("`graphs` is not checked" in shown) == bool(options)


def test_sotdb_is_not_imported_unless_it_is_used(tmp_path):
    run(tmp_path, "import sys\ndef test_alone(): assert 'sotdb' not in sys.modules", status=0)


def test_an_old_pytest_is_disturbed_only_by_a_test_that_asks_for_the_plugin(tmp_path):
    old = """
        import pytest

        hookimpl = pytest.hookimpl
        pytest.__version__, pytest.hookimpl = "7.0.1", lambda hookwrapper: hookimpl(hookwrapper=hookwrapper)
        import pytest_sotdb
        pytest.hookimpl = hookimpl
        raise SystemExit(pytest.main())
    """
    write(tmp_path, "old.py", old)
    write(tmp_path, "test_it.py", "import pytest\ndef test_plain(): pass\n@pytest.mark.sotdb\ndef test_marked(): pass")
    plain, marked = (
        python("old.py", "-p", "pytest_sotdb", "-k", name, cwd=tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        for name in ("plain", "marked")
    )
    assert plain.returncode == 0 and "1 passed" in plain.stdout
    assert marked.returncode == 4 and "needs pytest 8 or later, and this is 7.0.1" in marked.stderr
