"""The Python interface of the translator: its counters, `fullgraph`, and `psdb`."""

import copy
import functools
import pickle
import subprocess
import sys

import numpy
import pytest

import sotdb
from sotdb import psdb


@pytest.fixture(autouse=True)
def fresh_counters():
    sotdb.reset()


@sotdb.capture
def doubled(x):
    return x * 2


def test_a_replay_runs_no_bytecode():
    doubled(numpy.ones(2))
    first = sotdb.stats()
    doubled(numpy.ones(2))
    assert (first["translations"], first["ops"], first["replays"]) == (1, 1, 0)
    assert sotdb.stats() == {**first, "replays": 1}


def test_reset_empties_the_cache():
    doubled(numpy.ones(2))
    sotdb.reset()
    assert set(sotdb.stats().values()) == {0}
    doubled(numpy.ones(2))
    assert sotdb.stats()["translations"] == 1


def test_fullgraph_raises_the_break_and_unwinds_the_program():
    log = []

    @sotdb.capture(fullgraph=True)
    def f(x):
        try:
            return x if x.sum() > 0 else -x
        finally:
            log.append("unwound")

    for _ in range(2):
        with pytest.raises(sotdb.BreakGraphError, match="contents of an array") as caught:
            f(numpy.ones(2))
        assert (caught.value.reason, caught.value.file, caught.value.function) == (
            "data_dependent_branch",
            __file__,
            "f",
        )
    assert log == ["unwound"] * 2


def test_fullgraph_cannot_be_silenced_by_a_handler():
    @sotdb.capture(fullgraph=True)
    def f(x):
        try:
            return x.item()
        except Exception:
            return None

    with pytest.raises(sotdb.BreakGraphError):
        f(numpy.ones(1))


def test_fullgraph_raises_a_fallback():
    async def later():
        pass

    with pytest.raises(sotdb.FallbackError, match="async_code"):
        sotdb.capture(later, fullgraph=True)()


@pytest.mark.parametrize(
    ("arguments", "options", "error", "text"),
    [((3,), {}, TypeError, "needs a callable, not int"), ((abs,), {"backend": "nope"}, ValueError, "unknown backend")],
)
def test_bad_arguments(arguments, options, error, text):
    with pytest.raises(error, match=text):
        sotdb.capture(*arguments, **options)


def test_a_captured_function_is_pickled_and_copied_as_a_plain_one():
    assert pickle.loads(pickle.dumps(doubled)) is copy.deepcopy(doubled) is doubled


def test_psdb_print_and_assert_true_run_on_every_call_with_no_break(capsys):
    @sotdb.capture
    def f(x):
        psdb.print("sum", x.sum())
        psdb.assert_true(x.sum() > 0)
        return psdb.in_sot()

    assert [f(numpy.full(2, 1)), f(numpy.full(2, 3)), psdb.in_sot()] == [True, True, False]
    with pytest.raises(AssertionError):
        f(numpy.full(2, -1))
    assert capsys.readouterr().out == "sum 2\nsum 6\nsum -2\n"
    assert sotdb.stats()["breaks"] == 0


def test_psdb_breakgraph_and_fallback():
    @sotdb.capture
    def f(x):
        psdb.breakgraph()
        y = x + 1
        psdb.fallback()
        return y * 2, psdb.in_sot()

    assert [(y.tolist(), inside) for y, inside in (f(numpy.ones(1)), f(numpy.ones(1)))] == [([4.0], False)] * 2
    assert [sotdb.stats()[name] for name in ("breaks", "fallbacks", "ops")] == [1, 1, 1]


def test_psdb_checks_cover_only_their_own_function():
    @psdb.check_no_breakgraph
    def strict(x, read):
        return x.item() if read else x + 1

    f = sotdb.capture(lambda x, read: (x.item(), strict(x, read)))
    assert f(numpy.ones(1), False)[0] == 1
    with pytest.raises(sotdb.BreakGraphError):
        f(numpy.ones(1), True)


def test_no_library_is_imported_for_the_program():
    program = (
        "import sys, sotdb; sotdb.capture(lambda n: n + 1)(1); print({'numpy', 'torch', 'paddle'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("size", [None, 16])
def test_a_remembered_answer_is_replayed_whatever_its_arguments(size, typed):
    @functools.lru_cache(size, typed)
    def count(*positional, **named):
        return len(positional) + len(named)

    @sotdb.capture
    def f():
        return count(), count(1), count("a"), count(2.5), count((1, 2), None), count(b=1), count(3, b=1, a="x")

    assert f() == (0, 1, 1, 1, 2, 1, 3)
    executed = sotdb.stats()["instructions"]
    assert f() == (0, 1, 1, 1, 2, 1, 3)
    assert sotdb.stats()["instructions"] == executed
    assert count.cache_info()[:2] == (7, 7)
