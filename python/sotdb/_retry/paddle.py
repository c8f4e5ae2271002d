"""Retries a call under Paddle SOT: with an empty cache, and with each graph run one operation at a time, since a trial
cannot see what a whole program writes.
"""

import copy
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import paddle
from paddle.jit.sot import translate, utils
from paddle.jit.sot.opcode_translator.executor.executor_cache import CustomCode, OpcodeExecutorCache
from paddle.jit.sot.opcode_translator.executor.opcode_executor import OpcodeExecutorBase
from paddle.jit.sot.symbolic import interpreter
from paddle.jit.sot.symbolic.compile_cache import FallbackWrapper
from paddle.jit.sot.utils import StepInfoManager

from sotdb._retry import trial
from sotdb._retry.frameworks import Aside, call_again

Function = Callable[..., Any]


def forget() -> None:
    OpcodeExecutorCache().clear()


def leave_translation(aside: Aside, reader: Any) -> None:
    aside.empty(OpcodeExecutorBase.call_stack)
    aside.keep_object(StepInfoManager())


def _run_eagerly(original: Function, graph: Any, *inputs: Any) -> Any:
    return graph.compiled_fn.dygraph_function(*inputs)


def retry(aside: Aside, reader: Any, frame: FrameType, call_untraced: Function) -> object:
    cache = OpcodeExecutorCache()
    aside.empty(cache.cache)
    aside.empty(cache.compile_time_stats)
    aside.replace(cache, "code_symbolic_inputs", copy.deepcopy(cache.code_symbolic_inputs))
    aside.replace(cache, "translate_count", 0)
    aside.empty(reader.top_frames)
    tracer = trial.RetryTracer((translate.__file__, os.path.dirname(utils.__file__) + os.sep))

    def translate_frame(original: Function, new: Any, **named: Any) -> Any:
        """Paddle passes over the files of a trial, but not the methods that are generated for its classes."""
        caller = sys._getframe(3).f_code.co_filename
        if tracer.is_at_work or (new.f_code.co_filename == "<string>" and caller.startswith(trial.PACKAGE)):
            return CustomCode(None, False)
        return call_untraced(original, new, **named)

    paddle.framework.core.eval_frame_skip_file_prefix((trial.PACKAGE,))
    aside.replace_here(translate, "eval_frame_callback", translate_frame)
    aside.replace_here(FallbackWrapper, "__call__", _run_eagerly)
    aside.replace_here(interpreter, "opnum_in_program", lambda original: 0)
    return trial.run(tracer, lambda attempt: attempt(call_again(frame)))
