"""A graph that Dynamo has handed to a backend: whether its compiled code is right, and if not, where it goes wrong."""

import contextlib
import functools
import operator
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch._functorch.config
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.fx.experimental.symbolic_shapes import uninteresting_files

from sotdb._check import hooks
from sotdb._check.changes import Baseline
from sotdb._check.comparison import describe
from sotdb._check.translator import RANDOM, Fault, Gap
from sotdb._core import CommandError
from sotdb._debugger import arrays
from sotdb._debugger.bisection import bisect
from sotdb._fx import checking, rounding
from sotdb._fx.compiling import compile_graph, compiler_of
from sotdb._fx.tracing import Function, storage_of
from sotdb._libraries.writes import UPDATES_STATISTICS, WRITING_OPERATORS

FRAME = re.compile(r'File "(.*)", line (\d+), in (\S+)')
RANDOM_COPY = Gap("its compiled code draws other random numbers, so a copy that draws the same was compared", True)


def _operations(module: torch.fx.GraphModule) -> list[torch.fx.Node]:
    return [node for node in module.graph.nodes if node.op.startswith("call_")]


def _is_value(node: torch.fx.Node) -> bool:
    return isinstance(node.meta.get("example_value"), torch.Tensor)


def _prefix(module: torch.fx.GraphModule, length: int | None = None, everything: bool = False) -> torch.fx.GraphModule:
    """A copy of a graph, or of its first operations, which return all that they make, or what is read later."""
    graph = torch.fx.Graph()
    copies: dict[torch.fx.Node, torch.fx.Node] = {}
    left_out = set(_operations(module)[length:] if length is not None else ())
    for node in module.graph.nodes:
        if node not in left_out and (node.op != "output" or length is None):
            copies[node] = graph.node_copy(node, copies.__getitem__)
    if length is not None:
        made = [node for node in reversed(_operations(module)[:length]) if _is_value(node)]
        graph.output(tuple(copies[node] for node in made if everything or not copies.keys() >= node.users.keys()))
    return torch.fx.GraphModule(module, graph)


def _name_of(node: torch.fx.Node) -> str:
    return node.target if isinstance(node.target, str) else str(getattr(node.target, "__name__", node.name))


def _writes(node: torch.fx.Node) -> bool:
    name = _name_of(node)
    is_named_so = (
        f"__{name}__" in WRITING_OPERATORS or re.fullmatch(r"\w*[^_]_", name) or UPDATES_STATISTICS.search(name)
    )
    is_declared = getattr(getattr(node.target, "_schema", None), "is_mutable", False)
    return bool(is_named_so or is_declared or node.kwargs.get("out") or node.kwargs.get("inplace"))


def _share_memory(inputs: Sequence[Any]) -> bool:
    storages = [storage_of(each) for each in inputs if isinstance(each, torch.Tensor)]
    return len(set(storages)) < len(storages)


def _operation_text(node: torch.fx.Node) -> str:
    return f"{_name_of(node)}({', '.join(re.sub('^l_|_$', '', str(each)) for each in node.args)})"


@contextlib.contextmanager
def _drawing_as_eager() -> Iterator[None]:
    inductor = sys.modules.get("torch._inductor.config")
    with inductor.patch(fallback_random=True) if inductor else contextlib.nullcontext():
        yield


class DynamoGraph:
    """It is made before the backend sees the graph, since a backend may edit that. It holds only fake tensors."""

    def __init__(self, module: torch.fx.GraphModule, backend: Function) -> None:
        self.module = _prefix(module)
        self.backend = getattr(backend, "_torchdynamo_orig_backend", backend)
        self.fake_mode = torch._guards.TracingContext.get().fake_mode
        self.compiled: Function = self.module.forward
        self.is_exact = True  # The backend has given the graph back as it was.
        self.baseline: Baseline | None = None
        self.fault: Fault | Gap | None = None
        self.twin: Function | None = None  # Compiled to draw the random numbers that the operations do.

    def take(self, module: torch.fx.GraphModule, compiled: Function) -> None:
        owner: Any = getattr(compiled, "__self__", compiled)
        if isinstance(owner, _LazyGraphModule):  # As Dynamo would, if it were given this.
            _LazyGraphModule.force_recompile(owner)
            compiled = owner.forward if getattr(compiled, "__name__", "") == "_lazy_forward" else compiled
        self.compiled, self.is_exact = compiled, owner is module and module.code.strip() == self.module.code.strip()

    @functools.cached_property
    def _may_write_what_it_holds(self) -> bool:
        held = [operator.attrgetter(node.target)(self.module) for node in self.module.graph.find_nodes(op="get_attr")]
        is_state = any(not isinstance(each, torch.fx.GraphModule) for each in held)
        calls_modules = bool(self.module.graph.find_nodes(op="call_module"))
        return calls_modules or (is_state and any(map(_writes, _operations(self.module))))

    def can_be_rerun(self, inputs: Sequence[Any]) -> bool:
        """Not if it may write to tensors that it holds, as an optimizer's graph does, since only inputs are copied.

        CUDA graphs would overwrite the program's outputs, and other processes would not take part in a collective.
        """
        if self._may_write_what_it_holds:
            return False
        options = getattr(self.backend, "config", None)
        uses_cuda_graphs = "cudagraphs" in str(getattr(self.backend, "compiler_name", "")) or (
            isinstance(options, dict) and options.get("triton.cudagraphs") and torch.cuda.is_initialized()
        )
        tensors = [each for each in inputs if isinstance(each, torch.Tensor)]
        are_plain = all(
            type(each) in (torch.Tensor, torch.nn.Parameter) and each.layout == torch.strided for each in tensors
        )
        return are_plain and not uses_cuda_graphs and "c10d" not in self.module.code

    # ---- Probes ----

    def _compile(self, backend: Function, module: torch.fx.GraphModule, inputs: Sequence[Any]) -> Function:
        """Symbolic sizes stay so, by way of the fake tensors that Dynamo traced with."""
        examples = [node.meta.get("example_value") for node in module.graph.find_nodes(op="placeholder")]
        if not any(isinstance(each, torch.SymInt) for each in examples):
            return compile_graph(backend, module, checking.copies(inputs))
        with self.fake_mode.shape_env.suppress_guards():
            return compile_graph(backend, module, examples, self.fake_mode)

    def _probe(self, backend: Function, inputs: Sequence[Any], tolerance: float, *extent: Any) -> str | None:
        with _drawing_as_eager():
            compiled = self._compile(backend, _prefix(self.module, *extent), inputs)
        return self._compare(_prefix(self.module, *extent).forward, compiled, inputs, tolerance)

    def _compare(self, reference: Function, compiled: Any, inputs: Sequence[Any], tolerance: float) -> str | None:
        try:
            with checking.Settings.current().applied():  # A graph may change them.
                return hooks.undone(checking.compare, reference, compiled, inputs, tolerance)  # type: ignore[no-any-return]
        except CommandError:
            raise
        except Exception as error:
            return f"the compiled code raises {describe(error)}"

    def _draws(self, inputs: Sequence[Any], *extent: Any) -> int:
        """How many random operations a prefix has."""
        restore_random_state, draws, prefix = (
            arrays.save_random_state(),
            rounding.Draws(),
            _prefix(self.module, *extent),
        )

        def run(*given: Any) -> None:
            with checking.Settings.current().applied(), draws:
                prefix.forward(*given)

        with contextlib.suppress(Exception):
            hooks.undone(run, *checking.copies(inputs))
        restore_random_state()
        return len(draws.drawn)

    @functools.cached_property
    def _is_aot_eager(self) -> bool:
        return str(getattr(self.backend, "compiler_name", "")).startswith("aot_eager")

    def _find_fault(self, inputs: Sequence[Any], tolerance: float, difference: str, draws: int) -> Fault | Gap:
        backend, reason = self.backend, "wrong_aot_autograd" if self._is_aot_eager else "wrong_backend"
        if getattr(backend, "compiler_name", "") == "inductor":  # It starts from what AOT autograd gives.
            with contextlib.suppress(Exception):
                if found := self._probe(compiler_of("aot_eager"), inputs, tolerance):
                    backend, reason, difference = compiler_of("aot_eager"), "wrong_aot_autograd", found
        operations = _operations(self.module)
        if _share_memory(inputs) and (writer := next(filter(_writes, operations), None)):
            apart = [checking.copies([each])[0] for each in inputs]
            if self._compare(self.module.forward, self.compiled, apart, tolerance) is None:
                said = "the code was compiled for inputs that share no memory, and these do"
                return self._fault_at(writer, "wrong_aot_autograd", f"{said}: {difference}")
        culprit = bisect(functools.partial(self._probe, backend, inputs, tolerance), len(operations), difference)
        if draws and (
            culprit.needs_fusion
            or culprit.caveat
            or self._draws(inputs, culprit.length, False) > self._draws(inputs, culprit.length - 1, False)
        ):
            return RANDOM
        node = operations[culprit.length - 1]
        return self._fault_at(node, reason, f"{culprit.caveat}{_operation_text(node)}: {culprit.difference}")

    def _fault_at(self, node: torch.fx.Node, reason: str, detail: str) -> Fault:
        own_files = uninteresting_files()  # From torch 2.10, a node's stack already leaves these out.
        frames = [frame for frame in FRAME.findall(node.stack_trace or "") if frame[0] not in own_files]
        operations = _operations(self.module)
        traces = [each.stack_trace for each in operations[: operations.index(node) + 1]]
        visits = sum(trace == node.stack_trace != before for before, trace in zip([None, *traces], traces))
        lines = tuple((file, int(line)) for file, line, _ in frames)
        return Fault(reason, detail, lines, frames[-1][2] if frames else None, max(visits - 1, 0))

    def check(self, inputs: Sequence[Any], outputs: Sequence[Any] | None, tolerance: float) -> Fault | Gap | None:
        """Compares the graph with its compiled code, or with the `outputs` that this gave for these inputs."""
        if self.is_exact or (outputs is not None and self.twin is not None):
            return None
        if not self.can_be_rerun(inputs):
            return Gap("it differs, and one of its graphs cannot be run again to see whether that is rounding")
        try:
            code = self.twin or (self.compiled if outputs is None else outputs)
            difference = self._compare(self.module.forward, code, inputs, tolerance)
            draws = self._draws(inputs) if difference else 0
            if draws and outputs is not None:
                return None
            if draws and self.twin is None and getattr(self.backend, "compiler_name", "") == "inductor":
                with _drawing_as_eager():
                    self.twin = self._compile(self.backend, _prefix(self.module), inputs)
                return self.check(inputs, None, tolerance)
            if difference is None:
                return RANDOM_COPY if self.twin else None
            self.fault = self.fault or self._find_fault(inputs, tolerance, difference, draws)
            return self.fault
        except CommandError as refusal:
            return Gap(f"it differs, and in running one of its graphs again, {refusal}")
