"""The table of rules for TorchDynamo."""

import functools
from collections import deque
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, ClassVar

import torch
from torch._dynamo import config, exc, utils

from sotdb._core import ForecastFrame
from sotdb._forecast.dynamo import calls, frames, guards, reasons, tensors
from sotdb._forecast.dynamo.cache import Recompiles, current_settings
from sotdb._forecast.forecast import CodeMemory, Event, Forecast, Root
from sotdb._forecast.releases import note_release
from sotdb._forecast.table import Break, Rule, Treatment, Trigger, Use
from sotdb._native.options import Options

CHECKED_RELEASES = ("2.13",)

USES = {
    Use.BRANCH: Rule(tensors.branch),
    Use.NEGATE: Rule(tensors.negate),
    Use.GET_ITEM: Rule(tensors.get_item),
    Use.SET_ITEM: Rule(tensors.set_item, Trigger.WITH_ARRAY),
    Use.SLICE: Rule(tensors.bounds, Trigger.WITH_ARRAY),
    Use.CONTAINS: Rule(tensors.contains),
    Use.SET_ATTRIBUTE: Rule(tensors.set_attribute, Trigger.WITH_ARRAY),
    Use.YIELD: Rule(tensors.yielded),
    Use.ENTER: Rule(frames.enter),
}


class Table(Forecast):
    translator = "dynamo"
    answers: ClassVar[dict[int, Any]] = {}
    memories: ClassVar[dict[int, CodeMemory]] = {}

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        # Under fullgraph=True, Dynamo keeps what depends on data as symbols.
        self.captures_scalars = options.fullgraph or config.capture_scalar_outputs
        self.captures_shapes = options.fullgraph or config.capture_dynamic_output_shape_ops
        self.has_checked = False  # torch._check may have told Dynamo enough about such a symbol to branch on it.
        self.tests_of_items: deque[tuple[CodeType, int]] = deque(maxlen=8)  # The latest calls of `any` and `all`.
        self.generators: list[ForecastFrame] = []  # Those on the stack at the latest break.
        self.recompiles = Recompiles(self)

    def follows_a_size(self, frame: ForecastFrame, constant: Any) -> bool:
        """Whether a constant differs from those of the first call here. Dynamo has then made its source dynamic."""
        caches = self.memory_of(frame.code).caches
        call, values = caches.setdefault(frame.offset, (self.recompiles.call, set()))
        if call is self.recompiles.call:
            values.add(constant.item())
        return constant.item() not in values and self.options.dynamic is not False

    def treatment_of(self, function: FunctionType) -> Treatment:
        return calls.treatment_of(function)

    def rule_for_call(self, callee: Any) -> Rule | None:
        return calls.rule_for(callee)

    def rule_for_use(self, use: Use) -> Rule | None:
        return USES.get(use)

    def apply(self, *arguments: Any) -> None:
        with torch._C.DisableTorchFunction():  # The program's modes and subclasses must not see the rules look.
            super().apply(*arguments)

    def meet(self, frame: ForecastFrame, found: Break) -> None:
        self.generators = list(frames.generators_from(frame))
        super().meet(frame, found)
        self.generators = []

    def facts_of(self, array: Any) -> object:
        with torch._C.DisableTorchFunction():
            return guards.facts_of(array)

    def compiles_alone(self, frame: ForecastFrame) -> bool:
        return frames.compiles_alone(frame)

    def giving_up(self, frame: ForecastFrame, found: Break) -> Event | None:
        if not frame.is_root and (place := frames.uninitialized_module(frame)):
            self.report_once(frame, reasons.broken("Uninitialized nn.Module").as_event() | place)
            found = found._replace(skips_frame=True)
        generator = next((each for each in self.generators if each.caller is frame), None)
        if generator is not None and generator.code.co_name == "<genexpr>":
            self.report_once(frame, reasons.broken("Generator reconstruction with mutations").as_event())
        return frames.giving_up(frame, found._replace(skips_frame=found.skips_frame or generator is not None))

    def error_for(self, frame: ForecastFrame, found: Break) -> BaseException | None:
        if not (self.options.fullgraph or self.options.error_on_graph_break or utils._get_error_on_graph_break()):
            return None
        code = frame.code
        place = f'from user code:\n   File "{code.co_filename}", line {frame.line}, in {code.co_name}'
        text = f"{found.message}\n  Explanation: {found.detail or found.message}\n\n{place}"
        error: BaseException = (
            exc.UserError(exc.UserErrorType.ANTI_PATTERN, text)
            if found.reason == reasons.UNGUARDABLE
            else exc.Unsupported(text)
        )
        return error

    def graph_begins(self, frame: ForecastFrame, root: Root) -> None:
        root.state = current_settings()

    def graph_ends(self, frame: ForecastFrame, root: Root, at_break: bool) -> None:
        if root.reads is not None and (at_break or frame.operations > 0):  # Dynamo skips a frame with no operations.
            self.recompiles.look_up(frame, root, root.reads)


def _forgetting(reset: Callable[[], None]) -> Callable[[], None]:
    @functools.wraps(reset)
    def reset_and_forget() -> None:
        Table.answers.clear()
        Table.memories.clear()
        reset()

    return reset_and_forget


calls.prepare()
note_release("torch", torch.__version__, CHECKED_RELEASES)
vars(torch._dynamo)["reset_code_caches"] = _forgetting(torch._dynamo.reset_code_caches)
