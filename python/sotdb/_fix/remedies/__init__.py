"""The table of remedies. For one cause they are tried in the table's order."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

from sotdb._fix.comparison import quietly
from sotdb._fix.remedies import (
    branches,
    checks,
    copies,
    experts,
    fences,
    hoisting,
    loops,
    numbers,
    paddle_frames,
    reporting,
    settings,
    settled,
    sizes,
)
from sotdb._fix.site import Proposal, Site, Unfit, brief

BREAK, MISS, FALLBACK = "BreakGraphError", "GuardMiss", "FallbackError"
EVERY = ("dynamo", "paddle", "sotdb")
DYNAMO, PADDLE = EVERY[:1], EVERY[1:2]


class Kind(enum.IntEnum):
    """In the order in which they are tried."""

    EDIT = 0
    SETTING = 1  # It acts on the whole program, so it is tried alone.
    CHANGE = 2  # It changes behaviour. No row has this kind, since a proposal says so for itself.
    FENCE = 3  # The cause stays, and costs less.


class Remedy(NamedTuple):
    name: str
    events: tuple[str, ...]
    translators: tuple[str, ...]
    # Gives None if the site is not of the remedy's family, and raises Unfit if a condition fails.
    propose: Callable[[Site], Proposal | None]
    needs_values: bool = True
    kind: Kind = Kind.EDIT
    is_second_choice: bool = False  # It is of use only where the row above it fails under the backend.


REMEDIES = [
    Remedy("paddle_shape", (BREAK, MISS), EVERY, sizes.paddle_shape),
    Remedy("rate_first", (BREAK,), EVERY, settled.rate_first),
    Remedy("rate_first_with_draw", (BREAK,), DYNAMO, settled.rate_first_keeping_draw, is_second_choice=True),
    Remedy("python_test_first", (BREAK,), EVERY, settled.python_test_first),
    Remedy("none_test", (BREAK,), PADDLE, paddle_frames.none_test, needs_values=False),
    Remedy("print_in_graph", (BREAK,), ("dynamo", "sotdb"), reporting.print_in_graph),
    Remedy("report_in_operator", (BREAK,), DYNAMO, reporting.report_in_operator),
    Remedy("where", (BREAK,), EVERY, branches.with_where),
    Remedy("cond", (BREAK,), DYNAMO, branches.with_cond),
    Remedy("number_as_array", (BREAK,), EVERY, numbers.keep_as_array),
    Remedy("arange", (BREAK, MISS), EVERY, sizes.arange_for_list),
    Remedy("python_sizes", (BREAK, MISS), EVERY, sizes.python_arithmetic),
    Remedy("whole_array", (BREAK, MISS), EVERY, loops.whole_array),
    Remedy("hoist_import", (BREAK,), EVERY, hoisting.import_at_top),
    Remedy("hoist_constant", (BREAK,), EVERY, hoisting.constant_at_top),
    Remedy("drop_copy", (BREAK,), EVERY, copies.drop_deep_copy),
    Remedy("without_no_grad", (BREAK, FALLBACK), PADDLE, paddle_frames.detach_for_no_grad),
    Remedy("try_in_function", (BREAK, FALLBACK), PADDLE, paddle_frames.try_in_function, needs_values=False),
    Remedy("check_count", (BREAK,), DYNAMO, checks.state_what_holds),
    Remedy("float_as_array", (MISS,), EVERY, numbers.pass_as_array),
    Remedy("mark_dynamic", (MISS,), DYNAMO, settings.mark_dynamic),
    Remedy("dynamic", (MISS,), DYNAMO, settings.compile_dynamic, needs_values=False, kind=Kind.SETTING),
    Remedy("setting", (BREAK, MISS, FALLBACK), DYNAMO, settings.setting, needs_values=False, kind=Kind.SETTING),
    Remedy("assert_async", (BREAK,), DYNAMO, checks.assert_async),
    Remedy("check_branch", (BREAK,), DYNAMO, checks.promise_branch),
    Remedy("dense_experts", (BREAK,), EVERY, experts.dense),
    Remedy("skip_report", (BREAK,), DYNAMO, reporting.skip_when_compiled, needs_values=False),
    Remedy("fence_loop", (BREAK,), DYNAMO, fences.fence_loop, needs_values=False, kind=Kind.FENCE),
    Remedy("fence_callers", (BREAK,), DYNAMO, fences.fence_callers, needs_values=False, kind=Kind.FENCE),
    Remedy(
        "fence_with", (BREAK, FALLBACK), PADDLE, paddle_frames.with_in_function, needs_values=False, kind=Kind.FENCE
    ),
]
BY_NAME = {remedy.name: remedy for remedy in REMEDIES}

Answers = dict[str, Proposal | str]  # By remedy: its proposal, or why it is unfit.


def suited_to(cause: dict[str, Any]) -> list[Remedy]:
    return [row for row in REMEDIES if cause["event"] in row.events and cause["translator"] in row.translators]


def consult(site: Site, with_values: bool) -> Answers:
    """Asks the remedies that need values, or else the others."""
    answers: Answers = {}
    for remedy in suited_to(site.cause):
        if remedy.needs_values != with_values:
            continue
        site.begin()
        try:
            with quietly():
                proposal = remedy.propose(site)
        except Unfit as reason:
            answers[remedy.name] = str(reason)
        except Exception as fault:  # One remedy's fault must cost neither the others nor the program's run.
            answers[remedy.name] = f"sotdb failed to examine the line ({brief(fault)})"
        else:
            if proposal is not None:
                edits = [*dict.fromkeys(site.imports), *proposal.edits]
                answers[remedy.name] = proposal._replace(edits=edits, new_globals=frozenset(site.new_globals))
    return answers
