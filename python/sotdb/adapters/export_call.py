"""One call of `torch.export`: what it was given, and where in the program it and its troubles are."""

import functools
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from sotdb import _core
from sotdb.adapters._common import place
from sotdb.adapters.shape_env import OWN_FOLDER, Place, user_name

# torch works out sizes with these, in the middle of the model's own operations.
TORCH_HELPERS = ("/sympy/", "/mpmath/")

# The functions that try another way when an export fails, and the files that may export several times in one call.
RETRIERS = {"TorchExportNonStrictStrategy._capture", "draft_export"}
WRAPPERS = ("/torch/onnx/", "/torch/export/_draft_export.py")


FLAT_INPUT = re.compile(r"L\['flat_args'\]\[(\d+)\]")


def is_model_code(code: CodeType) -> bool:
    """With no line given, a decorator's wrapper counts too."""
    file = code.co_filename
    is_helper = file.startswith(OWN_FOLDER) or any(helper in file for helper in TORCH_HELPERS)
    is_generated = (file, code.co_name) == ("<string>", "<lambda>")  # As by `namedtuple`.
    return not is_helper and not is_generated and _core.is_model_code(file, 0, code.co_name)


def model_places(frames: Iterable[tuple[FrameType, int]]) -> list[Place]:
    """The places of those frames that are model code. Each comes with its line."""
    codes = ((frame.f_code, line) for frame, line in frames)
    return [place(code.co_filename, line, code.co_name) for code, line in codes if is_model_code(code)]


def _spell(inputs: list[str], source: str) -> str:
    """A strict export gives Dynamo the model inside a module of its own, and the arguments' leaves as one tuple."""
    return user_name(FLAT_INPUT.sub(lambda found: inputs[int(found[1])], source)).replace("._export_root", "")


def _callers() -> list[tuple[FrameType, int]]:
    return list(traceback.walk_stack(sys._getframe()))


class ExportCall(NamedTuple):
    export: Callable[..., Any]  # torch's function, without the debugger's hook.
    model: Any
    args: Any
    kwargs: dict[str, Any]
    dynamic_shapes: Any
    options: dict[str, Any]
    place: Place  # Empty if no code of the program's made the call.
    outer_call: object  # Identifies the call of a function of torch's that may export several times; or None.
    has_retry: bool  # A failure does not reach the program, as torch then tries another way.

    @staticmethod
    def of(export: Callable[..., Any], arguments: tuple[Any, ...], named: dict[str, Any]) -> "ExportCall":
        bound = inspect.signature(export).bind(*arguments, **named)
        bound.apply_defaults()
        options, callers = dict(bound.arguments), _callers()
        model, args, kwargs, shapes = map(options.pop, ("mod", "args", "kwargs", "dynamic_shapes"))
        wrappers = [frame for frame, _ in callers if any(part in frame.f_code.co_filename for part in WRAPPERS)]
        where = next(iter(model_places(callers)), {})
        return ExportCall(
            *(export, model, args, kwargs or {}, shapes, options),
            place=where,
            outer_call=(id(wrappers[-1]), id(model), where) if wrappers else None,
            has_retry=any(frame.f_code.co_qualname in RETRIERS for frame in wrappers),
        )

    @property
    def is_strict(self) -> bool:
        return bool(self.options["strict"])

    @property
    def is_draft(self) -> bool:
        return bool(torch._functorch.config.fake_tensor_propagate_real_tensors)

    @property
    def code(self) -> CodeType:
        forward = inspect.unwrap(getattr(type(self.model), "forward", torch.nn.Module.forward))
        code: CodeType = getattr(forward, "__code__", torch.nn.Module.forward.__code__)
        return code

    def inputs(self) -> list[tuple[str, Any]]:
        """Each leaf of the arguments, in the order of the graph's inputs, with the expression that reads it."""
        parameters = inspect.signature(self.model.forward).parameters.values()
        names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        rest = next((each.name for each in parameters if each.kind == each.VAR_POSITIONAL), "args")
        names += [f"{rest}[{index}]" for index in range(len(self.args))]
        return [
            (name + pytree.keystr(path), leaf)
            for name, argument in (*zip(names, self.args), *self.kwargs.items())
            for path, leaf in pytree.tree_leaves_with_path(argument)
        ]

    def spelling(self) -> Callable[[str], str]:
        """For Ledger.spell. The function keeps no object of the program's alive."""
        return functools.partial(_spell, [name for name, _ in self.inputs()]) if self.is_strict else user_name
