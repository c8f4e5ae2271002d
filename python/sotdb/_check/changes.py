"""Finds what has changed between the call that a graph was traced from and a later call that reused it wrongly.

Much may have changed harmlessly: sizes, counters, the length of a log. The change that matters is the one nearest to
the *limit*, which is where plain Python first leaves the old path or computes something that the graph does not.
"""

from collections.abc import Collection
from typing import NamedTuple

from sotdb._check.witness import Read

Baseline = dict[int, str]  # By the key of each read, what it gave.
ALIAS = ", the same object as "


class Change(NamedTuple):
    read: Read
    old: str

    @property
    def source(self) -> str:
        _, _, site, activation, _, owner = self.read
        return f"{owner}.{site.instruction.argval}" if owner else activation.users_site(site).text

    @property
    def is_resize(self) -> bool:
        is_same_kind = self.old.partition(" of ")[0] == self.read.value.partition(" of ")[0]
        return is_same_kind and self.old.endswith(("item", "items")) and self.read.value.endswith(("item", "items"))

    @property
    def words(self) -> str:
        """As "`self.act` was replaced"."""
        if ALIAS in self.read.value:
            return f"`{self.source}` is now the same object as {self.read.value.partition(ALIAS)[2]}"
        if ALIAS in self.old:
            return f"`{self.source}` is no longer the same object as {self.old.partition(ALIAS)[2]}"
        if self.source.endswith(")"):
            return f"`{self.source}` now gives something else"
        is_object = self.old.startswith(("a ", "an ", "the ")) and not self.is_resize
        return f"`{self.source}` was {'replaced' if is_object else 'changed'}"


def baseline_of(reads: list[Read]) -> Baseline:
    return {read.key: read.value for read in reads}


def culprit(baseline: Baseline, reads: list[Read], wrong_moment: int, inputs: Collection[str]) -> Change | None:
    """`inputs` are the numbers that the graphs were given, and so have not taken for granted."""
    changes: list[Change] = []
    limit = old = None
    for limit in reads:
        old = baseline.get(limit.key)
        if old is not None and old != limit.value and limit.value not in inputs:
            changes.append(Change(limit, old))
        # A read that is new may still be on its way to a change, as through a `__getattr__`.
        if limit.moment == wrong_moment or (old is None and any(not each.is_resize for each in changes)):
            break
        if old is None and changes and changes[-1].read.activation is limit.activation:
            break
    if limit is None or not changes:
        return None
    lines = limit.activation.lines(limit.site.line)
    nearby = [each for each in changes if (each.read.activation.key, each.read.site.line) in lines]
    nearest = next((each for each in nearby if not each.is_resize), changes[-1] if old is None else None)
    if nearest is None:  # The path is the old one, and nothing on the wrong line has changed.
        return None
    return next(each for each in changes if (each.old, each.read.value) == (nearest.old, nearest.read.value))
