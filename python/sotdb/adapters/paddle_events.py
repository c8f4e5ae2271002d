"""What Paddle SOT's exceptions mean, and the frames that it declines without one."""

import dis
import inspect
import re
from types import CodeType
from typing import Any

from sotdb.adapters._common import Event, first_line, kinds_of, place, reason_from

BRANCH: Event = {"event": "BreakGraphError", "reason": "data_dependent_branch"}
NONE_TEST: Event = {
    "event": "BreakGraphError",
    "reason": "tensor_tested_for_none",
    "message": "Paddle breaks the graph where a branch tests a tensor, even against None",
    "hint": "put the answer in a variable first, as in `has_mask = mask is not None`, and branch on that",
}

# Paddle files these under one reason with reads of data, although they read none.
NO_DATA_READ = re.compile(r"Calling `Tensor\.(clear_gradient|register_hook)`|.* is a middle tensor")

# Paddle gives no remedies. The first pattern that matches its message gives ours.
HINTS = [
    (
        r"Not support builtin function: <class '(float|int|bool)'> with args: Args\(TensorVariable\)",
        "keep the value as an array, or read it after the captured function returns",
    ),
    (r"Not support builtin function", "call it outside the captured function, or use one of Paddle's operations"),
    (r"Calling `Tensor\.\w+`", "call it outside the compiled function"),
    (r"Found RETURN_\w+ in for loop body", "keep the result in a variable, and return it after the loop"),
    (r"Can not support call builtin function `locals`", "pass the values by name instead of through locals()"),
]
HANDLERS = "this has `with` or `try`, which Paddle cannot translate on this Python"
HANDLERS_HINT = "move the `with` or `try` out to the caller; for no_grad(), use it as a decorator there"


def fallback(reason: str, message: str, **more: Any) -> Event:
    return {"event": "FallbackError", "reason": reason, "message": message, **more}


def chain_of(error: BaseException) -> list[BaseException]:
    """An exception and those that it wraps, the first cause first. Each inlined call wraps it once more."""
    chain = [error]
    while (inner := chain[0].__context__) is not None:
        kinds, inner_kinds = kinds_of(chain[0]), kinds_of(inner)
        wraps_call = "InlineCallBreak" in kinds_of(getattr(chain[0], "reason", None)) and "SotErrorBase" in inner_kinds
        if not (wraps_call or ("FallbackError" in kinds and "BreakGraphError" in inner_kinds)):
            break
        chain.insert(0, inner)
    return chain


def branch_event(opname: str) -> Event:
    return NONE_TEST if opname.endswith("_NONE") else BRANCH


def _hint(text: str | None) -> str | None:
    return next((hint for pattern, hint in HINTS if re.match(pattern, text or "")), None)


def break_event(name: str, text: str | None, opname: str) -> Event:
    """`name` is that of the class of Paddle's reason."""
    if name == "DataDependencyControlFlowBreak":
        return branch_event(opname)
    if name == "DataDependencyOperationBreak" and not NO_DATA_READ.match(text or ""):
        return {"event": "BreakGraphError", "reason": "array_data_read"}
    if name == "DataDependencyOperationBreak":
        name = "UnrecordedOperation"
    reason = reason_from(name.removesuffix("Reason").removesuffix("Break"))
    return {"event": "BreakGraphError", "reason": reason, "message": text, "hint": _hint(text)}


def frame_skipped(text: str | None) -> Event:
    return fallback("frame_skipped", text or "the frame runs eagerly", hint=_hint(text))


def failed_to_split(detail: str | None) -> Event:
    message = "Paddle failed to split the function at a break, so all of it runs eagerly"
    return fallback("frame_skipped", message, detail=detail)


def frame_abandoned() -> Event:
    return fallback("frame_abandoned", "Paddle cannot resume here, so the whole frame runs eagerly")


def uncaught_exception(detail: str) -> Event:
    return fallback("uncaught_exception", "the traced code raises, so it runs eagerly", detail=detail)


def library_frame() -> Event:
    message = "Paddle does not translate a library's function as the top frame, so it runs eagerly"
    hint = "call it from a function or a Layer of your own, and hand that to to_static"
    return fallback("library_frame_skipped", message, hint=hint)


def recompile_limit(spent: str) -> Event:
    hint = "remove the cause of the guard misses"
    return fallback("recompile_limit", f"the function's cache {spent}, so it runs eagerly", hint=hint)


def _fallback_event(error: BaseException) -> Event:
    text, inner = first_line(error), error.__context__
    has_failed = text is not None and text.rstrip().endswith("error message is:") and inner is not None
    event = failed_to_split(f"{type(inner).__name__}: {first_line(inner)}") if has_failed else frame_skipped(text)
    return event | {"reason": "conditional_fallback"} if "ConditionalFallbackError" in kinds_of(error) else event


def event_of(error: BaseException, opname: str = "") -> Event:
    """`opname` is that of the instruction that failed."""
    kinds = kinds_of(error)
    if "BreakGraphError" in kinds:
        return break_event(type(vars(error)["reason"]).__name__, first_line(error), opname)
    if "FallbackError" in kinds:
        return _fallback_event(error)
    if "SotCapturedException" in kinds:
        detail = f"{type(error).__name__.removeprefix('SotCaptured')}: {first_line(error)}"
        return uncaught_exception(detail)
    inner = error.__cause__ or error
    return {
        "event": "InnerError",
        "reason": reason_from(type(error).__name__ if "InnerError" in kinds else "InnerError"),
        "message": "Paddle SOT failed to trace this",
        "detail": f"{type(inner).__name__}: {first_line(inner)}",
    }


def _first_handled(code: CodeType) -> dis.Instruction:
    """The instruction that opens the first block with a handler, which has the line of its `with` or `try`."""
    start = min(entry.start for entry in vars(dis.Bytecode(code))["exception_entries"])
    return [each for each in dis.get_instructions(code) if each.offset < start][-1]


def refusal_of(code: CodeType) -> Event | None:
    """Why Paddle's frame hook, which is C code, passes over this function of the user's without a word."""
    if not code.co_exceptiontable:
        return None
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        message = "Paddle does not translate a generator or a coroutine as a frame of its own, so it runs eagerly"
        return fallback("generator_skipped", message, hint="hand to_static the function that makes one item")
    opening = _first_handled(code)
    where = place(code.co_filename, opening.positions and opening.positions.lineno, code.co_name)
    if opening.opname in ("SWAP", "LOAD_FAST_AND_CLEAR"):  # From Python 3.12, a comprehension has a handler too.
        message = "this has a comprehension, which Paddle cannot translate on this Python, so the function runs eagerly"
        return fallback("handlers_skipped", message, hint="move the comprehension into a function of its own") | where
    return fallback("handlers_skipped", f"{HANDLERS}, so the function runs eagerly", hint=HANDLERS_HINT) | where
