"""Visits the sites with their real values, inside a run of the program in which nothing is compiled.

A call of `visit` is put at the start of each site's statement, on the same line, through `--patch`.
"""

import ast
import contextlib
import functools
import io
import os
import pickle
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import sotdb
from sotdb import _imports, _launch, _native
from sotdb._fix import remedies
from sotdb._fix.site import Proposal, Site
from sotdb._fix.source import Edit

VISITS = (1, 2, 3, 8, 64, 512)  # Which arrivals at a site are examined.


def _first_expression(site: Site) -> ast.expr | None:
    """For a lambda or a compound statement, before which no simple statement can stand."""
    statement = site.line.statement
    if site.in_lambda:
        return site.in_lambda.body
    if isinstance(statement, ast.With):
        return statement.items[0].context_expr
    return getattr(statement, "test", None) or getattr(statement, "iter", None)


def can_visit(site: Site) -> bool:
    is_simple = not any(hasattr(site.line.statement, field) for field in ("body", "cases"))
    is_wanted = any(remedy.needs_values for remedy in remedies.suited_to(site.cause))
    return is_wanted and (is_simple or _first_expression(site) is not None)


def edits_for(sites: list[Site]) -> Iterator[Edit]:
    for number, site in enumerate(sites):
        source, call = site.source, f"__import__('{__name__}', fromlist='.').visit({number})"
        if first := _first_expression(site):
            yield source.insert(source.start(first), f"({call} or (")
            yield source.insert(source.end(first), f"){' ' * number})")  # Equal edits would be taken for one.
        elif can_visit(site):
            yield source.insert(source.start(site.line.statement), f"{call}; ")


def _merged(earlier: Proposal | str | None, later: Proposal | str) -> Proposal | str:
    """A proposal stands only if every visit makes it."""
    if earlier is None or isinstance(earlier, str) or isinstance(later, str):
        return earlier if isinstance(earlier, str) else later
    if earlier.edits != later.edits:
        return "the line's values differ from call to call in a way that would need another edit"
    return earlier if earlier.change else later


class Probe:
    def __init__(self, sites: list[Site], path: str) -> None:
        self.sites, self.path = sites, path
        self.arrivals = Counter[int]()
        self.answers: dict[int, remedies.Answers] = {}
        self.is_busy = False

    def examine(self, number: int, frame: Any) -> None:
        site, known = self.sites[number], self.answers.setdefault(number, {})
        site.frame, site.values = frame, {**frame.f_globals, **frame.f_locals}
        site.global_names = set(frame.f_globals)
        with contextlib.redirect_stdout(io.StringIO()):
            known |= {name: _merged(known.get(name), each) for name, each in remedies.consult(site, True).items()}
        site.frame, site.values = None, {}
        with open(self.path, "wb") as file:  # The program may never end in an orderly way.
            pickle.dump(self.answers, file)


_probe: Probe | None = None  # None in a process that the program started.


def visit(number: int) -> None:
    if _probe is None or _probe.is_busy:
        return
    _probe.arrivals[number] += 1
    if _probe.arrivals[number] in VISITS:
        _probe.is_busy = True
        try:
            _probe.examine(number, sys._getframe(1))
        finally:
            _probe.is_busy = False


class Steps:
    """`--steps` for a translator that is turned off, and so counts no calls."""

    def __init__(self, limit: int) -> None:
        self.limit, self.taken, self.depth = limit, 0, 0

    def counting(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function, updated=())
        def counted(*arguments: Any, **named: Any) -> Any:
            if self.depth == 0 and self.taken >= self.limit:
                self.taken += 1
                if self.taken > self.limit + 1:  # The program has caught the first request to end.
                    os._exit(0)
                raise SystemExit(0)
            self.taken += self.depth == 0
            self.depth += 1
            try:
                return function(*arguments, **named)
            finally:
                self.depth -= 1

        return counted if self.limit else function


def install(sites: list[Site], path: str, step_limit: int) -> None:
    """Turns every translator off. The answers go to the file at `path`, as a pickle."""
    global _probe
    _probe, steps = Probe(sites, path), Steps(step_limit)

    def capture(fn: Any = None, **options: Any) -> Any:
        return capture if fn is None else steps.counting(fn)

    def stop_paddle(paddle: ModuleType) -> None:
        paddle.jit.enable_to_static(False)
        static = paddle.jit.dy2static.program_translator.StaticFunction
        static.__call__ = steps.counting(static.__call__)

    vars(sotdb)["capture"] = vars(_launch)["capture"] = capture
    vars(_native)["install"] = lambda: None
    _imports.when_imported("torch._dynamo", lambda dynamo: dynamo.set_stance("force_eager"))
    _imports.when_imported("paddle", stop_paddle)
