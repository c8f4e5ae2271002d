"""Reads real Python frames that a trace function has stopped before an instruction."""

import dis
import functools
from types import CellType, CodeType, FrameType
from typing import Any, NamedTuple

from sotdb._core import read_slot
from sotdb._trial import bytecode
from sotdb.adapters._common import NULL, UNBOUND, bound


class Layout(NamedTuple):
    """Both lists have an item for each code unit, so that `f_lasti // 2` is an index."""

    offsets: list[int]  # Of the instruction to which the unit belongs, as its prefix, its opcode or its cache.
    operands: list[range]  # The slots of the stack before that instruction.


def _is_prefix(instruction: dis.Instruction | None) -> bool:
    return instruction is not None and instruction.opname == "EXTENDED_ARG"


@functools.lru_cache(maxsize=4096)
def layout_of(code: CodeType) -> Layout:
    decoded = dis.Bytecode(code)
    instructions, base = list(decoded), bytecode.local_count(code)
    depths = bytecode.stack_depths(decoded, instructions)
    real = [each for each in instructions if not _is_prefix(each)]
    starts = [each.offset for last, each in zip([None, *instructions], instructions) if not _is_prefix(last)]
    layout = Layout([], [])
    for previous, instruction, end in zip([real[0], *real], real, [*starts[1:], len(code.co_code)]):
        # Python 3.11 counts a call's arguments as gone at PRECALL, though they stay until CALL.
        depth = depths.get((previous if previous.opname == "PRECALL" else instruction).offset, 0)
        units = end // 2 - len(layout.offsets)
        layout.offsets.extend([instruction.offset] * units)
        layout.operands.extend([range(base, base + depth)] * units)
    return layout


def position(frame: FrameType, layout: Layout) -> tuple[int, int, list[Any]]:
    """As Reader.position. The frame must be the one that the trace function is hearing of."""
    index = frame.f_lasti // 2
    return index, index, [read_slot(frame, slot, NULL) for slot in layout.operands[index]]


def locals_of(frame: FrameType) -> dict[str, Any]:
    """Before Python 3.13, to read `f_locals` would keep each value alive until the frame ends."""
    code = frame.f_code
    cells, variables = {*code.co_cellvars, *code.co_freevars}, {}
    for slot, name in enumerate((*dict.fromkeys(code.co_varnames + code.co_cellvars), *code.co_freevars)):
        variables[name] = value = read_slot(frame, slot, UNBOUND)
        if name in cells and type(value) is CellType:
            try:
                variables[name] = value.cell_contents
            except ValueError:
                variables[name] = UNBOUND
    return bound(variables)
