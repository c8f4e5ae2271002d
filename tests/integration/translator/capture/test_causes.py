"""Events name their cause in the program's own terms."""

import json

import pytest

from support.debugging import sotdb, write


@pytest.fixture
def explain(tmp_path):
    def causes(source):
        run = sotdb("explain", "--format", "json", write(tmp_path, "program.py", source))
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)["causes"]

    return causes


def test_size_that_depends_on_data(explain):
    (cause,) = explain("""
        import numpy, sotdb
        f = sotdb.capture(lambda x: x if len(x[x > 0]) < 5 else ~x)
        for count in range(7):
            f(numpy.arange(8) < count)
    """)
    assert (cause["reason"], cause["count"]) == ("data_dependent_shape", 3)


def test_guard_on_the_arguments_of_a_callable_object_has_a_place(explain):
    (cause,) = explain("""
        import numpy, sotdb
        class Model:
            def __call__(self, x, **options):
                return x + 1
        f = sotdb.capture(Model())
        f(numpy.ones(2)), f(numpy.ones(2), fast=True)
    """)
    assert cause["function"] == "__call__"


def test_state_that_the_first_call_sets_up(explain):
    (cause,) = explain("""
        import numpy, sotdb
        state = {}
        f = sotdb.capture(lambda x: x + state.setdefault("mean", x * 0))
        f(numpy.ones(2)), f(numpy.ones(2))
    """)
    assert cause["reason"] == "value_appeared"


def test_check_on_a_symbolic_value_names_its_source(explain):
    causes = explain("""
        import numpy, sotdb
        @sotdb.capture
        def f(x, step):
            x = x * step
            return x if step + 1 < 9 else -x
        for step in range(10):
            f(numpy.ones(2), step)
    """)
    assert "lt(add(step, 1), 9)" in json.dumps(causes)


def test_backward_has_its_own_reason(explain):
    pytest.importorskip("torch")
    (cause,) = explain("""
        import torch, sotdb
        sotdb.capture(lambda x: (x * 2).sum().backward())(torch.ones(2, requires_grad=True))
    """)
    assert cause["reason"] == "backward_pass"
