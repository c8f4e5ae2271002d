"""What `dis` knows of the operands of this interpreter's opcodes."""

import dis
import enum
import itertools
import sys


class OperandKind(enum.IntEnum):
    """As in debugger/code/disassembly.c."""

    NONE = 0
    OTHER = 1
    CONSTANT = 2
    NAME = 3
    FLAGGED_NAME = 4
    TWICE_FLAGGED_NAME = 5
    LOCAL = 6
    LOCAL_PAIR = 7
    FORWARD = 8
    BACKWARD = 9
    IMPORTED_NAME = 10


def _kind(opcode: int, name: str) -> OperandKind:
    if opcode not in getattr(dis, "hasarg", range(dis.HAVE_ARGUMENT, 256)):
        return OperandKind.NONE
    if opcode in dis.hasconst and (name != "KW_NAMES" or sys.version_info >= (3, 12)):
        return OperandKind.CONSTANT
    if name == "LOAD_GLOBAL" or (name == "LOAD_ATTR" and sys.version_info >= (3, 12)):
        return OperandKind.FLAGGED_NAME
    if name == "IMPORT_NAME" and sys.version_info >= (3, 15):
        return OperandKind.IMPORTED_NAME
    if opcode in dis.hasname:
        return OperandKind.TWICE_FLAGGED_NAME if name == "LOAD_SUPER_ATTR" else OperandKind.NAME
    if opcode in dis.hasjrel:
        return OperandKind.BACKWARD if "BACKWARD" in name or name == "END_ASYNC_FOR" else OperandKind.FORWARD
    if opcode in dis.haslocal or opcode in dis.hasfree:
        return OperandKind.LOCAL_PAIR if name.count("_FAST") == 2 else OperandKind.LOCAL
    return OperandKind.OTHER


def operand_kinds() -> bytes:
    """The kind of each opcode's operand."""
    return bytes(itertools.starmap(_kind, enumerate(dis.opname[:256])))


def operand_meaning(opcode: int, argument: int) -> str:
    """How `dis` words an operand of the kind OTHER. The code that is made to find out is never run."""
    code = (lambda: None).__code__.replace(co_code=bytes([opcode, argument]) + bytes(64))
    return next(dis.get_instructions(code)).argrepr
