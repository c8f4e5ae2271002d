"""What the program asked of its framework, for one compiled function."""

import dataclasses
from collections.abc import Callable
from typing import Any

from sotdb._core import capture_as_compiler


@dataclasses.dataclass(frozen=True, eq=False)
class Options:
    """The translator keeps one of these with each function, as `CaptureOptions.framework`."""

    translator: str  # Whose place is taken, by its adapter's name: "dynamo" or "paddle".
    fullgraph: bool = False
    dynamic: bool | None = None
    error_on_graph_break: bool | None = None
    recompile_limit: int | None = None
    isolate_recompiles: bool = False
    # As Dynamo's cache compares it: two are equal if they have one backend, mode, options and `dynamic`.
    backend: Any = None


def capture(function: Callable[..., Any], options: Options, backend: Any = None) -> Callable[..., Any]:
    """`backend` is used only where it is the thing to be checked."""
    return capture_as_compiler(function, options.fullgraph, backend, options)
