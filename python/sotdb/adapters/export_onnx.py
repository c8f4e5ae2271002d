"""The last stage of `torch.onnx.export`, which turns each operation of an exported program into ONNX's."""

from collections.abc import Iterator
from types import CodeType
from typing import Any

import torch

from sotdb.adapters import dynamo_state, export_failures
from sotdb.adapters._common import Event, Hook, first_line
from sotdb.adapters.export import Export

HINT = "write this with other operations, or give torch.onnx.export a function for it in custom_translation_table"


def _event(node: Any, detail: str) -> Event:
    event = {"event": "BreakGraphError", "reason": "no_onnx_operator", "detail": detail, "hint": HINT}
    event["message"] = "this operation cannot be turned into ONNX"
    return export_failures.placed(event, dynamo_state.places_in(node.meta.get("stack_trace") or ""))


class Onnx(Export):
    """A conversion is a translation that has no frames, and no graph of its own."""

    name = "onnx"
    needs = ("_dispatching.dispatch",)

    def hooks(self) -> Iterator[Hook]:
        yield Hook("_exported_program_to_onnx_program", self.port.hook_translation, (self.begins, self.ended))

    def prepare(self) -> None:
        pass

    def begins(self, *arguments: Any, **named: Any) -> tuple[CodeType, bool, None]:
        return self.translator.export.__code__, False, None

    def ended(self, outcome: Any, exported_program: Any, *, registry: Any, **named: Any) -> None:
        """torch stops at the first operation that ONNX lacks, and its registry tells of the rest."""
        if not isinstance(outcome, Exception):
            return
        graphs = (each.graph for each in exported_program.graph_module.modules() if hasattr(each, "graph"))
        nodes = [node for graph in graphs for node in graph.nodes if isinstance(node.target, torch._ops.OpOverload)]
        events = []
        for node in nodes:
            if self.translator._dispatching.dispatch(node, registry)[0] is None:
                events.append(_event(node, f"ONNX has no function for {node.target} on these inputs"))
            elif node.format_node() in str(outcome):
                error: BaseException = outcome
                while error.__cause__ is not None:
                    error = error.__cause__
                events.append(_event(node, f"{node.target}: {type(error).__name__}: {first_line(error)}"))
        for event in events:
            self.port.report([event])
            self.port.fail()
