"""Every program in tests/cases behaves the same captured as plain."""

from pathlib import Path

import numpy
import pytest

from support.cases import Case, all_cases
from support.child import in_child
from support.compare import difference


@pytest.mark.sanitized
@pytest.mark.parametrize("case", list(all_cases()), ids=str)
def test_case(case):
    pytest.importorskip(case.library)
    fault = in_child(case.fault)
    assert fault is None, fault


@pytest.mark.parametrize(
    ("want", "got"),
    [
        (0.0, -0.0),
        (1, True),
        ([1], (1,)),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        (numpy.zeros(2, "f4"), numpy.zeros(2, "i4")),
        (numpy.zeros(2), numpy.zeros((1, 2))),
        ([numpy.ones(2)], [numpy.nextafter(numpy.ones(2), 2)]),
    ],
)
def test_comparison_sees_what_equality_misses(want, got):
    assert difference(want, want) is None
    assert difference(want, got) is not None


def test_bounds_are_enforced():
    case = Case(Path("any.py"), "case_any", "expect: replays>=1", "numpy")
    assert case.unmet_bound({"inner_errors": 0, "replays": 1}) is None
    assert case.unmet_bound({"inner_errors": 0, "replays": 0}) == "replays is 0, want >=1"
    assert case.unmet_bound({"inner_errors": 1, "replays": 1}) == "inner_errors is 1, want ==0"
