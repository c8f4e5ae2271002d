/* vm/opcodes.c: what each CPython opcode means. Every difference between versions' bytecode is settled here. */
#include "vm/objects.h"
#include "vm/operations.h"

#include <string.h>

/* How an opcode's raw argument becomes the instruction's operands. */
typedef enum {
    AS_IS,
    FIXED,    /* The row's own `value`. */
    CONSTANT, /* An index into co_consts. */
    NAMED,    /* An index into co_names, shifted left by `value` bits of flags. */
    FORWARD,  /* A jump; `value` instructions at its target are skipped. */
    BACKWARD,
    FLAGGED, /* The argument is the flag. */
    COMPARISON,
    INTRINSIC,
    SMALL_INTEGER,
    COMMON_CONSTANT,
    CONVERSION, /* 1 to 3 for !s, !r, !a. */
    OLD_FORMAT, /* A conversion, plus 4 when a specification follows. */
    STARRED,
    ITERATION, /* From 3.15, any argument but 0 means `yield from`. */
} Reading;

typedef struct {
    const char *names;
    Operation operation;
    Reading reading;
    int value;
    bool flag;
} Meaning;

#define SINCE(minor, newer, older) (PYTHON_AT_LEAST(minor) ? (newer) : (older))
#define REFUSED(reason) OPERATION_REFUSED, FIXED, REASON_##reason

static const Meaning meanings[] = {
    {"NOP RESUME PRECALL EXTENDED_ARG NOT_TAKEN", OPERATION_NOTHING},
    {"KW_NAMES", OPERATION_NOTHING, CONSTANT},
    {"POP_TOP END_FOR", OPERATION_POP, FIXED, 1},
    {"POP_ITER", OPERATION_POP, FIXED, ITERATOR_SLOTS},
    {"PUSH_NULL", OPERATION_PUSH_NULL},
    {"COPY", OPERATION_COPY},
    {"SWAP", OPERATION_SWAP},
    {"LOAD_CONST", OPERATION_LOAD_CONSTANT, CONSTANT},
    {"LOAD_SMALL_INT", OPERATION_LOAD_CONSTANT, SMALL_INTEGER},
    {"LOAD_ASSERTION_ERROR LOAD_COMMON_CONSTANT", OPERATION_LOAD_CONSTANT, COMMON_CONSTANT},
    {"LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW LOAD_CLOSURE", OPERATION_LOAD_LOCAL},
    {"STORE_FAST", OPERATION_STORE_LOCAL},
    {"DELETE_FAST", OPERATION_DELETE_LOCAL},
    {"LOAD_FAST_AND_CLEAR", OPERATION_TAKE_LOCAL},
    {"LOAD_FAST_LOAD_FAST LOAD_FAST_BORROW_LOAD_FAST_BORROW", OPERATION_LOAD_LOAD_LOCALS},
    {"STORE_FAST_LOAD_FAST", OPERATION_STORE_LOAD_LOCALS},
    {"STORE_FAST_STORE_FAST", OPERATION_STORE_STORE_LOCALS},
    {"MAKE_CELL", OPERATION_MAKE_CELL},
    {"COPY_FREE_VARS", OPERATION_COPY_FREE_VARIABLES},
    {"LOAD_DEREF", OPERATION_LOAD_CELL},
    {"STORE_DEREF", OPERATION_STORE_CELL},
    {"DELETE_DEREF", OPERATION_DELETE_CELL},
    {"LOAD_GLOBAL", OPERATION_LOAD_GLOBAL, NAMED, 1},
    {"STORE_GLOBAL", OPERATION_STORE_GLOBAL, NAMED},
    {"DELETE_GLOBAL", OPERATION_DELETE_GLOBAL, NAMED},
    {"LOAD_BUILD_CLASS", OPERATION_LOAD_BUILD_CLASS},
    {"IMPORT_NAME", OPERATION_IMPORT_MODULE, NAMED, SINCE(15, 2, 0)},
    {"IMPORT_FROM", OPERATION_IMPORT_FROM, NAMED},
    {"LOAD_ATTR", OPERATION_LOAD_ATTRIBUTE, NAMED, SINCE(12, 1, 0)},
    {"LOAD_METHOD", OPERATION_LOAD_ATTRIBUTE, NAMED, 0, true},
    {"STORE_ATTR", OPERATION_STORE_ATTRIBUTE, NAMED},
    {"DELETE_ATTR", OPERATION_DELETE_ATTRIBUTE, NAMED},
    {"LOAD_SUPER_ATTR", OPERATION_LOAD_SUPER_ATTRIBUTE, NAMED, 2},
    {"UNARY_POSITIVE", OPERATION_UNARY, FIXED, OPERATOR_POSITIVE},
    {"UNARY_NEGATIVE", OPERATION_UNARY, FIXED, OPERATOR_NEGATIVE},
    {"UNARY_INVERT", OPERATION_UNARY, FIXED, OPERATOR_INVERT},
    {"UNARY_NOT", OPERATION_UNARY, FIXED, OPERATOR_NOT},
    {"TO_BOOL", OPERATION_UNARY, FIXED, OPERATOR_TRUTH},
    {"GET_ITER", OPERATION_UNARY, ITERATION, UNARY_ITERATOR},
    {"LIST_TO_TUPLE", OPERATION_UNARY, FIXED, UNARY_TUPLE},
    {"CONVERT_VALUE", OPERATION_UNARY, CONVERSION},
    {"CALL_INTRINSIC_1", OPERATION_UNARY, INTRINSIC},
    {"BINARY_OP", OPERATION_BINARY},
    {"BINARY_SUBSCR", OPERATION_BINARY, FIXED, OPERATOR_SUBSCRIPT},
    {"COMPARE_OP", OPERATION_BINARY, COMPARISON},
    {"IS_OP", OPERATION_IS, FLAGGED},
    {"CONTAINS_OP", OPERATION_CONTAINS, FLAGGED},
    {"STORE_SUBSCR", OPERATION_STORE_ITEM},
    {"DELETE_SUBSCR", OPERATION_DELETE_ITEM},
    {"BINARY_SLICE", OPERATION_LOAD_SLICE},
    {"STORE_SLICE", OPERATION_STORE_SLICE},
    {"GET_LEN", OPERATION_GET_LENGTH},
    {"BUILD_TUPLE", OPERATION_BUILD_TUPLE},
    {"BUILD_LIST", OPERATION_BUILD_LIST},
    {"BUILD_SET", OPERATION_BUILD_SET},
    {"BUILD_MAP", OPERATION_BUILD_MAP},
    {"BUILD_CONST_KEY_MAP", OPERATION_BUILD_KEYED_MAP},
    {"BUILD_SLICE", OPERATION_BUILD_SLICE},
    {"BUILD_STRING", OPERATION_BUILD_STRING},
    {"BUILD_INTERPOLATION", OPERATION_BUILD_INTERPOLATION},
    {"BUILD_TEMPLATE", OPERATION_BUILD_TEMPLATE},
    {"LIST_APPEND", OPERATION_LIST_APPEND},
    {"SET_ADD", OPERATION_SET_ADD},
    {"MAP_ADD", OPERATION_MAP_ADD},
    {"LIST_EXTEND", OPERATION_LIST_EXTEND},
    {"SET_UPDATE", OPERATION_SET_UPDATE},
    {"DICT_UPDATE", OPERATION_MAP_UPDATE},
    {"DICT_MERGE", OPERATION_MERGE_KEYWORDS},
    {"UNPACK_SEQUENCE", OPERATION_UNPACK},
    {"UNPACK_EX", OPERATION_UNPACK, STARRED},
    {"FORMAT_VALUE", OPERATION_FORMAT, OLD_FORMAT},
    {"FORMAT_SIMPLE", OPERATION_FORMAT, FIXED},
    {"FORMAT_WITH_SPEC", OPERATION_FORMAT_WITH_SPECIFICATION, FIXED},
    {"JUMP_FORWARD", OPERATION_JUMP, FORWARD},
    {"JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT", OPERATION_JUMP, BACKWARD},
    {"POP_JUMP_IF_TRUE POP_JUMP_FORWARD_IF_TRUE", OPERATION_JUMP_IF, FORWARD, 0, true},
    {"POP_JUMP_IF_FALSE POP_JUMP_FORWARD_IF_FALSE", OPERATION_JUMP_IF, FORWARD},
    {"POP_JUMP_BACKWARD_IF_TRUE", OPERATION_JUMP_IF, BACKWARD, 0, true},
    {"POP_JUMP_BACKWARD_IF_FALSE", OPERATION_JUMP_IF, BACKWARD},
    {"JUMP_IF_TRUE_OR_POP", OPERATION_JUMP_IF_OR_POP, FORWARD, 0, true},
    {"JUMP_IF_FALSE_OR_POP", OPERATION_JUMP_IF_OR_POP, FORWARD},
    {"POP_JUMP_IF_NONE POP_JUMP_FORWARD_IF_NONE", OPERATION_JUMP_IF_NONE, FORWARD, 0, true},
    {"POP_JUMP_IF_NOT_NONE POP_JUMP_FORWARD_IF_NOT_NONE", OPERATION_JUMP_IF_NONE, FORWARD},
    {"POP_JUMP_BACKWARD_IF_NONE", OPERATION_JUMP_IF_NONE, BACKWARD, 0, true},
    {"POP_JUMP_BACKWARD_IF_NOT_NONE", OPERATION_JUMP_IF_NONE, BACKWARD},
    /* An exhausted iterator is popped here, so the instructions that would pop it are skipped, as CPython does. */
    {"FOR_ITER", OPERATION_NEXT_ITEM, FORWARD, SINCE(13, 2, SINCE(12, 1, 0))},
    {"SEND", OPERATION_SEND, FORWARD, SINCE(12, 1, 0)},
    {"GET_YIELD_FROM_ITER", OPERATION_DELEGATE_ITERATOR},
    {"END_SEND", OPERATION_END_SEND},
    {"CLEANUP_THROW", OPERATION_CLEAN_UP_THROW},
    {"RETURN_GENERATOR", OPERATION_MAKE_GENERATOR},
    {"YIELD_VALUE", OPERATION_YIELD},
    {"RETURN_VALUE", OPERATION_RETURN},
    {"RETURN_CONST", OPERATION_RETURN_CONSTANT, CONSTANT},
    {"CALL", OPERATION_CALL},
    {"CALL_KW", OPERATION_CALL_WITH_KEYWORDS},
    {"CALL_FUNCTION_EX", OPERATION_CALL_UNPACKED, SINCE(14, FIXED, AS_IS), 1},
    {"MAKE_FUNCTION", OPERATION_MAKE_FUNCTION, SINCE(13, FIXED, AS_IS)},
    {"SET_FUNCTION_ATTRIBUTE", OPERATION_SET_FUNCTION_PART},
    {"RAISE_VARARGS", OPERATION_RAISE},
    {"RERAISE", OPERATION_RAISE_AGAIN},
    {"PUSH_EXC_INFO", OPERATION_BEGIN_HANDLING},
    {"POP_EXCEPT", OPERATION_END_HANDLING},
    {"CHECK_EXC_MATCH", OPERATION_MATCH_EXCEPTION},
    {"BEFORE_WITH", OPERATION_ENTER_CONTEXT},
    {"LOAD_SPECIAL", OPERATION_LOAD_CONTEXT_METHOD},
    {"WITH_EXCEPT_START", OPERATION_EXIT_CONTEXT, FIXED, SINCE(14, 5, 4)},
    {"MATCH_SEQUENCE", OPERATION_MATCH_KIND, FIXED, Py_TPFLAGS_SEQUENCE},
    {"MATCH_MAPPING", OPERATION_MATCH_KIND, FIXED, Py_TPFLAGS_MAPPING},
    {"MATCH_KEYS", OPERATION_MATCH_KEYS},
    {"MATCH_CLASS", OPERATION_MATCH_CLASS},
    {"GET_AITER GET_ANEXT GET_AWAITABLE BEFORE_ASYNC_WITH END_ASYNC_FOR ASYNC_GEN_WRAP", REFUSED(ASYNC_CODE)},
    {"CHECK_EG_MATCH PREP_RERAISE_STAR", REFUSED(EXCEPTION_GROUPS)},
    {"CALL_INTRINSIC_2", REFUSED(TYPE_PARAMETERS)},
    {"LOAD_NAME STORE_NAME DELETE_NAME LOAD_LOCALS LOAD_CLASSDEREF LOAD_FROM_DICT_OR_DEREF LOAD_FROM_DICT_OR_GLOBALS "
     "SETUP_ANNOTATIONS IMPORT_STAR PRINT_EXPR",
     REFUSED(NAMESPACE_BODY)},
};

/* CACHE, the instrumented forms and the like: never in the bytecode that a code object shows. */
static const Meaning private_opcode = {"", REFUSED(INTERPRETER_OPCODE)};

/* CALL_INTRINSIC_1, by its argument. The wrapping of StopIteration is done when any generator ends. */
enum { INTRINSIC_STOP_ITERATION = 3, INTRINSIC_RAISE_GROUP = 1 };
static const Meaning intrinsics[] = {
    {"invalid", REFUSED(INTERPRETER_OPCODE)},
    {"print", REFUSED(NAMESPACE_BODY)},
    {"import *", REFUSED(NAMESPACE_BODY)},
    {"StopIteration", OPERATION_NOTHING, FIXED, INTRINSIC_STOP_ITERATION, true},
    {"asynchronous yield", REFUSED(ASYNC_CODE)},
    {"positive", OPERATION_UNARY, FIXED, OPERATOR_POSITIVE},
    {"list to tuple", OPERATION_UNARY, FIXED, UNARY_TUPLE},
};
static const Meaning type_parameter = {"", REFUSED(TYPE_PARAMETERS)};
static const Meaning exception_group = {"", REFUSED(EXCEPTION_GROUPS)};

enum { OPCODE_COUNT = 256, SMALL_INTEGER_COUNT = 256 };
static struct {
    const Meaning *meaning_by_opcode[OPCODE_COUNT];
    const char *name_by_opcode[OPCODE_COUNT];
    PyObject *opcode_numbers;   /* dis.opmap, which owns the names. */
    PyObject *common_constants; /* What LOAD_COMMON_CONSTANT or LOAD_ASSERTION_ERROR can load. */
    PyObject *small_integers[SMALL_INTEGER_COUNT];
} opcodes;

static int assign_meaning(const char *name, void *meaning) {
    PyObject *number = PyDict_GetItemString(opcodes.opcode_numbers, name);
    long opcode = number == NULL ? OPCODE_COUNT : PyLong_AsLong(number);
    if (opcode >= 0 && opcode < OPCODE_COUNT) {
        opcodes.meaning_by_opcode[opcode] = meaning;
    }
    return 0;
}

int opcodes_initialize(void) {
    if (opcodes.opcode_numbers != NULL) {
        return 0;
    }
    opcodes.common_constants =
        SINCE(14, object_at_path("opcode._common_constants"), Py_BuildValue("[O]", PyExc_AssertionError));
    if (opcodes.common_constants == NULL || (opcodes.opcode_numbers = object_at_path("opcode.opmap")) == NULL) {
        return -1;
    }
    PyObject *name, *number;
    for (Py_ssize_t position = 0; PyDict_Next(opcodes.opcode_numbers, &position, &name, &number);) {
        long opcode = PyLong_AsLong(number);
        if (opcode >= 0 && opcode < OPCODE_COUNT) {
            opcodes.name_by_opcode[opcode] = PyUnicode_AsUTF8(name);
        }
    }
    for (int i = 0; i < SMALL_INTEGER_COUNT; i++) {
        opcodes.small_integers[i] = PyLong_FromLong(i);
    }
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        for_each_word(meanings[i].names, assign_meaning, (void *)&meanings[i]);
    }
    return 0;
}

static bool is_known(int opcode) {
    if (opcodes_initialize() < 0) {
        PyErr_Clear();
    }
    return opcode >= 0 && opcode < OPCODE_COUNT && opcodes.name_by_opcode[opcode] != NULL;
}

const char *opcode_name(int opcode) {
    return is_known(opcode) ? opcodes.name_by_opcode[opcode] : "<unknown>";
}

static const Meaning *meaning_of(int opcode, int argument) {
    const Meaning *meaning = opcodes.meaning_by_opcode[opcode];
    if (meaning == NULL) {
        return &private_opcode;
    }
    if (meaning->reading == INTRINSIC) {
        return (size_t)argument < COUNT_OF(intrinsics) ? &intrinsics[argument] : &type_parameter;
    }
    bool raises_group = meaning->operation == OPERATION_REFUSED && meaning->value == REASON_TYPE_PARAMETERS &&
                        argument == INTRINSIC_RAISE_GROUP;
    return raises_group ? &exception_group : meaning;
}

bool opcode_starts_body(int opcode, int argument) {
    enum { RESUME_BEFORE_ITERABLE = 4 };
    return strcmp(opcode_name(opcode), "RESUME") == 0 && argument != RESUME_BEFORE_ITERABLE;
}

Reason opcode_refusal(int opcode, int argument) {
    const Meaning *meaning = is_known(opcode) ? meaning_of(opcode, argument) : &private_opcode;
    return meaning->operation == OPERATION_REFUSED ? (Reason)meaning->value : REASON_NONE;
}

PyObject *opcodes_support(void) {
    PyObject *support = opcodes_initialize() < 0 ? NULL : PyDict_New();
    PyObject *name, *number;
    for (Py_ssize_t position = 0; support != NULL && PyDict_Next(opcodes.opcode_numbers, &position, &name, &number);) {
        /* CALL_INTRINSIC_1 counts as executed: only some of its arguments are refused. */
        Reason reason = opcode_refusal((int)PyLong_AsLong(number), INTRINSIC_STOP_ITERATION);
        PyObject *text = reason ? PyUnicode_FromString(reason_descriptions[reason].name) : Py_NewRef(Py_None);
        if (text == NULL || PyDict_SetItem(support, name, text) < 0) {
            Py_CLEAR(support);
        }
        Py_XDECREF(text);
    }
    return support;
}

int opcode_translate(Instruction *instruction, PyCodeObject *code) {
    int raw = instruction->argument;
    const Meaning *meaning = meaning_of(instruction->opcode, raw);
    instruction->operation = meaning->operation;
    instruction->flag = meaning->flag;
    switch (meaning->reading) {
    case FIXED:
        instruction->argument = meaning->value;
        break;
    case CONSTANT:
        instruction->constant = PyTuple_GET_ITEM(code->co_consts, raw);
        break;
    case NAMED:
        instruction->constant = PyTuple_GET_ITEM(code->co_names, raw >> meaning->value);
        instruction->flag |= meaning->value > 0 && (raw & 1);
        break;
    case FORWARD:
        return 1;
    case BACKWARD:
        return -1;
    case FLAGGED:
        instruction->flag = raw != 0;
        break;
    case COMPARISON:
        instruction->argument = OPERATOR_LESS + (raw >> SINCE(13, 5, SINCE(12, 4, 0)));
        instruction->flag = PYTHON_AT_LEAST(13) && (raw & 16); /* The result is wanted as a bool. */
        break;
    case SMALL_INTEGER:
        instruction->constant = opcodes.small_integers[raw];
        break;
    case COMMON_CONSTANT:
        instruction->constant = PySequence_Fast_GET_ITEM(opcodes.common_constants, SINCE(14, raw, 0));
        break;
    case CONVERSION:
        instruction->argument = UNARY_CONVERT + raw;
        break;
    case OLD_FORMAT:
        instruction->operation = raw & 4 ? OPERATION_FORMAT_WITH_SPECIFICATION : OPERATION_FORMAT;
        instruction->argument = raw & 3;
        break;
    case STARRED:
        instruction->flag = true;
        break;
    case ITERATION:
        instruction->operation = SINCE(15, raw, 0) != 0 ? OPERATION_DELEGATE_ITERATOR : OPERATION_UNARY;
        instruction->argument = meaning->value;
        break;
    case AS_IS:
    case INTRINSIC:
        break;
    }
    return 0;
}

/* Whether the next instruction that does anything takes the truth of its operand by itself. */
static bool truth_is_taken_next(const Instruction *instruction) {
    do {
        instruction++;
    } while (instruction->operation == OPERATION_NOTHING);
    return instruction->operation == OPERATION_JUMP_IF ||
           (instruction->operation == OPERATION_UNARY && instruction->argument == OPERATOR_NOT);
}

void opcodes_settle(Code *code) {
    PyObject *keyword_names = NULL;
    for (Instruction *each = code->instructions; each < code->instructions + code->count; each++) {
        int *handler = &code->annotations[each - code->instructions].handler;
        if (*handler >= 0 && code->instructions[*handler].operation == OPERATION_NOTHING &&
            code->instructions[*handler].flag) {
            *handler = -1;
        }
        switch (each->operation) {
        case OPERATION_NOTHING:
            keyword_names = each->constant != NULL ? each->constant : keyword_names;
            break;
        case OPERATION_CALL:
            each->constant = keyword_names;
            keyword_names = NULL;
            break;
        case OPERATION_NEXT_ITEM:
        case OPERATION_SEND:
            each->argument += opcodes.meaning_by_opcode[each->opcode]->value;
            break;
        /* Leaving the test to the jump makes the jump the break site on every version. */
        case OPERATION_BINARY:
            each->flag = each->flag && !truth_is_taken_next(each);
            break;
        case OPERATION_UNARY:
            if (each->argument == OPERATOR_TRUTH && truth_is_taken_next(each)) {
                each->operation = OPERATION_NOTHING;
            }
            break;
        default:
            break;
        }
    }
}

int instruction_operand_count(const Instruction *instruction) {
#define AS_COUNTS(id, handler, operands, per_argument) {operands, per_argument},
    static const uint8_t counts[OPERATION_COUNT][2] = {OPERATIONS(AS_COUNTS)};
    return counts[instruction->operation][0] + counts[instruction->operation][1] * instruction->argument;
}
