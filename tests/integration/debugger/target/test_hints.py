"""The chooser of hints, which every translator and the readers of logs share."""

import textwrap

import pytest

from sotdb import _hints

WHERE = "compute both sides and choose with where()"
LINK = "https://example.org/gb0001.html"


def hint_at(body, reason="data_dependent_branch", translator="dynamo", **facts):
    """The hint for the line that is marked `# here`, in a function with this body."""
    lines = f"def f(self, x, mask):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n".splitlines(keepends=True)
    line = next(number for number, text in enumerate(lines, 1) if "# here" in text)
    event = {"event": "BreakGraphError", "reason": reason, "translator": translator, "hint": "the default"}
    return _hints.choose(event | {"lines": lines, "line": line} | facts)


@pytest.mark.parametrize(
    "body",
    [
        "if x.sum() > 0:  # here\n    x = x * 2\nelse:\n    x = x - 1",
        "if x.sum() > 0:  # here\n    return x\nreturn -x",
        "return x if x.sum() > 0 else -x  # here",
        "y = torch.randn(3) + self.net(x).sum()\nz = self.net(y)\nif z.max() > 1:  # here\n    x = x / z",
    ],
)
def test_where_is_offered_when_both_sides_only_compute_arrays(body):
    assert hint_at(body) == WHERE


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("draw = torch.rand([])\nif draw < self.rate:  # here\n    skip = True", "`self.rate > 0 and ...`"),
        ("draw = torch.rand([])\nskip = self.on and draw < self.p\nif not skip:  # here\n    x = x + 1", "`self.p > 0"),
        ("if torch.rand(1).item() > 0.5:  # here\n    x = -x", "random draw"),
        ("if (x < 0).any():  # here\n    raise ValueError('negative')", "only a check"),
        ("if (x < 0).any(): raise ValueError  # here", "only a check"),
        ("if x.isnan().any():  # here\n    logger.warning('nan')", "only a check"),
        ("assert x.sum() > 0  # here", "only a check"),
        ("size = paddle.shape(x)[2:]\nif size[0] > 4:  # here\n    x = x + 1", "paddle.shape() makes a size an array"),
        ("if mask is not None and mask.all():  # here\n    mask = None", "whether a value is None"),
        ("while x.sum() > 1:  # here\n    x = x / 2", "loop"),
        ("for _ in range(9):\n    if x.sum() > 1:  # here\n        break", "loop"),
        ("if x.sum() > 0:  # here\n    self.count += 1", "make this decision before"),
        ("if x.sum() > 0:  # here\n    x = x[:2]", "make this decision before"),
    ],
)
def test_other_branches_get_the_hint_that_is_true_of_them(body, says):
    hint = hint_at(body)
    assert says in hint
    assert "where()" not in hint


def test_a_test_of_identity_gets_no_hint():
    assert hint_at("if mask is not None:  # here\n    x = x * mask") is None


def test_the_graph_tells_of_an_origin_in_another_function():
    body = "if mask > 4:  # here\n    x = x + 1"
    assert "random draw" in hint_at(body, operations=["rand", "gt"])
    assert "paddle.shape()" in hint_at(body, translator="paddle", operations=["relu", "shape", "__getitem__", "__gt__"])
    assert hint_at(body, operations=["rand", "matmul", "sum", "gt"]) == WHERE


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("print(x.sum().item())  # here", "only reported"),
        ("return x[: mask.sum().item()]  # here", "used as a size"),
        ("if x.min().item() < 0:  # here\n    raise ValueError", "only a check"),
        ("return x * x.max().item()  # here", "the default"),
    ],
)
def test_a_read_of_data_is_judged_by_its_use(body, says):
    assert says in hint_at(body, reason="array_data_read")


def test_the_frameworks_advice_and_link_follow_the_hint():
    advice = f"This graph break is fundamental - it is.\nUse `torch.cond` for this.\n{LINK}"
    hint = hint_at("return x if x.sum() > 0 else -x  # here", advice=advice)
    assert hint == f"{WHERE}. Dynamo says: Use `torch.cond` for this. See {LINK}"


def test_nobody_is_told_to_edit_the_framework():
    advice = f"Remove the `torch._dynamo.graph_break()` call.\n{LINK}"
    hint = hint_at("self.opt.step()  # here", reason="break", library="torch/optim/adam.py", advice=advice)
    assert "Remove" not in hint
    assert hint.endswith(f"call the optimizer outside the compiled function. See {LINK}")


def test_a_line_from_a_log_does_not_show_enough_for_where():
    event = {"event": "BreakGraphError", "reason": "data_dependent_branch", "hint": WHERE}
    assert _hints.choose(event | {"statement": "if draw < self.rate:"}) is None
    assert _hints.choose(event | {"statement": "return x if x.sum() > 0 else -x"}) == WHERE


@pytest.mark.parametrize(
    ("source", "old", "says"),
    [("self.training", "True", "eval()"), ("mode", "'fast'", "only a few"), ("step", "3", "in an array")],
)
def test_a_changed_value_is_judged_by_what_it_is(source, old, says):
    assert says in _hints.choose({"event": "GuardMiss", "reason": "value_changed", "source": source, "old": old})
