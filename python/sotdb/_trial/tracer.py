"""Watches each instruction that could write, and replaces its operand with one that checks first."""

import collections
import gc
import os
import sys
import types
from collections.abc import Callable
from typing import Any

from sotdb import _libraries
from sotdb._core import claim_slot, read_slot, write_slot
from sotdb._debugger import attributes
from sotdb._debugger.attributes import class_member
from sotdb._libraries.writes import IN_PLACE_OPERATORS
from sotdb._trial import natives
from sotdb._trial.bytecode import Action, Step, local_count, plan_of
from sotdb._trial.call import UNBOUND
from sotdb._trial.dispatch import CALLED_IN_PLACE, Dispatcher, is_traced, is_wrapper
from sotdb._trial.journal import Journal

OWN_FOLDERS = tuple(os.path.dirname(file) + os.sep for file in (__file__, _libraries.__file__))
CELL_CONTENTS = vars(types.CellType)["cell_contents"]

# Two plans with no steps. Whatever a frame with the second calls is not traced either, so its effects stay.
OWN_WORK: dict[int, Step] = {}
EXEMPT: dict[int, Step] = {}


class _Operand:
    """Takes an operand's place for one instruction, and sends the special method that it calls to the dispatcher."""

    def __init__(self, dispatcher: Dispatcher, operand: object) -> None:
        vars(self).update(dispatcher=dispatcher, operand=operand)


def _forward(name: str) -> Any:
    return lambda self, *arguments: self.dispatcher.call_special(name, self.operand, *arguments)


for _name in "setattr delattr getitem setitem delitem enter exit".split():
    setattr(_Operand, f"__{_name}__", _forward(f"__{_name}__"))
for _name in IN_PLACE_OPERATORS.values():
    setattr(_Operand, _name, _forward(_name))


def _is_ours(frame: types.FrameType) -> bool:
    return frame.f_code.co_filename.startswith(OWN_FOLDERS) or frame.f_globals is vars(attributes)


def _is_signal_handler(frame: types.FrameType) -> bool:
    """A handler is given the signal's number, and then the frame that it interrupts."""
    given: list[Any] = []
    for index in range(len(frame.f_code.co_varnames)):
        value = read_slot(frame, index)
        value = next(iter(gc.get_referents(value)), None) if type(value) is types.CellType else value
        given += value if type(value) is tuple and len(value) <= 3 else [value]
    return any(type(number) is int and place is frame.f_back for number, place in zip(given, given[1:]))


def exempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """Makes a call that a trial neither watches nor undoes."""
    return function(*arguments)


class Tracer:
    """The tracer of sotdb._core.call_traced()."""

    shortcuts: tuple[Any, ...] | None = None  # See shortcuts.py.

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.dispatcher = Dispatcher(journal)

    def enter(self, frame: types.FrameType) -> dict[int, Step]:
        code, caller = frame.f_code, frame.f_back
        if _is_ours(frame):
            return EXEMPT if code is exempt.__code__ else OWN_WORK
        if self.dispatcher.is_paused or (caller and caller.f_trace is EXEMPT) or _is_signal_handler(frame):  # type: ignore[comparison-overlap]
            return EXEMPT
        if code.co_filename == "<frozen importlib._bootstrap>" and code.co_name in (
            "_find_and_load",
            "_lock_unlock_module",
        ):
            self._check_import(read_slot(frame, 0))
            return EXEMPT
        if code.co_qualname == "_get_module_lock.<locals>.cb":  # An import's lock may be freed after the import.
            return EXEMPT
        if (
            code.co_name.startswith("__")
            and code.co_argcount
            and caller
            and caller.f_code is not Dispatcher.call.__code__
        ):
            if is_wrapper(class_member(type(read_slot(frame, 0)), code.co_name)):  # Native code has called the wrapper.
                self.journal.refuse(f"that would fill the cache of {code.co_qualname}")
        if code.co_name == "__init__" and code.co_argcount and caller and _is_ours(caller):
            self._claim_if_blank(read_slot(frame, 0))
        for index in range(local_count(code)):
            claim_slot(frame, index, self.journal.made)
        return plan_of(code)

    def _claim_if_blank(self, instance: object) -> None:
        """Makes an instance the trial's own if it has no attributes yet, as when a native function is making it."""
        if (namespace := attributes.namespace_of(instance)) == {}:
            self.journal.made.update((id(instance), id(namespace)))

    def _check_import(self, module: str) -> None:
        """Refuses an import of the program's modules, which could do anything. Libraries may import their own parts."""
        package = module.partition(".")[0]
        is_library = package in sys.stdlib_module_names or (
            package in (*_libraries.LIBRARIES, "sotdb") and package in sys.modules
        )
        if module not in sys.modules and not is_library and not self.journal.mirrors_call:
            self.journal.refuse(f"that would import {module}, which the program has not")

    def step(self, frame: types.FrameType, step: Step) -> None:
        journal = self.journal
        if step.result is not None:
            if step.may_be_new:
                claim_slot(frame, step.result, journal.made)
            if journal.substitutes and id(result := read_slot(frame, step.result)) in journal.substitutes:
                write_slot(frame, step.result, journal.current(result))
        for action, slot, name in step.checks:
            if action is Action.STORE_GLOBAL:
                self._save_name(frame.f_globals, name)
            elif action is Action.STORE_NAME:
                self._save_name(frame.f_locals, name)
            else:
                slot += action is Action.CALL and read_slot(frame, slot) is None
                operand = read_slot(frame, slot)
                if operand is not None and (checked := self._checked(action, operand, name)) is not operand:
                    write_slot(frame, slot, checked)

    def _save_name(self, namespace: Any, name: str) -> None:
        if type(namespace) is dict:
            self.journal.save_item(namespace, name)
        else:
            self.journal.writable(namespace)

    def _checked(self, action: Action, operand: Any, name: str) -> Any:
        if action is Action.CALL:
            return operand if id(operand) in CALLED_IN_PLACE else self.dispatcher.checked(operand)
        if action is Action.READ_ATTRIBUTE:
            return self.dispatcher.attribute_owner(operand, name)
        if action is Action.ITERATE:
            return natives.iterable(self.journal, operand)
        if action is Action.FORMAT:
            return self.journal.writable(operand) if issubclass(type(operand), collections.defaultdict) else operand
        if action is Action.STORE_CELL:
            if id(operand) not in self.journal.made:
                self.journal.save_through(CELL_CONTENTS, operand)
            return operand
        method = class_member(type(operand), name)
        if method is None or is_traced(method) or type(operand) is _Operand:
            return operand
        only_reads = (
            name == "__getitem__" and type(method) in UNBOUND and class_member(type(operand), "__missing__") is None
        )
        return operand if only_reads else _Operand(self.dispatcher, operand)
