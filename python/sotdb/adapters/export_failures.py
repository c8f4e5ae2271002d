"""What the exceptions of `torch.export` mean, as events."""

import re
from collections.abc import Callable
from types import TracebackType
from typing import Any

import sympy

from sotdb.adapters import dynamo, shape_env, size_events
from sotdb.adapters._common import Event, first_line, kinds_of
from sotdb.adapters.export_call import ExportCall, is_model_code

# The reasons that no edit of the model need mend, and those of an exception that only has its own message.
ABOUT_SHAPES_ARGUMENT = {"constraint_violated", "invalid_arguments"}
UNCLASSIFIED = {"exception_raised", "export_failed", "invalid_arguments"}

DATA_READS = {".numpy() is not supported": "numpy()", "Cannot access data pointer": "data_ptr()"}
MISSING_KERNEL = re.compile(r"no fake impl registered for <?\w*\(?([\w:.]+)|^([\w:.]+): attempted to run this operator")
MARKED = re.compile(r"(?<=You marked ).+?(?= as dynamic)")
CONVERSION = re.compile(r"(int|float|math\.\w+)\(")
CONVERSION_HINT = "{}() needs a plain number; keep the value as a tensor, or use .item(), whose result stays symbolic"

Stack = list[shape_env.Place]
Statements = Callable[[], list[shape_env.Row]]  # Gives those of the graph so far.


def _obstacle(reason: str, message: str | None, **more: Any) -> Event:
    return {"event": "BreakGraphError", "reason": reason, "message": message, **more}


def placed(event: Event, stack: Stack) -> Event:
    stack = shape_env.from_user(stack)
    return event | shape_env.place_in(stack) | {"stack": [each for each in stack if shape_env.is_model_place(each)]}


def for_data_read(call: str) -> Event:
    hint = "compute this with torch's own operations, or wrap it in torch.library.custom_op with a fake kernel"
    hint = (
        "compare with tensor operations such as eq() and all(), and keep the answer a tensor"
        if "aten." in call
        else hint
    )
    return _obstacle("array_data_read", None, detail=f"{call} needs the contents, and an export has none", hint=hint)


def for_missing_kernel(operator: object) -> Event:
    return _obstacle(
        "missing_fake_kernel",
        "this operator cannot tell the sizes of its results without running",
        detail=f"{operator} has no fake kernel",
        hint="give it one with torch.library.register_fake",
    )


def for_question(env: Any, error: BaseException, statements: Statements = list) -> Event:
    """For a GuardOnDataDependentSymNode that `env` has just made."""
    ledger = shape_env.ledger_of(env)
    event, question = size_events.unanswered(ledger, error, statements), ledger.question
    if event is None or question is None:
        return _obstacle("size_from_data", None, detail=first_line(error))
    made = [ledger.sizes[symbol] for symbol in question.expression.free_symbols if ledger.is_from_data(symbol)]
    if len(made) == 1 and made[0].stack[:1] == question.stack[:1] != []:
        if conversion := CONVERSION.match(made[0].maker or ""):
            event = for_data_read(f"{conversion[1]}()") | {"hint": CONVERSION_HINT.format(conversion[1])}
        elif isinstance(question.expression, sympy.Eq) and question.expression.rhs == 1:
            event = _obstacle("data_dependent_branch", None)
    return placed(event, question.stack)


def _env_behind(error: BaseException) -> Any:
    """The ShapeEnv that raised an exception, or None."""
    for frame in (entry.tb_frame for entry in reversed(traceback_entries(error))):
        if frame.f_code.co_qualname.startswith("ShapeEnv."):
            return frame.f_locals["self"]
    return None


def _unwrapped(error: BaseException) -> BaseException:
    """torch.export raises a UserError in the place of two exceptions."""
    inner = error.__context__
    wraps = inner and kinds_of(inner) & {"ConstraintViolationError", "ValueRangeError", "GuardOnDataDependentSymNode"}
    return inner if inner and wraps and "UserError" in kinds_of(error) and not is_dynamos(error) else error


def is_dynamos(error: BaseException) -> bool:
    """Whether Dynamo raised an exception as it traced, and so its own adapter has reported it."""
    return bool(getattr(error, "real_stack", None))


def is_violation(error: BaseException) -> bool:
    return bool(kinds_of(_unwrapped(error)) & {"ConstraintViolationError", "ValueRangeError"})


def stops_dynamo(event: Event) -> bool:
    """Whether a strict export fails on an obstacle of the default one. Dynamo can trace NumPy and `int()`."""
    return bool(event["reason"] != "array_data_read")


def traceback_entries(error: BaseException) -> list[TracebackType]:
    """One for each frame, from the outermost in. A frame that has raised the exception again has its first."""
    entries, entry = {}, error.__traceback__
    while entry is not None:
        entries[entry.tb_frame], entry = entry, entry.tb_next
    return list(entries.values())


def _model_stack(error: BaseException) -> Stack:
    entries = [entry for entry in traceback_entries(error) if is_model_code(entry.tb_frame.f_code)]
    return [shape_env.place_of_instruction(entry.tb_frame.f_code, entry.tb_lasti) for entry in reversed(entries)]


def _for_exception(error: BaseException, is_in_model: bool) -> Event:
    text, kinds = str(error), kinds_of(error)
    if read := next((call for words, call in DATA_READS.items() if words in text), None):
        return for_data_read(read)
    if "DataDependentOutputException" in kinds:
        return for_data_read(str(getattr(error, "func", text)))
    if "UnsupportedOperatorException" in kinds:
        return for_missing_kernel(getattr(error, "func", text))
    if missing := MISSING_KERNEL.search(text):
        return for_missing_kernel(missing[1] or missing[2])
    detail = f"{type(error).__name__}: {first_line(text)}"
    if is_in_model:
        return _obstacle("exception_raised", "this raised an exception during the export", detail=detail)
    if kinds & {"UserError", "TypeError"}:
        return _obstacle("invalid_arguments", "torch.export refuses its arguments", detail=detail)
    event = _obstacle("export_failed", "torch.export cannot make a program of what it traced", detail=detail)
    return event | {"event": "InnerError"} if "AssertionError" in kinds else event


def _with_sources(error: BaseException, env: Any) -> BaseException:
    """One of torch's complaints has only the name of the Dim, and a ledger knows a size by its source."""
    sources = {name: source for source, name in reversed(getattr(env, "source_name_to_debug_name", {}).items())}
    return RuntimeError(MARKED.sub(lambda found: sources.get(found[0], found[0]), str(error)))


def events_of(error: BaseException, call: ExportCall, statements: Statements = list) -> list[Event]:
    """At least one event, with its place: that of the call of the export, if no line of the model's is to blame."""
    if is_dynamos(error):
        return [placed(dynamo.cause_of(error), shape_env.places_of_summary(vars(error)["real_stack"]))]
    error = _unwrapped(error)
    env, stack = _env_behind(error), _model_stack(error)
    if "ConstraintViolationError" in kinds_of(error):
        events = size_events.violations(
            shape_env.ledger_of(env) if env else shape_env.Ledger(), _with_sources(error, env)
        )
    elif "GuardOnDataDependentSymNode" in kinds_of(error) and env is not None:
        events = [for_question(env, error, statements)]
    else:
        events = [_for_exception(error, bool(stack))]
    placed_events = (placed(event, event.get("stack") or stack) for event in events)
    return [event if "file" in event else event | call.place for event in placed_events]
