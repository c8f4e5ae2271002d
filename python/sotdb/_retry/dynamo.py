"""Retries a call under TorchDynamo.

The program's own wrapper is called again, with a backend that only runs each graph, and with a part of Dynamo's cache
that no other call uses. So every frame is traced afresh, and the program's graphs stay as they are.
"""

import copy
import functools
import os
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import torch
from torch._dynamo import convert_frame, eval_frame, pgo, symbolic_convert, trace_rules, utils
from torch._dynamo.types import FrameAction, FrameExecStrategy
from torch._dynamo.variables import torch_function

from sotdb._retry import dynamo_cache, trial
from sotdb._retry.frameworks import Aside, call_again
from sotdb.adapters.dynamo_breaks import RELEASE

Function = Callable[..., Any]

# The modules in which Dynamo keeps what belongs to the translation in progress on a thread.
THREAD_STATE = (symbolic_convert, utils, torch._guards, torch._dynamo.current_scope_id)
# Operators that take functions, which may have no effects. They run in ways that a trial cannot follow.
PURE_OPERATORS = ("cond", "while_loop", "scan", "associative_scan", "map", "flex_attention", "utils")

forget = torch._dynamo.reset_code_caches


def leave_translation(aside: Aside, reader: Any) -> None:
    context = torch._guards.TracingContext.try_get()
    if context is not None:  # Dynamo carries out a `with torch.no_grad()` as it traces one.
        present: dict[str, Any] = {}
        torch._dynamo.output_graph.OutputGraph.save_global_state(None, present)
        for name, (change, initial) in context.global_context.global_state.items():
            aside.callback(torch._C._set_grad_enabled if name == "grad_enabled" else change, present[name][1])
            change(initial)
    modes = torch_function.torch_function_mode_stack_state_mgr
    aside.callback(utils.set_torch_function_mode_stack, utils.get_torch_function_mode_stack())
    utils.set_torch_function_mode_stack(modes.stack)
    aside.keep_object(modes)
    aside.replace(torch.compiler, "_is_compiling_flag", False)
    aside.replace(convert_frame, "initial_global_state", None)  # A later attempt at the frame builds a guard from it.
    aside.empty(vars(utils.get_chromium_event_logger().tls))
    for module in THREAD_STATE:
        for value in vars(module).values():
            if type(value) is threading.local:
                aside.empty(vars(value))
    for path in RELEASE.object_tables:
        for name, value in vars(reader.find(path)).items():
            if type(value) in (dict, list) and name != "__builtins__":
                aside.keep(value)


def _whole_call(function: Any) -> CodeType | None:
    """The code whose frame is all of a call of `function`, if there is one."""
    module = getattr(function, "__self__", None)
    if isinstance(module, torch.nn.Module) and function.__func__ is torch.nn.Module.__call__:
        has_hooks = module._forward_hooks or torch.nn.modules.module._global_forward_hooks
        function = None if has_hooks else module.forward
    return getattr(function, "__code__", None)


def _finish(*inputs: Any) -> None:
    raise trial.Finished


def retry(aside: Aside, reader: Any, frame: FrameType, call_untraced: Function) -> object:
    whole = _whole_call(frame.f_locals["fn"])
    cache = dynamo_cache.Region(aside) if RELEASE.has_cache_regions else dynamo_cache.SharedList(aside)

    def backend(graph: Any, inputs: Any) -> Any:
        """A graph that is the whole call need not run."""
        is_whole = reader.port.root().f_code is whole and not graph.compile_subgraph_reason.graph_break
        return _finish if is_whole and not reader.port.breaks_above() else graph.forward

    @functools.cache
    def callback_for(original: Function, callback: Any) -> Any:
        if not isinstance(callback, convert_frame.CatchErrorsWrapper):
            return callback
        converter = callback._torchdynamo_orig_backend._clone_with_backend(backend)
        confined = cache.confine(convert_frame.CatchErrorsWrapper(converter, callback.hooks))
        untraced = functools.partial(call_untraced, confined)
        vars(untraced)["_torchdynamo_orig_backend"] = backend
        return untraced

    def is_skipped(check: Function, subject: Any, *rest: Any, **named: Any) -> bool:
        is_ours = tracer.is_at_work or getattr(subject, "co_filename", "").startswith(trial.PACKAGE)
        return is_ours or bool(check(subject, *rest, **named))

    for code in filter(None, (reference() for reference in convert_frame.input_codes.seen)):
        eval_frame.set_code_exec_strategy(code, FrameExecStrategy(FrameAction.DEFAULT, FrameAction.DEFAULT))
    aside.replace_here(eval_frame, "_callback_from_stance", callback_for)
    aside.replace_here(trace_rules, "check", is_skipped)
    aside.replace(pgo, "_CODE_STATE", copy.deepcopy(pgo._CODE_STATE))
    aside.empty(utils.counters)
    operators = os.path.dirname(torch._higher_order_ops.__file__)
    exempt = torch._dynamo.guards.__file__, *(f"{operators}/{name}.py" for name in PURE_OPERATORS)
    tracer = trial.RetryTracer((eval_frame.__file__,), exempt)
    return trial.run(tracer, lambda attempt: attempt(call_again(frame)))
