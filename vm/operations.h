/* vm/operations.h: the version-neutral instruction set. vm/opcodes.c maps each CPython opcode onto it. */
#pragma once

#include "vm/frame.h"

/* X(id, handler, operands, per_argument). An instruction looks at the top `operands + per_argument * argument`
 * entries of the stack. Those that only move values, without looking at them, say 0. */
#define OPERATIONS(X)                                                                                                  \
    X(REFUSED, refused, 0, 0)                                                                                          \
    X(NOTHING, nothing, 0, 0)                                                                                          \
    X(POP, pop, 0, 0)                                                                                                  \
    X(PUSH_NULL, push_null, 0, 0)                                                                                      \
    X(COPY, copy, 0, 0)                                                                                                \
    X(SWAP, swap, 0, 0)                                                                                                \
    X(LOAD_CONSTANT, load_constant, 0, 0)                                                                              \
    X(LOAD_LOCAL, load_local, 0, 0)                                                                                    \
    X(STORE_LOCAL, store_local, 0, 0)                                                                                  \
    X(DELETE_LOCAL, delete_local, 0, 0)                                                                                \
    X(TAKE_LOCAL, take_local, 0, 0)                                                                                    \
    X(LOAD_LOAD_LOCALS, load_load_locals, 0, 0)                                                                        \
    X(STORE_LOAD_LOCALS, store_load_locals, 0, 0)                                                                      \
    X(STORE_STORE_LOCALS, store_store_locals, 0, 0)                                                                    \
    X(MAKE_CELL, make_cell, 0, 0)                                                                                      \
    X(COPY_FREE_VARIABLES, copy_free_variables, 0, 0)                                                                  \
    X(LOAD_CELL, load_cell, 0, 0)                                                                                      \
    X(STORE_CELL, store_cell, 1, 0)                                                                                    \
    X(DELETE_CELL, delete_cell, 0, 0)                                                                                  \
    X(LOAD_GLOBAL, load_global, 0, 0)                                                                                  \
    X(STORE_GLOBAL, store_global, 1, 0)                                                                                \
    X(DELETE_GLOBAL, delete_global, 0, 0)                                                                              \
    X(LOAD_BUILD_CLASS, load_build_class, 0, 0)                                                                        \
    X(IMPORT_MODULE, import_module, 2, 0)                                                                              \
    X(IMPORT_FROM, import_from, 1, 0)                                                                                  \
    X(LOAD_ATTRIBUTE, load_attribute, 1, 0)                                                                            \
    X(STORE_ATTRIBUTE, store_attribute, 2, 0)                                                                          \
    X(DELETE_ATTRIBUTE, delete_attribute, 1, 0)                                                                        \
    X(LOAD_SUPER_ATTRIBUTE, load_super_attribute, 3, 0)                                                                \
    X(UNARY, unary, 1, 0)                                                                                              \
    X(BINARY, binary, 2, 0)                                                                                            \
    X(IS, is, 2, 0)                                                                                                    \
    X(CONTAINS, contains, 2, 0)                                                                                        \
    X(STORE_ITEM, store_item, 3, 0)                                                                                    \
    X(DELETE_ITEM, delete_item, 2, 0)                                                                                  \
    X(LOAD_SLICE, load_slice, 3, 0)                                                                                    \
    X(STORE_SLICE, store_slice, 4, 0)                                                                                  \
    X(GET_LENGTH, get_length, 1, 0)                                                                                    \
    X(BUILD_TUPLE, build_tuple, 0, 1)                                                                                  \
    X(BUILD_LIST, build_list, 0, 1)                                                                                    \
    X(BUILD_SET, build_set, 0, 1)                                                                                      \
    X(BUILD_MAP, build_map, 0, 2)                                                                                      \
    X(BUILD_KEYED_MAP, build_keyed_map, 1, 1)                                                                          \
    X(BUILD_SLICE, build_slice, 0, 1)                                                                                  \
    X(BUILD_STRING, build_string, 0, 1)                                                                                \
    X(BUILD_INTERPOLATION, build_interpolation, 3, 0)                                                                  \
    X(BUILD_TEMPLATE, build_template, 2, 0)                                                                            \
    X(LIST_APPEND, list_append, 1, 1)                                                                                  \
    X(SET_ADD, set_add, 1, 1)                                                                                          \
    X(MAP_ADD, map_add, 2, 1)                                                                                          \
    X(LIST_EXTEND, list_extend, 1, 1)                                                                                  \
    X(SET_UPDATE, set_update, 1, 1)                                                                                    \
    X(MAP_UPDATE, map_update, 1, 1)                                                                                    \
    X(MERGE_KEYWORDS, merge_keywords, 4, 1)                                                                            \
    X(UNPACK, unpack, 1, 0)                                                                                            \
    X(FORMAT, format, 1, 0)                                                                                            \
    X(FORMAT_WITH_SPECIFICATION, format_with_specification, 2, 0)                                                      \
    X(JUMP, jump, 0, 0)                                                                                                \
    X(JUMP_IF, jump_if, 1, 0)                                                                                          \
    X(JUMP_IF_OR_POP, jump_if_or_pop, 1, 0)                                                                            \
    X(JUMP_IF_NONE, jump_if_none, 1, 0)                                                                                \
    X(NEXT_ITEM, next_item, ITERATOR_SLOTS, 0)                                                                         \
    X(DELEGATE_ITERATOR, delegate_iterator, 1, 0)                                                                      \
    X(SEND, send, ITERATOR_SLOTS + 1, 0)                                                                               \
    X(END_SEND, end_send, ITERATOR_SLOTS + 1, 0)                                                                       \
    X(CLEAN_UP_THROW, clean_up_throw, ITERATOR_SLOTS + 2, 0)                                                           \
    X(MAKE_GENERATOR, make_generator, ITERATOR_SLOTS, 0)                                                               \
    X(YIELD, yield, 1, 0)                                                                                              \
    X(RETURN, return, 0, 0)                                                                                            \
    X(RETURN_CONSTANT, return_constant, 0, 0)                                                                          \
    X(CALL, call, 2, 1)                                                                                                \
    X(CALL_WITH_KEYWORDS, call_with_keywords, 3, 1)                                                                    \
    X(CALL_UNPACKED, call_unpacked, 3, 1)                                                                              \
    X(MAKE_FUNCTION, make_function, 5, 0)                                                                              \
    X(SET_FUNCTION_PART, set_function_part, 2, 0)                                                                      \
    X(RAISE, raise, 0, 1)                                                                                              \
    X(RAISE_AGAIN, raise_again, 1, 0)                                                                                  \
    X(BEGIN_HANDLING, begin_handling, 1, 0)                                                                            \
    X(END_HANDLING, end_handling, 1, 0)                                                                                \
    X(MATCH_EXCEPTION, match_exception, 2, 0)                                                                          \
    X(ENTER_CONTEXT, enter_context, 1, 0)                                                                              \
    X(LOAD_CONTEXT_METHOD, load_context_method, 1, 0)                                                                  \
    X(EXIT_CONTEXT, exit_context, 0, 1)                                                                                \
    X(MATCH_KIND, match_kind, 1, 0)                                                                                    \
    X(MATCH_KEYS, match_keys, 2, 0)                                                                                    \
    X(MATCH_CLASS, match_class, 3, 0)

#define AS_OPERATION(id, handler, operands, per_argument) OPERATION_##id,
typedef enum { OPERATIONS(AS_OPERATION) OPERATION_COUNT } Operation;

/* The two locals of a paired instruction, and the two counts of UNPACK. */
#define FIRST_OF_PAIR(argument) ((argument) >> 4)
#define SECOND_OF_PAIR(argument) ((argument)&15)
#define BEFORE_STAR(argument) ((argument)&255)
#define AFTER_STAR(argument) ((argument) >> 8)

/* How many entries from the top of the stack an instruction may look at. The count can exceed the stack's depth. */
int instruction_operand_count(const Instruction *instruction);

/* Learns this interpreter's opcode numbers. Returns -1 with an exception set on failure. */
int opcodes_initialize(void);

/* Fills in the operation and operands of `instruction`, whose opcode and raw argument are set. For a jump it returns
 * +1 or -1 and leaves the distance in `argument`; otherwise 0. */
int opcode_translate(Instruction *instruction, PyCodeObject *code);

/* Rewrites what depends on an instruction's neighbours, once jumps and handlers are resolved. */
void opcodes_settle(Code *code);

/* A new dict: opcode name -> None, or the name of the reason for refusing it. */
PyObject *opcodes_support(void);
