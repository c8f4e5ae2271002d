"""Checks what `torch.export.export` gives: on the example inputs, and at each call of its `module()`.

An exported program is meant to leave Python objects alone and to be a snapshot of its module. So only its arrays are
compared, and only while neither it nor the module has been changed from outside.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from sotdb._check import names
from sotdb._check.changes import Baseline
from sotdb._check.checker import Checker
from sotdb._check.outcome import Call
from sotdb._check.translator import Compiled, Scrutiny
from sotdb._debugger import closeness
from sotdb._trial.journal import Part, Place


class Origin(NamedTuple):
    module: weakref.ref[Any]
    baseline: Baseline  # Filled in once the export has been checked.
    code: str  # Of the graph, which the program may go on to edit.


_origins = weakref.WeakKeyDictionary[Any, Origin]()  # By exported program.


class _Exported(Compiled):
    translator, graph_words = "export", "the exported graph"
    has_guards = False
    exported: Any  # The graph module.

    def shares(self, place: Place) -> bool:
        """A strict export has buffers of its own."""
        given = tree_leaves((self.call.arguments, self.call.keywords))
        tensors = filter(torch.is_tensor, (*given, *_state_of(self.exported).values()))
        return place.key is Part.ELEMENTS and names.memory_of(place.owner) in map(names.memory_of, tensors)

    def hint(self, changed: str | None) -> str | None:
        if changed is None:
            return "the export took another path here, or left this out; make the code do the same in both"
        return "an exported graph keeps the value that it was traced with; use a buffer or an input"

    def is_own_failure(self, error: BaseException) -> bool:
        """An export that fails, or that turns an input down, says so itself."""
        return True


class _Export(_Exported):
    """The export itself. The program makes no call, so the result is tried."""

    has_compiled, is_made = True, False

    def run(self, scrutiny: Scrutiny) -> Any:
        self.program = self.function()
        _origins[self.program] = Origin(weakref.ref(self.call.function), {}, self.program.graph_module.code)
        return self.program

    @contextlib.contextmanager
    def without_backend(self) -> Iterator[Callable[[], Any] | None]:
        self.exported = self.program.module()
        yield self.call.through(self.exported)

    def remember(self, baseline: Baseline) -> None:
        _origins[self.program].baseline.update(baseline)


class _ModuleCall(_Exported):
    def __init__(self, call: Call, function: Callable[..., Any], exported: Any, baseline: Baseline) -> None:
        super().__init__(call, function)
        self.exported, self.baseline = exported, baseline

    @contextlib.contextmanager
    def without_backend(self) -> Iterator[Callable[[], Any] | None]:
        yield self.call.through(self.function)

    def baselines(self) -> list[Baseline]:
        return [self.baseline]


def _state_of(module: Any) -> dict[str, Any]:
    return dict((*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)))


def _have_one_state(plain: Any, exported: Any) -> bool:
    theirs = _state_of(exported)
    pairs = [(each, theirs[name]) for name, each in _state_of(plain).items() if name in theirs]
    return all(one is other or not (one.requires_grad or closeness.difference(one, other, 0)) for one, other in pairs)


def _hooks_of(module: Any) -> list[int]:
    return [*module._forward_pre_hooks, *module._forward_hooks]


def _is_traced(arguments: tuple[Any, ...]) -> bool:
    return bool(
        torch._guards.detect_fake_mode(arguments) or any(isinstance(each, torch.fx.Proxy) for each in arguments)
    )


def _check_calls(checker: Checker, exported: Any, origin: Origin) -> None:
    """A graph module has a class of its own, and a new `__call__` whenever its graph is edited."""
    call_module, hooks = type(exported).__call__, _hooks_of(exported)

    def call_checked(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling() or checker.is_busy() or _is_traced(arguments):
            return call_module(self, *arguments, **keywords)
        plain = origin.module()
        if plain is None or _hooks_of(self) != hooks or not _have_one_state(plain, self):
            return call_module(self, *arguments, **keywords)
        call = Call(plain, arguments, keywords)
        return checker.call(_ModuleCall(call, functools.partial(call_module, self), self, origin.baseline))

    type(exported).__call__ = call_checked


def _origin_of(program: Any) -> Origin | None:
    origin = _origins.get(program)
    return origin if origin and origin.code == program.graph_module.code else None


def attach(checker: Checker) -> None:
    programs = torch.export.ExportedProgram
    export, make_module, decompose = torch.export.export, programs.module, programs.run_decompositions

    @functools.wraps(export)
    def export_checked(mod: Any, args: Any, kwargs: Any = None, *more: Any, **options: Any) -> Any:
        make = functools.partial(export, mod, args, kwargs, *more, **options)
        if checker.is_busy() or not isinstance(mod, torch.nn.Module) or type(args) is not tuple:
            return make()
        return checker.call(_Export(Call(mod, args, kwargs or {}), make))

    @functools.wraps(make_module)
    def make_module_checked(self: Any, *arguments: Any, **options: Any) -> Any:
        module = make_module(self, *arguments, **options)
        if (origin := _origin_of(self)) and not checker.is_busy():
            _check_calls(checker, module, origin)
        return module

    @functools.wraps(decompose)
    def decompose_checked(self: Any, *arguments: Any, **options: Any) -> Any:
        origin, program = _origin_of(self), decompose(self, *arguments, **options)
        if origin is not None:
            _origins[program] = origin._replace(code=program.graph_module.code)
        return program

    torch.export.export, programs.module = export_checked, make_module_checked
    programs.run_decompositions = decompose_checked
