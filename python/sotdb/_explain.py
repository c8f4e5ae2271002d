"""`sotdb.explain` and its result."""

from collections.abc import Callable
from typing import Any

from sotdb import _core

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


class Report:
    """What one captured call did. Printing it gives the text of `sotdb explain`, and a notebook shows its page.

    `result` is what the call returned. `graphs` has a row for each graph recorded, whose `text` is what `sir` prints.
    `causes` has a row for each root cause, ranked by gain. `data` is the whole report in its JSON form.
    """

    def __init__(
        self,
        title: str,
        result: Any,
        data: dict[str, Any],
        graphs: list[dict[str, Any]],
        text: str,
        make_page: Callable[[str], str],
    ) -> None:
        self.result = result
        self.data = data
        self.graphs = [Graph(graph) for graph in graphs]
        self.causes = [Row(cause) for cause in data["causes"]]
        self._text = text.rstrip("\n")
        self._title = title
        self._page: Callable[[str], str] | str = make_page

    def html(self) -> str:
        """The page that `sotdb explain --format html` writes."""
        if not isinstance(self._page, str):
            self._page = self._page(self._title)
        return self._page

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        """A sandboxed frame keeps the page and the notebook out of each other's styles, keys and scripts."""
        import html

        page = html.escape(self.html())
        return f'<iframe title="sotdb report" sandbox="allow-scripts" style="{FRAME_STYLE}" srcdoc="{page}"></iframe>'

    def __getstate__(self) -> dict[str, Any]:
        """The graphs from which the page is made cannot be pickled."""
        return vars(self) | {"_page": self.html()}


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Capture `fn` afresh, call it once with these arguments, and report its graphs and what broke them."""
    title = str(getattr(fn, "__qualname__", type(fn).__qualname__))
    return Report(title, *_core.explain_call(_core.capture(fn), args, kwargs))
