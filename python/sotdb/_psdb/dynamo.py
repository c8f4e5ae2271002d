"""`sotdb.psdb` under Dynamo, as a kind of variable of its tracer."""

from typing import Any

import torch
from torch._dynamo import convert_frame
from torch._dynamo.guards import GuardBuilder
from torch._dynamo.variables import ConstantVariable, SkipFunctionVariable, TensorVariable
from torch._dynamo.variables.builder import VariableBuilder
from torch._dynamo.variables.functions import FunctoolsPartialVariable
from torch._dynamo.variables.misc import DebuggingVariable

from sotdb import _imports, _psdb, psdb


class PsdbVariable(DebuggingVariable):  # type: ignore[misc]
    def call_function(self, tx: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        if self.value is psdb.breakgraph:
            return SkipFunctionVariable(torch._dynamo.graph_break).call_function(tx, [], {})
        if self.value is psdb.fallback:
            return SkipFunctionVariable(torch._dynamo.skip_frame).call_function(tx, [], {})
        if self.value is psdb.breakpoint:
            _psdb.stop("torch._dynamo")
        if self.value in _psdb.DEFERRED:
            self.defer(tx, arguments, keywords)
        return ConstantVariable.create(True if self.value is psdb.in_sot else None)

    def defer(self, tx: Any, arguments: Any, keywords: dict[str, Any]) -> None:
        """The base class has the call made after the graph, which may write to a tensor; and it takes no keywords."""
        copies = [
            each.call_method(tx, "clone", [], {}) if isinstance(each, TensorVariable) else each for each in arguments
        ]
        super().call_function(tx, [*copies, *keywords.values()], {})
        if keywords and not tx.export:
            tx.debug_locals[-1] = FunctoolsPartialVariable(self, [], keywords), copies


def _build(builder: Any, function: Any) -> PsdbVariable:
    builder.install_guards(GuardBuilder.ID_MATCH)
    return PsdbVariable(function, source=builder.source)


def teach() -> None:
    VariableBuilder._id_dispatch().update(dict.fromkeys(map(id, _psdb.FUNCTIONS), _build))
    _imports.hide_from_dynamo()
    _psdb.make_restartable(convert_frame, "_compile")
