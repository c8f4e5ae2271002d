"""What translator/backends/ needs of PyTorch: tracing with fake tensors, torch.fx, its guards and its backends."""

import logging
import re

from sotdb._debugger.bisection import Culprit, bisect
from sotdb._fx.compiling import compiler_of
from sotdb._fx.graph import Graph, Tensors, is_transformed
from sotdb._fx.tracing import Function

__all__ = ["compiler_of", "describe", "find_culprit", "log", "new_graph"]


def new_graph() -> Graph | None:
    return None if is_transformed() else Graph()


def find_culprit(graph: Graph, backend: str | Function, inputs: Tensors, tolerance: float, difference: str) -> Culprit:
    def probe(length: int, everything: bool) -> str | None:
        return graph.probe(backend, inputs, length, everything, tolerance)

    return bisect(probe, len(graph.operations), difference)


def describe(error: BaseException) -> str:
    error = getattr(error, "inner_exception", error)
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"


def log(text: str) -> None:
    logging.getLogger("sotdb").warning("sotdb: %s", re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", text))
