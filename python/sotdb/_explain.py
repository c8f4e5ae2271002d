"""`sotdb.explain` and its result."""

from collections.abc import Callable
from typing import Any

from sotdb import _core


class Row(dict[str, Any]):
    """A dict whose keys can be read as attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Report:
    """What one captured call did. Printing it gives the text of `sotdb explain`.

    `result` is what the call returned. `graphs` has a row for each graph recorded, whose `text` is what `sir` prints.
    `causes` has a row for each root cause, the most frequent first. `data` is the whole report in its JSON form.
    """

    def __init__(self, result: Any, data: dict[str, Any], graphs: list[dict[str, Any]], text: str) -> None:
        self.result = result
        self.data = data
        self.graphs = [Row(graph) for graph in graphs]
        self.causes = [Row(cause) for cause in data["causes"]]
        self._text = text.rstrip("\n")

    def __repr__(self) -> str:
        return self._text


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Capture `fn` afresh, call it once with these arguments, and report its graphs and what broke them."""
    return Report(*_core.explain_call(_core.capture(fn), args, kwargs))
