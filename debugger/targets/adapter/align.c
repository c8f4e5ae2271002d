/* debugger/targets/adapter/align.c: finds the user's instructions again in a translator's rewriting of them.
 *
 * A translator keeps the order of the instructions. It drops EXTENDED_ARG, replaces every use of some opcodes by
 * several simpler ones in the same place, and inserts a few of its own. */
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/targets/adapter/adapter.h"

static bool is_at(PyObject *row, Span span) {
    PyObject *positions = item_at(row, 1);
    return number_of(item_at(positions, 0)) == span.line && number_of(item_at(positions, 1)) == span.end_line &&
           number_of(item_at(positions, 2)) == span.column && number_of(item_at(positions, 3)) == span.end_column;
}

static bool is_named(PyObject *row, const char *opname) {
    PyObject *name = item_at(row, 0);
    return name != NULL && PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, opname) == 0;
}

static bool was_replaced(const RoutineInstruction *instruction, PyObject *rows) {
    FOR_EACH(row, rows) {
        if (is_named(row, instruction->opname)) {
            return false;
        }
    }
    return true;
}

/* Returns the user's offset for each row, which is (opname, positions). A row that the translator added gets the offset
 * of the instruction before it. */
PyObject *align_instructions(PyObject *module, PyObject *arguments) {
    TEXT_SCOPE;
    PyObject *code, *rows;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyCode_Type, &code, &PyList_Type, &rows)) {
        return NULL;
    }
    Routine *routine = routine_of((PyCodeObject *)code);
    OWNED offsets = routine && routine_find(routine, 0) >= 0 ? PyList_New(0) : NULL;
    if (offsets == NULL) {
        return NULL;
    }
    const RoutineInstruction *next = routine->instructions, *end = next + routine->instruction_count;
    int offset = -1;
    FOR_EACH(row, rows) {
        while (next < end && next->traits & OPCODE_IS_PREFIX) {
            next++;
        }
        if (next < end && is_at(row, next->span) && (is_named(row, next->opname) || was_replaced(next, rows))) {
            offset = next++->offset;
        }
        if (list_add(offsets, PyLong_FromLong(offset)) < 0) {
            return NULL;
        }
    }
    if (next < end) {
        set_error("no instruction of the translator's stands for %s at offset %d of %s", next->opname, next->offset,
                  text_of(routine->name));
        return NULL;
    }
    return Py_NewRef(offsets);
}
