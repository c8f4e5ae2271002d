"""`sotdb.psdb` under Paddle SOT, as a kind of variable of its executor."""

import os
from typing import Any

from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache
from paddle.jit.sot.opcode_translator.executor.variables import ConstantVariable, FunctionVariable, VariableFactory
from paddle.jit.sot.opcode_translator.executor.variables.basic import PrintStmtVariable
from paddle.jit.sot.utils import BreakGraphError, FallbackError
from paddle.jit.sot.utils.exceptions import PsdbBreakReason

from sotdb import _imports, _psdb, psdb


def _call(function: Any, arguments: tuple[Any, ...], names: tuple[str, ...], values: tuple[Any, ...]) -> None:
    function(*arguments, **dict(zip(names, values)))


class DeferredCall(PrintStmtVariable):  # type: ignore[misc]
    """A call that the generated code makes after the graph has run."""

    def __init__(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], graph: Any) -> None:
        super().__init__((arguments, keywords), graph)
        self.function = function

    def _reconstruct(self, codegen: Any) -> None:
        codegen.gen_load_object(_call, "___psdb_call")
        codegen.gen_load_object(self.function, f"___{self.function.__name__}", push_null=False)
        self.load_tuple(codegen, self.args)
        codegen.gen_load_const(tuple(self.kwargs))
        self.load_tuple(codegen, tuple(self.kwargs.values()))
        codegen.gen_call_function(4)
        codegen.gen_pop_top()

    def load_tuple(self, codegen: Any, variables: tuple[Any, ...]) -> None:
        for variable in variables:
            self.graph.add_global_guarded_variable(variable)
            variable.reconstruct(codegen)
        codegen.gen_build_tuple(len(variables))


class PsdbVariable(FunctionVariable):  # type: ignore[misc]
    def call_function(self, /, *arguments: Any, **keywords: Any) -> Any:
        if self.value is psdb.breakgraph:
            raise BreakGraphError(PsdbBreakReason("breakgraph by psdb.breakgraph"))
        if self.value is psdb.fallback:
            raise FallbackError("Fallback by psdb.fallback (recursive=False)")
        if self.value is psdb.breakpoint:
            _psdb.stop("paddle.jit.sot")
        if self.value in _psdb.DEFERRED:
            self.graph.add_print_variables(DeferredCall(self.value, arguments, keywords, self.graph))
        return ConstantVariable.wrap_literal(True if self.value is psdb.in_sot else None, self.graph)

    @VariableFactory.register_from_value(successor="BuiltinVariable")  # type: ignore[untyped-decorator]
    def from_value(value: Any, graph: Any, tracker: Any) -> Any:
        return PsdbVariable(value, graph, tracker) if any(value is function for function in _psdb.FUNCTIONS) else None


def teach() -> None:
    _imports.hide_from_paddle(os.path.dirname(__file__))
    _psdb.make_restartable(OpcodeExecutorCache, "translate")
