"""What Dynamo can be told, with no change to the compiled code."""

import ast
import re

from sotdb._fix.patches import installation_of
from sotdb._fix.site import Proposal, Site, Unfit, library_name
from sotdb._fix.source import Source
from sotdb._hints.syntax import called_name, dotted_name

# The first row whose expression is found in a cause's "reason: source: old value: detail" names the setting.
SETTINGS = [
    (r"^value_changed: .*\.\w+: -?\d+: ", "allow_unspec_int_on_nn_module"),
    (
        r"^shape_changed: .*(_parameters|\.weight|\.bias)\b|force_parameter_static_shapes",
        "force_parameter_static_shapes = False",
    ),
    (r"^(array_data_read|data_dependent_operator): |capture_scalar_outputs", "capture_scalar_outputs"),
    (r"^dynamic_shape_operator: ", "capture_dynamic_output_shape_ops"),
    (r"\ballow_rnn\b|RNN, GRU", "allow_rnn"),
    (r"\btrace_autograd_ops\b", "trace_autograd_ops"),
]


def _home(site: Site) -> Source:
    """Where a setting goes: in the cause's own file if that is the user's, and otherwise in the script."""
    if installation_of(site.source.path) is None or site.script is None or installation_of(site.script):
        return site.source
    return site.patch.source(site.script)


def turn_on(site: Site, setting: str, summary: str) -> Proposal | None:
    source = _home(site)
    if re.search(rf"\b{setting.partition(' ')[0]}\b *=", source.text):
        return None
    assignment = f"_dynamo.config.{setting if '=' in setting else f'{setting} = True'}"
    torch = source.name_of_module("torch")
    edits = [] if torch else [source.insert(source.after_imports(), "import torch\n")]
    edits.append(source.insert(source.after_imports(torch and "torch"), f"\n{torch or 'torch'}.{assignment}\n"))
    return Proposal(edits, summary.format(f"torch.{assignment}"))


def setting(site: Site) -> Proposal | None:
    cause = site.cause
    facts = ": ".join(str(cause.get(key) or "") for key in ("reason", "source", "old", "detail", "hint"))
    name = next((name for pattern, name in SETTINGS if re.search(pattern, facts)), None)
    if name is None or (name == "allow_unspec_int_on_nn_module" and cause["count"] < 2):
        return None
    if cause["event"] != "GuardMiss" and re.search(r"\b(np|numpy)\.random\b", site.source.lines[cause["line"] - 1]):
        raise Unfit("in a graph, NumPy's draw would come from PyTorch's random stream")
    return turn_on(site, name, "set {}")


def _is_compile(node: ast.AST) -> bool:
    return (dotted_name(node) or "").endswith("torch.compile")


def _compiled_name(source: Source, use: ast.AST) -> str | None:
    """The function that a mention of `torch.compile` decorates, or is called with."""
    call = source.parents[use]
    if isinstance(call, ast.Call) and call.args:
        return dotted_name(call.args[0])
    return getattr(source.statement_of(use), "name", None)


def compile_dynamic(site: Site) -> Proposal | None:
    """For a call of `torch.compile` that leaves it to Dynamo to find out which sizes vary."""
    if site.cause["reason"] != "shape_changed" or site.cause["dimension"] is None:
        return None
    source = _home(site)
    uses = [node for node in ast.walk(source.tree) if _is_compile(node)]
    if len(uses) > 1:
        names = [frame["function"] for frame in site.cause["stack"]]
        uses = [node for node in uses if _compiled_name(source, node) in names]
    if len(uses) != 1:
        return None
    call, summary = source.parents[uses[0]], "compile with dynamic=True"
    if not isinstance(call, ast.Call) or call.func is not uses[0]:
        is_decorator = uses[0] in getattr(call, "decorator_list", ())
        return Proposal([source.insert(source.end(uses[0]), "(dynamic=True)")], summary) if is_decorator else None
    if any(each.arg in ("dynamic", None) for each in call.keywords):
        return None
    arguments = [*call.args, *call.keywords]
    offset = max(map(source.end, arguments)) if arguments else source.end(call) - 1
    return Proposal([source.insert(offset, ", dynamic=True" if arguments else "dynamic=True")], summary)


def mark_dynamic(site: Site) -> Proposal | None:
    """`maybe_mark_dynamic`, because `mark_dynamic` raises if the code turns out to fix the size."""
    cause, source = site.cause, site.source
    dimension = cause["dimension"]
    is_callers = all(
        (frame["file"], frame["line"]) != (cause["file"], cause["line"]) and frame["function"] != cause["function"]
        for frame in cause["stack"]
    )
    if cause["reason"] != "shape_changed" or dimension is None or not is_callers or not str(cause["old"]).isdigit():
        return None
    calls = [node for node in site.nodes() if isinstance(node, ast.Call) and called_name(node) not in ("print", "len")]
    arguments = [each for call in calls for each in (*call.args, *(keyword.value for keyword in call.keywords))]
    names = [name for each in arguments if (name := dotted_name(each)) and library_name(site.peek(each)) == "torch"]
    names = [name for name in dict.fromkeys(names) if site.value(name).ndim > dimension]
    named = [name for name in names if name == cause["source"]]
    if len(names) != 1 and not named:
        return None
    if isinstance(site.statement, ast.While) or source.is_elif(site.statement):
        return None
    name = (named or names)[0]
    line = f"{site.module('torch')}._dynamo.maybe_mark_dynamic({name}, {dimension})"
    return Proposal(
        [source.insert_above(site.statement, [line])], f"mark size {dimension} of `{name}` as dynamic before the call"
    )
