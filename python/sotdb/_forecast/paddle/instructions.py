"""The rules about instructions other than calls."""

import dis
import functools
import operator
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy
from paddle.jit.sot.opcode_translator.executor import variables
from paddle.jit.sot.opcode_translator.executor.opcode_inline_executor import OpcodeInlineGeneratorExecutor
from paddle.jit.sot.opcode_translator.executor.variables.iter import UserDefinedIterVariable

from sotdb._forecast.paddle import builtins, words
from sotdb._forecast.paddle.calls import is_tensor
from sotdb._forecast.table import Break, Rule, Site, Use

# Paddle folds these into other instructions before it simulates a function.
FOLDED = ("EXTENDED_ARG", "CACHE", "LOAD_FAST_", "STORE_FAST_")
# Paddle never comes to these: it has given the frame up where the exception was raised.
IN_HANDLERS = ("CHECK_EXC_MATCH", "WITH_EXCEPT_START")


class Loop(NamedTuple):
    start: int
    end: int
    line: int | None
    is_for: bool
    returns: str | None  # The name of the first instruction in its body that returns.


@functools.lru_cache(maxsize=1024)
def loops_of(code: types.CodeType) -> list[Loop]:
    """Outermost first."""
    instructions = list(dis.get_instructions(code))
    by_offset = {each.offset: each for each in instructions}
    spans = {each.offset: each.argval for each in instructions if each.opname == "FOR_ITER"}
    for each in instructions:
        if each.opcode in dis.hasjrel and each.argval < each.offset and by_offset[each.argval].opname != "SEND":
            spans[each.argval] = max(spans.get(each.argval, 0), each.offset + 1)
    loops = []
    for start, end in sorted(spans.items()):
        body = (each.opname for each in instructions if start <= each.offset < end)
        returns = next((name for name in body if name in ("RETURN_VALUE", "RETURN_CONST")), None)
        head = by_offset[start]
        loops.append(Loop(start, end, head.positions and head.positions.lineno, head.opname == "FOR_ITER", returns))
    return loops


def _is_array(value: object) -> bool:
    return is_tensor(value) or type(value) is numpy.ndarray


def _branch(site: Site) -> Break | None:
    condition = site.arguments[0]
    return words.branch(condition) if _is_array(condition) else None


def _negate(site: Site) -> Break | None:
    return words.data_read(site.arguments[0]) if is_tensor(site.arguments[0]) else None


def _get_item(site: Site) -> Break | None:
    container, key = site.arguments
    return builtins.call(operator.getitem, site.arguments) if is_tensor(key) and not _is_array(container) else None


USES = {Use.BRANCH: Rule(_branch), Use.NEGATE: Rule(_negate), Use.GET_ITEM: Rule(_get_item)}


# ---- By opcode. The argument is the top of the stack. ----


def _test_for_none(site: Site) -> Break | None:
    return words.branch(site.arguments[0], "_NONE") if _is_array(site.arguments[0]) else None


def _format(site: Site) -> Break | None:
    has_specification = type(site.arguments[0]) is str and site.frame.code.co_code[site.frame.offset + 1] & 4
    variable = builtins.variable_class(type(site.frame.stack()[-2] if has_specification else site.arguments[0]))
    return None if variable is variables.ConstantVariable else words.skipped(f"Do not support format {variable} now")


def _begin_loop(site: Site) -> Break | None:
    """A frame that is translated alone runs a loop as a function of its own, which cannot return for it."""
    frame, kind = site.frame, type(site.arguments[0])
    if frame.coming(2)[1:] != ["FOR_ITER"]:
        return None
    loop = next(each for each in loops_of(frame.code) if each.start > frame.offset)
    if frame.is_root and loop.returns:
        return words.skipped(f"Found {loop.returns} in for loop body.")
    is_in_c = not isinstance(getattr(kind, "__iter__", None), types.FunctionType | None)
    is_unknown = is_in_c and builtins.variable_class(kind) is variables.ObjectVariable
    return words.unknown_iterator(UserDefinedIterVariable)._replace(skips_frame=True) if is_unknown else None


def _unsupported(opname: str) -> Callable[[Site], Break]:
    return lambda site: words.skipped(f"opcode: {opname} is not supported.")


def _test_for(opname: str) -> Callable[[Site], Break | None] | None:
    if opname.startswith("POP_JUMP") and opname.endswith("_NONE"):
        return _test_for_none
    if opname in ("FORMAT_VALUE", "FORMAT_SIMPLE"):
        return _format
    if opname == "PUSH_EXC_INFO":
        return lambda site: words.raised(site.arguments[0])
    if opname == "GET_ITER":
        return _begin_loop
    is_simulated = hasattr(OpcodeInlineGeneratorExecutor, opname) or opname.startswith(FOLDED + IN_HANDLERS)
    return None if is_simulated else _unsupported(opname)


def opcode_rules() -> list[Rule | None]:
    tests: Any = map(_test_for, dis.opname[:256])
    return [test and Rule(test) for test in tests]
