"""The tries of a survey (export_survey.py). Each runs in a copy of the process, so it may patch torch as it likes."""

import contextlib
import dataclasses
import enum
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses import fake_tensor
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from sotdb.adapters import dynamo_breaks, export_failures, export_shapes, export_state, shape_env, size_events
from sotdb.adapters._common import Event, first_line
from sotdb.adapters.export_call import ExportCall
from sotdb.adapters.process_copy import CopyError


class Way(enum.Enum):
    AS_ASKED = enum.auto()
    NOT_STRICT = enum.auto()
    DRAFT = enum.auto()  # Not strict, and with real data beside the fake tensors.
    WITH_BREAKS = enum.auto()  # No export: Dynamo runs the model with a strict export's settings, but may break.


@dataclasses.dataclass
class Outcome:
    shapes: str | None = None  # The text that was tried.
    obstacles: list[Event] = dataclasses.field(default_factory=list)
    failure: str | None = None  # What ended the try early. A refusal of the sizes comes at the end, and is an obstacle.
    failed_at: Event = dataclasses.field(default_factory=dict)
    is_accepted: bool = False
    proposal: str | None = None  # The text to try next.
    limits: list[dict[str, Any]] = dataclasses.field(default_factory=list)


def _before(owner: Any, name: str, listener: Callable[..., None]) -> None:
    original = getattr(owner, name)

    def replacement(*arguments: Any, **named: Any) -> Any:
        listener(*arguments, **named)
        return original(*arguments, **named)

    setattr(owner, name, replacement)


def _go_past_obstacles(note: Callable[[Event], None]) -> None:
    """torch does so for conditions on data and for missing fake kernels, as in `draft_export`."""

    infer_kernel = fake_tensor.inferred_fake_kernel_from_real_out
    dispatch_fakes = fake_tensor.FakeTensorMode._dispatch_impl
    operands: dict[Any, list[Any]] = {}  # Of the latest call of each operator.
    guessed: set[Any] = set()  # The symbols that stand for sizes which only a missing kernel could tell.

    def data_consulted(env: Any, expression: Any, result: Any) -> None:
        if guessed.isdisjoint(expression.free_symbols):
            note(export_failures.for_question(env, env._make_data_dependent_error(expression, expression)))

    def dispatch(mode: Any, operator: Any, types: Any, args: Any, kwargs: Any) -> Any:
        operands[operator] = [each for each in args if isinstance(each, fake_tensor.FakeTensor)]
        try:
            return dispatch_fakes(mode, operator, types, args, kwargs)
        except fake_tensor.DataDependentOutputException:
            note(export_failures.placed(export_failures.for_data_read(str(operator)), shape_env.current_stack()))
            with export_state.without_modes():
                return operator(*(getattr(each, "real_tensor", each) for each in args), **kwargs)

    def guess_result(mode: Any, operator: Any, real: Any) -> Any:
        """A result that has an operand's shape is taken to follow that operand."""
        note(export_failures.placed(export_failures.for_missing_kernel(operator), shape_env.current_stack()))
        for operand in operands.get(operator, ()) if isinstance(real, torch.Tensor) else ():
            if operand.real_tensor is not None and operand.real_tensor.shape == real.shape:
                with mode:
                    return torch.empty_like(operand, dtype=real.dtype)
        earlier = set(mode.shape_env.var_to_range)
        result = infer_kernel(mode, operator, real)
        guessed.update(mode.shape_env.var_to_range.keys() - earlier)
        return result

    def numpy(tensor: Any, **options: Any) -> Any:
        note(export_failures.placed(export_failures.for_data_read("numpy()"), shape_env.current_stack()))
        with export_state.without_modes():
            return tensor.real_tensor.numpy(force=True)

    torch._functorch.config.fake_tensor_propagate_real_tensors = True
    _before(ShapeEnv, "_log_real_tensor_propagation", data_consulted)
    type.__setattr__(fake_tensor.FakeTensorMode, "_dispatch_impl", dispatch)
    vars(fake_tensor)["inferred_fake_kernel_from_real_out"] = guess_result
    type.__setattr__(fake_tensor.FakeTensor, "numpy", numpy)
    # To compare each fake result with the real one would add guards that the model does not need.
    type.__setattr__(fake_tensor.FakeTensorMode, "_maybe_infer_fake", lambda mode, op, path, fake, real: (fake, False))


def _run_with_breaks(call: ExportCall, outcome: Outcome) -> None:
    def break_accepted(*arguments: Any, **named: Any) -> None:
        if (exc := dynamo_breaks.logged_exception(**named)) is not None:
            tracer = torch._dynamo.symbolic_convert.InstructionTranslator.current_tx()
            question = size_events.unanswered(shape_env.ledger_of(tracer.output.shape_env), exc) or {}
            outcome.obstacles += [event | question for event in export_failures.events_of(exc, call)]

    owner, _, name = dynamo_breaks.RELEASE.break_log.rpartition(".")
    _before(operator.attrgetter(owner)(torch._dynamo), name, break_accepted)
    settings = dataclasses.asdict(torch.export._trace.DEFAULT_EXPORT_DYNAMO_CONFIG)
    settings |= {"replay_side_effects": True, "assume_static_by_default": True}
    torch._dynamo.reset()
    with torch._dynamo.config.patch(settings), torch._export.utils._compiling_state_context():
        torch._dynamo.optimize("eager")(call.model)(*call.args, **call.kwargs)


def _limits(call: ExportCall, ledger: shape_env.Ledger) -> list[dict[str, Any]]:
    """Each fact about the inputs' sizes, at the first line that needed it."""
    inputs = {symbol for symbol, size in ledger.sizes.items() if size.sources}
    rows: dict[str, dict[str, Any]] = {}
    for constraint in ledger.constraints:
        if constraint.condition.free_symbols <= inputs:
            row = ledger.constraint_row(constraint)
            rows.setdefault(row["text"], {key: row.get(key) for key in ("text", "file", "line", "function")})
    small = [
        f"{name} is {size}" for _, _, name, size in export_shapes.sizes_of(call) if size < export_shapes.LEAST_SIZE
    ]
    if small and not torch.fx.experimental._config.backed_size_oblivious:
        text = f"{', '.join(small)} in the example, and torch fixes 0 and 1; give an example with 2 or more"
        return [{"text": text}, *rows.values()]
    return list(rows.values())


def _note_failure(call: ExportCall, error: Exception, outcome: Outcome) -> None:
    events = export_failures.events_of(error, call)
    outcome.obstacles += [event for event in events if event["reason"] not in export_failures.UNCLASSIFIED]
    where = f" in {shape_env.short_place(events[0])}" if events[0].get("file") else ""
    outcome.failed_at = events[0]
    outcome.failure = f"{type(error).__name__}{where}: {first_line(error)}"


def _export(call: ExportCall, way: Way, shapes: str | int | None, outcome: Outcome) -> None:
    if not isinstance(call.args, tuple):
        raise CopyError("the arguments are not a tuple")
    outcome.shapes = export_shapes.automatic(call, shapes) if isinstance(shapes, int) else shapes
    argument = call.dynamic_shapes if shapes is None else export_shapes.evaluate(call, str(outcome.shapes))
    options = call.options | {"strict": call.is_strict and way is Way.AS_ASKED}
    envs: list[Any] = []
    _before(ShapeEnv, "produce_guards_verbose", lambda env, *rest, **named: envs.append(env))
    try:
        program = call.export(call.model, call.args, call.kwargs, argument, **options)
    except Exception as error:
        if isinstance(shapes, int) or not export_failures.is_violation(error):
            _note_failure(call, error, outcome)
        else:
            outcome.obstacles += export_failures.events_of(error, call)
            outcome.proposal = export_shapes.loosened(call, shapes, str(error)) if shapes else None
        return
    outcome.is_accepted = True
    if isinstance(shapes, int):
        ledger = shape_env.ledger_of(envs[-1]) if envs else shape_env.Ledger()
        outcome.proposal, outcome.limits = export_shapes.as_exported(call, program), _limits(call, ledger)


def prepare(call: ExportCall) -> None:
    """A first export loads much of torch, and each try would otherwise pay for that."""
    torch.set_num_threads(1)  # The pool's threads are not in the copy.
    with contextlib.suppress(Exception):
        shapes = ({0: torch.export.Dim("size")},)
        call.export(torch.nn.Softmax(0), (torch.ones(2),), None, shapes, strict=False, pre_dispatch=True)


def run(call: ExportCall, way: Way, shapes: str | int | None) -> Outcome:
    """`shapes` is the text of a `dynamic_shapes`, a rank for export_shapes.automatic(), or None for the program's."""
    outcome = Outcome()
    if way is Way.WITH_BREAKS:
        with contextlib.suppress(Exception):  # The draft that follows says what stops the model.
            _run_with_breaks(call, outcome)
        return outcome
    if way is Way.DRAFT:
        _go_past_obstacles(outcome.obstacles.append)
    _export(call, way, shapes, outcome)
    return outcome
