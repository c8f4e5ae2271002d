"""What `sotdb explain` says of sizes under Dynamo: the line that is responsible, and the remedy that fits."""

import re

import pytest

from support.adapters import PROGRAMS, causes_of, torch_is_before
from support.debugging import write
from support.warm import python

pytest.importorskip("torch")

PROGRAM = PROGRAMS / "size_causes.py"
LINES = {
    comment: number
    for number, text in enumerate(PROGRAM.read_text().splitlines(), 1)
    if (comment := text.partition("  # ")[2])
}

# The comment on the cause's line: its reason, its count, its detail, and a part of its hint.
EXPECTED = {
    "loop": ("size_constrained", 8, "tokens.shape[0] == 3", "a Python loop is unrolled"),
    "integer": ("size_constrained", 3, "times == 3", "a Python loop is unrolled"),
    "branch": ("size_constrained", 1, "ids.shape[1] <= 8", "each side of this test"),
    "tie": ("size_constrained", 1, "right.shape[0] == left.shape[0]", "use_duck_shape = False"),
    "ordinary": ("shape_changed", 1, "", "mark_dynamic(tokens, 1) and torch._dynamo.mark_dynamic(mask, 0)"),
    "one": ("shape_changed", 1, "", "the sizes 0 and 1"),
    "parameter": ("shape_changed", 2, "", "force_parameter_static_shapes = False"),
    "switched off": ("shape_changed", 2, "", "dynamic=False"),
    "marked static": ("shape_changed", 1, "", "mark_static()"),
    "on a module": ("value_changed", 2, "", "allow_unspec_int_on_nn_module = True"),
    "unmarked peer": ("constraint_violated", 1, "tokens.shape[0] == 12", "mark_dynamic(keep, 0) too"),
    "weight": ("constraint_violated", 1, "x.shape[1] == 6", "must match self.linear.weight.shape[1]"),
    "narrows": ("constraint_violated", 1, "x.shape[0] < 10", "narrow the range"),
    "error_on_recompile": ("size_constrained", 1, "(x.shape[0] % 2) != 0", "each side of this test"),
    "fail_on_recompile": ("size_constrained", 1, "x.shape[0] == 3", "unbind() gives a Python sequence"),
    "item": ("size_from_data", 1, "u0 was made by mask.sum().item() in count_of", "torch._check(doubled > x.shape[0])"),
    "mask": ("size_from_data", 1, "u0 was made by x[mask] in selected", "torch._check(len(kept) % 2 == 0)"),
    "nonzero": ("size_from_data", 1, "u0 was made by mask.nonzero() in counted", "no torch._check can settle it"),
}
if torch_is_before(13):  # Dynamo knows the line that makes a size, and not its columns.
    EXPECTED["nonzero"] = ("size_from_data", 1, "u0 was made by range(mask.nonzero()", EXPECTED["nonzero"][3])
if torch_is_before(10):  # The stance does not ask which guard failed.
    del EXPECTED["fail_on_recompile"]


@pytest.fixture(scope="module")
def causes():
    report, _ = causes_of(PROGRAM)
    assert sorted(cause["line"] for cause in report["causes"]) == sorted(LINES[comment] for comment in EXPECTED)
    return {comment: cause for cause in report["causes"] for comment in EXPECTED if LINES[comment] == cause["line"]}


@pytest.mark.parametrize("comment", EXPECTED)
def test_each_cause_is_at_its_line_with_the_remedy_that_fits(causes, comment):
    reason, count, detail, hint = EXPECTED[comment]
    cause = causes[comment]
    assert (cause["reason"], cause["count"]) == (reason, count)
    assert detail in cause["detail"] and hint in cause["hint"]


def test_a_fixed_size_has_the_stack_of_its_line_and_takes_in_the_limit(causes):
    loop = causes["loop"]
    assert [frame["line"] for frame in loop["stack"]] == [LINES["loop"], LINES["calls the loop"]]
    assert [each["reason"] for each in loop["consequences"]] == ["recompile_limit"]


def test_the_users_errors_are_fatal_guard_misses(causes):
    fatal = {comment for comment, cause in causes.items() if cause["fatal"] and cause["event"] == "GuardMiss"}
    assert fatal == {"unmarked peer", "weight", "narrows", "error_on_recompile", "fail_on_recompile"} & EXPECTED.keys()


def test_a_size_from_data_is_followed_from_its_maker(causes):
    assert causes["item"]["detail"].endswith(f"came by way of tested (size_causes.py:{LINES['item'] - 1})")


def test_the_suggested_checks_settle_their_questions(causes, tmp_path):
    lines = PROGRAM.read_text().splitlines(keepends=True)
    for comment in ("mask", "item"):
        check = re.search(r"put (torch\._check\(.*?\)) before", causes[comment]["hint"])[1]
        lines.insert(LINES[comment] - 1, f"    {check}\n")
    source = "".join(lines)
    mended = "import torch\n" + source[source.index("def count_of") : source.index("with config.patch(capture")]
    for setting in ("scalar_outputs", "dynamic_output_shape_ops"):  # Since torch 2.10, fullgraph=True implies both.
        mended += f"torch._dynamo.config.capture_{setting} = True\n"
    for name in ("tested", "selected"):
        mended += f"torch.compile({name}, backend='eager', fullgraph=True)(torch.ones(8), torch.ones(8) > 0)\n"
    run = python(write(tmp_path, "mended.py", mended), cwd=tmp_path)
    assert run.returncode == 0, run.stderr
