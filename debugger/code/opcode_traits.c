#include "debugger/code/opcode_traits.h"

#include <string.h>

/* The first row that matches decides. A final `*` matches any ending. */
static const struct {
    const char *name;
    unsigned traits;
} rows[] = {
    {"RETURN_VALUE", OPCODE_RETURNS},
    {"RETURN_CONST", OPCODE_RETURNS | OPCODE_HOLDS_RESULT},
    {"YIELD_VALUE", OPCODE_YIELDS},
    {"LOAD_FAST", OPCODE_ONLY_MOVES | OPCODE_KEEPS_WATCHED},
    {"LOAD_CONST", OPCODE_ONLY_MOVES | OPCODE_KEEPS_WATCHED},
    {"PUSH_NULL", OPCODE_ONLY_MOVES | OPCODE_KEEPS_WATCHED},
    {"PRECALL", OPCODE_ONLY_MOVES | OPCODE_KEEPS_WATCHED},
    {"KW_NAMES", OPCODE_ONLY_MOVES | OPCODE_KEEPS_WATCHED},
    {"COPY", OPCODE_ONLY_MOVES | OPCODE_KEEPS_WATCHED},
    {"SWAP", OPCODE_ONLY_MOVES | OPCODE_KEEPS_WATCHED},
    {"NOP", OPCODE_ONLY_MOVES | OPCODE_KEEPS_WATCHED},
    {"LOAD_GLOBAL", OPCODE_KEEPS_WATCHED},
    {"LOAD_DEREF", OPCODE_KEEPS_WATCHED},
    {"LOAD_FAST_AND_CLEAR", 0},
    {"LOAD_FAST_*", OPCODE_ONLY_MOVES},
    {"LOAD_SMALL_INT", OPCODE_ONLY_MOVES},
    {"LOAD_COMMON_CONSTANT", OPCODE_ONLY_MOVES},
    {"COPY_FREE_VARS", OPCODE_ONLY_MOVES},
    {"NOT_TAKEN", OPCODE_ONLY_MOVES},
    {"POP_TOP", OPCODE_ONLY_MOVES},
    {"EXTENDED_ARG", OPCODE_ONLY_MOVES | OPCODE_IS_PREFIX},
    {"JUMP_FORWARD", OPCODE_ONLY_MOVES | OPCODE_JUMPS},
    {"JUMP_BACKWARD*", OPCODE_ONLY_MOVES | OPCODE_JUMPS},
    {"JUMP_*", OPCODE_JUMPS},
    {"POP_JUMP_*", OPCODE_JUMPS},
    {"STORE_SUBSCR", OPCODE_WRITES_OBJECT},
    {"DELETE_SUBSCR", OPCODE_WRITES_OBJECT},
    {"STORE_SLICE", OPCODE_WRITES_OBJECT},
    {"STORE_ATTR", OPCODE_WRITES_OBJECT},
    {"STORE_DEREF", OPCODE_WRITES_OBJECT},
    {"CALL*", OPCODE_CALLS},
    {"BINARY_OP", OPCODE_IS_BINARY},
    {"RESUME", OPCODE_STARTS_BODY},
    {"*", 0},
};

unsigned opcode_traits(const char *opname) {
    for (size_t index = 0;; index++) {
        const char *name = rows[index].name;
        size_t length = strcspn(name, "*");
        if (strncmp(opname, name, length) == 0 && (name[length] == '*' || opname[length] == '\0')) {
            return rows[index].traits;
        }
    }
}
