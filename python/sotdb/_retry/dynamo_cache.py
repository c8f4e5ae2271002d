"""Keeps a retry's graphs apart from the program's, although Dynamo caches both on the same code objects.

Where the cache has regions, the retry uses one of its own. Older releases have one list of entries for each code
object, and cannot remove an entry. There the retry's backend matches none of the program's entries, its translations
are shown only its own, and its own are invalidated at the end.
"""

import weakref
from typing import Any

from torch._dynamo import convert_frame, eval_frame, guards

from sotdb._retry.frameworks import Aside


class Region:
    def __init__(self, aside: Aside) -> None:
        region = next(eval_frame._next_isolate_recompiles_id)
        present = eval_frame.get_eval_frame_isolate_recompiles_id()
        aside.callback(eval_frame.set_eval_frame_isolate_recompiles_id, present)
        aside.replace_here(eval_frame, "set_eval_frame_isolate_recompiles_id", lambda choose, _: choose(region))
        aside.replace_here(
            convert_frame,
            "_get_cache_entries_for_region",
            lambda find, code, asked: find(code, asked) * (asked == region),
        )

    def confine(self, convert: Any) -> Any:
        """Gives a callback for Dynamo's frames that does what `convert` does, and sees only the retry's graphs."""
        return convert


class _Link:
    """An entry of the cache, with another `next`."""

    def __init__(self, entry: Any, following: "_Link | None") -> None:
        self.entry, self.next = entry, following

    def __getattr__(self, name: str) -> Any:
        return getattr(self.entry, name)


class SharedList:
    def __init__(self, aside: Aside) -> None:
        self.managers: list[Any] = []  # The guards of each entry that the retry has made.
        aside.callback(self.invalidate)

    def confine(self, convert: Any) -> Any:
        """See Region.confine."""

        def confined(frame: Any, first_entry: Any, frame_state: Any) -> Any:
            outcome = convert(frame, self.own_from(first_entry), frame_state)
            if outcome.guarded_code is not None:
                self.managers.append(outcome.guarded_code.guard_manager)
            return outcome

        return confined

    def own_from(self, entry: Any) -> _Link | None:
        while entry is not None and entry.guard_manager not in self.managers:
            entry = entry.next
        return None if entry is None else _Link(entry, self.own_from(entry.next))

    def invalidate(self) -> None:
        """An entry counts towards `recompile_limit` unless it is for other objects than the frame's."""
        for manager in self.managers:
            if manager.cache_entry is not None:
                deleted = guards.DeletedGuardManagerWrapper("Cache line invalidated because sotdb's retry made it")
                deleted.id_matched_objs = {"<retry>": weakref.ref(SharedList)}
                manager.extra_state.invalidate(manager.cache_entry, deleted)
