/* debugger/code/opcode_traits.h: what the debugger needs to know of an opcode.
 *
 * Opcodes are known by name, since a recording may come from another version of Python than the one that reads it. */
#pragma once

enum {
    OPCODE_ONLY_MOVES = 1 << 0,    /* It moves references or jumps, so a snapshot of the frame's values still holds. */
    OPCODE_KEEPS_WATCHED = 1 << 1, /* It cannot change the value of a watched expression. */
    OPCODE_WRITES_OBJECT = 1 << 2, /* It assigns to an item, an attribute or a cell. */
    OPCODE_CALLS = 1 << 3,
    OPCODE_IS_BINARY = 1 << 4,
    OPCODE_JUMPS = 1 << 5,
    OPCODE_RETURNS = 1 << 6,
    OPCODE_YIELDS = 1 << 7,
    OPCODE_HOLDS_RESULT = 1 << 8, /* What it returns is its operand, and is not on the stack. */
    OPCODE_STARTS_BODY = 1 << 9,  /* The first of these ends a function's prologue. */
    OPCODE_IS_PREFIX = 1 << 10,   /* It only widens the argument of the next instruction. */
};

/* The flags above that hold for the opcode of this name; 0 for one that is not known. */
unsigned opcode_traits(const char *opname);
