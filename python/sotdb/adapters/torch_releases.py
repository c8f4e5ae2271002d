"""The releases of torch that sotdb supports, and how they differ in the private parts that it uses.

To support another, add its row to RELEASES, run `make test-torch-2.N`, and add it to the table in docs/installing.md.
This module does not import torch.
"""

import sys
from typing import NamedTuple


class Release(NamedTuple):
    """The defaults describe the newest release. Paths are beneath `torch._dynamo`."""

    # The function that Dynamo calls when it accepts a graph break.
    break_log: str = "symbolic_convert.InstructionTranslatorBase.log_graph_break"
    # Whether that function is given the break's exception, and not only a text.
    logs_exceptions: bool = True
    # Whether it is also called for a break that restarts the frame from an assignment or a checkpoint.
    logs_restarts: bool = True
    # Whether a break's message starts with that of the break that led to it. Otherwise that one is its `__cause__`.
    chains_messages: bool = True
    # Whether an operator's failure on fake tensors has its stack from the start, and not only once it leaves a call.
    stacks_runtime_errors: bool = True
    # The reason of the break at a loop over an iterator that was made outside the frame.
    iterator_break: str = "c_implemented_special_method_without_variable_tracker_model"
    # Whether a failed guard's text has the stack in which it was made, and not only a comment with a shortened path.
    stacks_guards: bool = True
    # Whether the text of a guard on a set says `not` when the item must be absent.
    negates_set_guards: bool = True
    # Whether a graph's guards are kept in the order in which they were made, and not in a plain set.
    orders_guards: bool = True
    # The functions through which a strict export and `aot_compile` trace one whole graph, without `_compile`.
    whole_captures: tuple[str, ...] = ("functional_export.fullgraph_capture", "aot_compile.aot_compile_fullgraph")
    # Whether a source's `name` and `guard_source` are attributes, and not methods.
    has_name_attributes: bool = True
    # The fields in which the variable for a subclass of dict, list, set or tuple keeps its contents.
    contents_fields: tuple[str, ...] = ("_base_vt",)
    # Whether torch notes that it is compiling for itself, as for an eager `torch.cond`.
    marks_own_compiles: bool = True
    # Whether Dynamo's cache has regions, in one of which `retry` traces afresh and leaves the program's graphs alone.
    has_cache_regions: bool = True
    # The modules whose globals hold objects for a graph's code, and which each translation empties.
    object_tables: tuple[str, ...] = ("graph_bytecode_inputs",)
    # Whether `autograd.Function.apply` is a Python function, and not a builtin.
    has_python_apply: bool = False
    # Whether the outermost frame has no variables for the arguments that it never reads.
    drops_unused_arguments: bool = True
    # Whether there is a setting `trace_autograd_ops`.
    can_trace_autograd: bool = True
    # Whether a setting has AOT autograd compile the backward graph with the forward one, and not only a parameter.
    has_backward_setting: bool = True


# Each release is the next newer one, with its differences.
_2_14 = Release()
_2_13 = _2_14._replace(iterator_break="missing_tp_iternext", has_python_apply=True, drops_unused_arguments=False)
_2_12 = _2_13._replace(iterator_break="unsupported_method_call", has_cache_regions=False)
_2_11 = _2_12._replace(negates_set_guards=False, contents_fields=("_dict_vt", "_list_vt", "_set_vt", "_tuple_vt"))
_2_10 = _2_11._replace(
    logs_exceptions=False,
    chains_messages=False,
    stacks_runtime_errors=False,
    stacks_guards=False,
    marks_own_compiles=False,
    can_trace_autograd=False,
)
_2_9 = _2_10._replace(
    break_log="symbolic_convert.log_graph_break",
    logs_restarts=False,
    whole_captures=(),
    object_tables=(),
    has_name_attributes=False,
    orders_guards=False,
    has_backward_setting=False,
)

# From the oldest to the newest.
RELEASES = {"2.9": _2_9, "2.10": _2_10, "2.11": _2_11, "2.12": _2_12, "2.13": _2_13, "2.14": _2_14}


def version() -> str:
    """That of the torch that the program has imported, without the name of its build."""
    return str(sys.modules["torch"].__version__).partition("+")[0]


def series() -> str:
    """As `2.13`."""
    return ".".join(version().split(".")[:2])


def is_supported() -> bool:
    return series() in RELEASES


def installed() -> Release:
    """For a release that is not supported, the newest row."""
    return RELEASES.get(series(), Release())
