#include "debugger/code/disassembly.h"

#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/text.h"
#include "vm/protocol/protocol.h"
#include "vm/table.h"

/* As OperandKind in python/sotdb/_debugger/opcode_operands.py. */
enum {
    NO_OPERAND,
    OTHER,
    CONSTANT,
    NAME,
    FLAGGED_NAME,
    TWICE_FLAGGED_NAME,
    LOCAL,
    LOCAL_PAIR,
    FORWARD,
    BACKWARD,
    IMPORTED_NAME
};

static const uint8_t *kinds; /* By opcode. */

static int jump_target(const Disassembly *disassembly, int index) {
    const Code *code = disassembly->code;
    int kind = kinds[code->instructions[index].opcode], distance = 2 * disassembly->arguments[index];
    if (kind != FORWARD && kind != BACKWARD) {
        return -1;
    }
    int after = index + 1 < code->count ? code->annotations[index + 1].offset : (int)Py_SIZE(code->object) * 2;
    int offset = kind == FORWARD ? after + distance : after - distance, low = 0, high = code->count - 1;
    while (low < high) {
        int middle = low + (high - low) / 2;
        low = code->annotations[middle].offset < offset ? middle + 1 : low;
        high = code->annotations[middle].offset < offset ? high : middle;
    }
    return low;
}

static void read_arguments(Disassembly *disassembly, const uint8_t *bytes) {
    const Code *code = disassembly->code;
    unsigned extension = 0;
    for (int index = 0; index < code->count; index++) {
        unsigned argument = extension | bytes[code->annotations[index].offset + 1];
        disassembly->arguments[index] =
            kinds[code->instructions[index].opcode] == NO_OPERAND ? -1 : (int)(argument & INT_MAX / 2);
        extension = strcmp(opcode_name(code->instructions[index].opcode), "EXTENDED_ARG") == 0 ? argument << 8 : 0;
        int target = jump_target(disassembly, index);
        if (target >= 0) {
            disassembly->labels[target] = 1;
        }
    }
    for (int index = 0, count = 0; index < code->count; index++) {
        disassembly->labels[index] = disassembly->labels[index] ? ++count : 0;
    }
}

int disassembly_open(Disassembly *disassembly, PyCodeObject *object) {
    static PyObject *table;
    table = table ? table : call_python("sotdb._debugger.opcode_operands", "operand_kinds", "");
    const Code *code = table ? code_of(object) : NULL;
    OWNED bytes = code ? PyCode_GetCode(object) : NULL;
    if (bytes == NULL) {
        return -1;
    }
    kinds = (const uint8_t *)PyBytes_AS_STRING(table);
    int *numbers = allocate(2 * (size_t)code->count + 1, sizeof(int));
    *disassembly = (Disassembly){code, numbers, numbers + code->count};
    read_arguments(disassembly, (const uint8_t *)PyBytes_AS_STRING(bytes));
    return 0;
}

void disassembly_close(Disassembly *disassembly) {
    free(disassembly->arguments);
}

/* The meaning of an operand that depends only on the opcode and the argument. Borrowed; `dis` is asked once for
 * each. */
static PyObject *other_meaning(int opcode, int argument) {
    static WordTable known;
    uintptr_t key = (uintptr_t)argument << 8 | (uintptr_t)opcode | 1UL << 31;
    PyObject *meaning = (PyObject *)table_get(&known, key);
    if (meaning == NULL && argument <= UINT8_MAX) {
        meaning = call_python("sotdb._debugger.opcode_operands", "operand_meaning", "ii", opcode, argument);
        (void)table_put(&known, key, (uintptr_t)meaning);
    }
    return meaning;
}

static PyObject *flagged_name(const Disassembly *disassembly, int index, int shift) {
    int argument = disassembly->arguments[index];
    PyObject *name = item_at(disassembly->code->object->co_names, argument >> shift);
    if (name == NULL || !(argument & 1)) {
        return Py_XNewRef(name);
    }
    bool is_global = strcmp(opcode_name(disassembly->code->instructions[index].opcode), "LOAD_GLOBAL") == 0;
    const char *pushed = is_global ? "NULL" : "NULL|self";
    return PYTHON_AT_LEAST(13) ? PyUnicode_FromFormat("%U + %s", name, pushed)
                               : PyUnicode_FromFormat("%s + %U", pushed, name);
}

static PyObject *imported_name(PyCodeObject *code, int argument) {
    static const char *const manners[] = {"", " + lazy", " + eager", " + lazy"};
    PyObject *name = item_at(code->co_names, argument >> 2);
    return name ? PyUnicode_FromFormat("%U%s", name, manners[argument & 3]) : NULL;
}

static PyObject *constant_meaning(PyObject *constant) {
    if (PyCode_Check(constant)) {
        return PyUnicode_FromFormat("<code %U>", ((PyCodeObject *)constant)->co_qualname);
    }
    return is_constant(constant) ? PyObject_Repr(constant) : PyUnicode_FromFormat("<%s>", Py_TYPE(constant)->tp_name);
}

PyObject *disassembly_meaning(const Disassembly *disassembly, int index) {
    const Code *code = disassembly->code;
    int opcode = code->instructions[index].opcode, argument = disassembly->arguments[index];
    if (argument < 0) {
        return NULL;
    }
    PyObject *constant = item_at(code->object->co_consts, argument);
    PyObject *first = item_at(code->local_names, argument >> 4), *second = item_at(code->local_names, argument & 15);
    switch (kinds[opcode]) {
    case CONSTANT:
        return constant ? constant_meaning(constant) : NULL;
    case NAME:
        return Py_XNewRef(item_at(code->object->co_names, argument));
    case FLAGGED_NAME:
    case TWICE_FLAGGED_NAME:
        return flagged_name(disassembly, index, kinds[opcode] == FLAGGED_NAME ? 1 : 2);
    case IMPORTED_NAME:
        return imported_name(code->object, argument);
    case LOCAL:
        return Py_XNewRef(item_at(code->local_names, argument));
    case LOCAL_PAIR:
        return first && second ? PyUnicode_FromFormat("%U, %U", first, second) : NULL;
    case FORWARD:
    case BACKWARD:
        if (PYTHON_AT_LEAST(13)) {
            return PyUnicode_FromFormat("to L%d", disassembly->labels[jump_target(disassembly, index)]);
        }
        return PyUnicode_FromFormat("to %d", code->annotations[jump_target(disassembly, index)].offset);
    default:
        return kinds[opcode] == OTHER ? Py_XNewRef(other_meaning(opcode, argument)) : NULL;
    }
}

const char *meaning_as_shown(PyObject *meaning) {
    const char *text = text_of(meaning);
    return text_starts(text, "<code ") ? text : text_cut(text, LONGEST_MEANING);
}
