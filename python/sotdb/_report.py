"""`sotdb.watch` and `sotdb.explain`, and the report that both give."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator
from typing import Any

from sotdb import _callees, _compiled, _core

FRAME_STYLE = "width: 100%; height: 760px; border: 0; resize: vertical"


class Row(dict[str, Any]):
    """A dict whose keys can be read as attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Graph(Row):
    """A graph's row. `export(format=None, path=None)` gives it as text, json, dot or python, and can write it too."""

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self.export: Callable[..., str] = self.pop("export")

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the row alone: the graph itself cannot be pickled."""
        return Row, (dict(self),)


@dataclasses.dataclass
class Contents:
    data: dict[str, Any]
    graphs: list[Graph]
    text: str
    page: Callable[[str], str] | str  # What makes the page from its title, until the page is asked for.
    unaccepted: Callable[[str], list[dict[str, Any]]] | None  # None in a copy that was pickled.


class Report:
    """What the translators did in a block or a call. Printing it gives the text of `sotdb explain`, and a notebook
    shows its page.

    `causes` has a row for each root cause, ranked by gain. `graphs` has a row for each graph recorded, whose `text` is
    what `sir` prints. `data` is the whole report in its JSON form. `result` is what the explained call returned.
    """

    def __init__(self, title: str, source: _core.Totals | Contents) -> None:
        self.result: Any = None
        self._title = title
        self._source = source

    def _contents(self) -> Contents:
        if isinstance(self._source, Contents):
            return self._source
        data, graphs, text, page, unaccepted = self._source.conclude()
        return Contents(data, list(map(Graph, graphs)), text.rstrip("\n"), page, unaccepted)

    def snapshot(self) -> "Report":
        """The report as it stands. Inside its block, a report is worked out again each time that it is read."""
        return Report(self._title, self._contents())

    def unaccepted(self, baseline: str | os.PathLike[str]) -> list[Row]:
        """The entry that this baseline would need for each cause that it lacks. A missing file accepts nothing."""
        find = self._contents().unaccepted
        if find is None:
            raise ValueError("a report that was pickled cannot be compared with a baseline")
        return list(map(Row, find(os.fspath(baseline))))

    @property
    def data(self) -> dict[str, Any]:
        return self._contents().data

    @property
    def causes(self) -> list[Row]:
        return list(map(Row, self.data["causes"]))

    @property
    def graphs(self) -> list[Graph]:
        return self._contents().graphs

    def html(self) -> str:
        """The page that `sotdb explain --format html` writes."""
        contents = self._contents()
        if not isinstance(contents.page, str):
            contents.page = contents.page(self._title)
        return contents.page

    def __repr__(self) -> str:
        return self._contents().text

    def _repr_html_(self) -> str | None:
        """A sandboxed frame keeps the page and the notebook out of each other's styles, keys and scripts. Where the
        page would be empty, the notebook shows the text."""
        import html

        data = self.data
        if not (data["graphs"] or data["causes"]):
            return None
        page = html.escape(self.html())
        return f'<iframe title="sotdb report" sandbox="allow-scripts" style="{FRAME_STYLE}" srcdoc="{page}"></iframe>'

    def __getstate__(self) -> dict[str, Any]:
        """The graphs from which the page is made cannot be pickled."""
        return vars(self) | {"_source": dataclasses.replace(self._contents(), page=self.html(), unaccepted=None)}


@contextlib.contextmanager
def watch(title: str = "watch") -> Iterator[Report]:
    """Report on whatever compiles in the block, on any thread. The report is filled in as the block runs."""
    totals = _core.Totals()
    report = Report(title, totals)
    try:
        yield report
    finally:
        totals.close()
        report._source = report._contents()


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Translate `fn` afresh, call it once with these arguments, and report its graphs and what broke them.

    What a framework has compiled is left to that framework, whose cache is emptied first. So is plain code that calls
    something compiled.
    """
    title = str(getattr(fn, "__qualname__", type(fn).__qualname__))
    if translators := _callees.translators_reached(fn, args, kwargs):
        _compiled.drop_graphs(*translators)
    else:
        fn = _core.capture(fn)
    with watch(title) as report:
        report.result = fn(*args, **kwargs)
    return report
