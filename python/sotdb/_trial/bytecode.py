"""Finds the instructions that a trial must watch, and the slots of their operands.

A frame's slots are its locals and then its operand stack. The stack has the same depth whenever an instruction is
reached, so the slots are worked out once for each code object, as the compiler does.
"""

import dis
import enum
import functools
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from sotdb._libraries.writes import IN_PLACE_OPERATORS


class Action(enum.IntEnum):
    """debugger/session/trial_shortcuts.c knows the first five by number."""

    CALL = enum.auto()  # The slot is the first of two, one of which has the callable.
    SPECIAL_METHOD = enum.auto()  # The instruction calls the special method `name` of the operand.
    READ_ATTRIBUTE = enum.auto()
    ITERATE = enum.auto()
    STORE_CELL = enum.auto()
    FORMAT = enum.auto()  # The right operand of `%`, which may be asked for items.
    STORE_GLOBAL = enum.auto()
    STORE_NAME = enum.auto()


class Step(NamedTuple):
    """What to do before one instruction."""

    result: int | None  # The slot of what the instruction before it gave.
    may_be_new: bool  # That result may be an object that did not exist before.
    checks: tuple[tuple[Action, int, str], ...]  # Each with a slot and a name.
    operands_end: int = 0  # For a call with all its operands in slots, none of which is in WRITTEN_KEYWORDS.


# opname: (action, the operand's distance from the top of the stack, special method)
CHECKS = {
    "STORE_ATTR": (Action.SPECIAL_METHOD, 1, "__setattr__"),
    "DELETE_ATTR": (Action.SPECIAL_METHOD, 1, "__delattr__"),
    "STORE_SUBSCR": (Action.SPECIAL_METHOD, 2, "__setitem__"),
    "STORE_SLICE": (Action.SPECIAL_METHOD, 3, "__setitem__"),
    "DELETE_SUBSCR": (Action.SPECIAL_METHOD, 2, "__delitem__"),
    "BINARY_SUBSCR": (Action.SPECIAL_METHOD, 2, "__getitem__"),
    "BEFORE_WITH": (Action.SPECIAL_METHOD, 1, "__enter__"),
    "LOAD_ATTR": (Action.READ_ATTRIBUTE, 1, ""),
    "LOAD_METHOD": (Action.READ_ATTRIBUTE, 1, ""),
    **dict.fromkeys(
        (
            *("GET_ITER", "GET_YIELD_FROM_ITER", "GET_AWAITABLE", "GET_AITER", "CONTAINS_OP"),
            *("UNPACK_SEQUENCE", "UNPACK_EX", "LIST_EXTEND", "SET_UPDATE"),
        ),
        (Action.ITERATE, 1, ""),
    ),
    **dict.fromkeys(("STORE_GLOBAL", "DELETE_GLOBAL"), (Action.STORE_GLOBAL, 0, "")),
    **dict.fromkeys(("STORE_NAME", "DELETE_NAME"), (Action.STORE_NAME, 0, "")),
}

WATCHED_OPERATORS = IN_PLACE_OPERATORS | {"[]": "__getitem__"}

WRITTEN_KEYWORDS = {"out", "generator"}
CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
MAKERS = ("CALL", "BUILD_", "BINARY_", "GET_", "FOR_ITER", "MAKE_FUNCTION", "LOAD_ATTR", "BEFORE_WITH", "UNPACK_")
LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME", "STORE_FAST_LOAD_FAST")
ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD")


def local_count(code: types.CodeType) -> int:
    return len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)


def _effect(instruction: dis.Instruction, jump: bool = False) -> int:
    return dis.stack_effect(instruction.opcode, instruction.arg, jump=jump)


def stack_depths(bytecode: dis.Bytecode, instructions: list[dis.Instruction]) -> dict[int, int]:
    """By offset, for each instruction that can be reached once the frame has begun."""
    indices = {instruction.offset: index for index, instruction in enumerate(instructions)}
    handlers = bytecode.exception_entries  # type: ignore[attr-defined]
    pending = [(handler.target, handler.depth + handler.lasti + 1) for handler in handlers]
    pending += [(instruction.offset, 0) for instruction in instructions if instruction.opname == "RESUME"][:1]
    depths: dict[int, int] = {}
    while pending:
        offset, depth = pending.pop()
        if offset in depths:
            continue
        depths[offset] = depth
        instruction = instructions[indices[offset]]
        if instruction.opcode in dis.hasjrel and instruction.opname != "END_ASYNC_FOR":
            pending.append((instruction.argval, depth + _effect(instruction, jump=True)))
        if not instruction.opname.startswith(ENDS):
            pending.append((instructions[indices[offset] + 1].offset, depth + _effect(instruction)))
    return depths


def _checks(code: types.CodeType, instruction: dis.Instruction, top: int) -> tuple[tuple[Action, int, str], ...]:
    opname = instruction.opname
    if opname in CALLS:
        first = top + _effect(instruction) - 1  # Where the result will be.
        call = (Action.CALL, first, "")
        return (call, (Action.ITERATE, first + 2, "")) if opname == "CALL_FUNCTION_EX" else (call,)
    if opname in CHECKS:
        action, distance, name = CHECKS[opname]
        return ((action, top - distance, name or instruction.argval),)
    if opname == "BINARY_OP" and instruction.argrepr in WATCHED_OPERATORS:
        return ((Action.SPECIAL_METHOD, top - 2, WATCHED_OPERATORS[instruction.argrepr]),)
    if opname == "BINARY_OP" and instruction.argrepr == "%":
        return ((Action.FORMAT, top - 1, ""),)
    if opname in ("STORE_DEREF", "DELETE_DEREF"):
        return ((Action.STORE_CELL, instruction.arg or 0, ""),)
    if opname == "RETURN_VALUE" and code.co_name in ("__iter__", "__reversed__"):
        return ((Action.ITERATE, top - 1, ""),)
    return ()


def _held_operands(call: dis.Instruction) -> int:
    """Python 3.11 counts a call's arguments as gone once its PRECALL has run, though they are still there."""
    return call.arg or 0 if sys.version_info < (3, 12) else 0


def reachable(code: types.CodeType) -> Iterator[tuple[list[int], dis.Instruction, int]]:
    """Each instruction that can run: the offsets at which a tracer may hear of it, and the slot above its operands."""
    bytecode = dis.Bytecode(code)
    instructions = list(bytecode)
    depths, base = stack_depths(bytecode, instructions), local_count(code)
    offsets = []
    for instruction in instructions:
        offsets.append(instruction.offset)
        if instruction.opname == "EXTENDED_ARG":  # A tracer may hear only of the prefix.
            continue
        if instruction.offset in depths:
            yield offsets, instruction, base + depths[instruction.offset]
        offsets = []


@functools.lru_cache(maxsize=4096)
def plan_of(code: types.CodeType) -> dict[int, Step]:
    """The steps of a code object, by offset."""
    plan, before, base = {}, "", local_count(code)
    keywords: Any = ()
    for offsets, instruction, top in reachable(code):
        result = top - 1 if before.startswith(MAKERS + LOADS) and top > base else None
        if instruction.opname in ("KW_NAMES", "LOAD_CONST") and type(code.co_consts[instruction.arg or 0]) is tuple:
            keywords = code.co_consts[instruction.arg or 0]
        is_plain_call = instruction.opname in CALLS[:2] and not any(each in keywords for each in WRITTEN_KEYWORDS)
        keywords = () if instruction.opname in CALLS else keywords
        end = top + _held_operands(instruction) if is_plain_call else 0
        step = Step(result, before.startswith(MAKERS), _checks(code, instruction, top), end)
        if step.result is not None or step.checks:
            plan.update(dict.fromkeys(offsets, step))
        before = instruction.opname
    return plan
