#include "debugger/dap/bytecode.h"

#include "debugger/dap/places.h"
#include "debugger/dap/requests.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"

enum { ADDRESS_BITS = 32, CODE_UNIT = 2 };

#define MIDDLE (1L << (ADDRESS_BITS - 1))

static struct {
    /* The routines that have addresses, from 1, as (its own address, the code object that keeps it alive or None). */
    PyObject *routines;
    PyObject *numbers; /* A routine's own address -> its number. */
} addressed;

static long number_of_routine(Routine *routine) {
    addressed.routines = addressed.routines ? addressed.routines : PyList_New(0);
    addressed.numbers = addressed.numbers ? addressed.numbers : PyDict_New();
    OWNED key = addressed.routines && addressed.numbers ? PyLong_FromVoidPtr(routine) : NULL;
    OWNED next = key ? PyLong_FromSsize_t(length_of(addressed.routines) + 1) : NULL;
    long number = next ? number_of(PyDict_SetDefault(addressed.numbers, key, next)) : -1;
    bool is_new = number > length_of(addressed.routines);
    return is_new && list_add(addressed.routines, PyTuple_Pack(2, key, or_none((PyObject *)routine->code))) < 0
               ? -1
               : number;
}

PyObject *address_describe(Routine *routine, long offset) {
    long number = number_of_routine(routine);
    long within = MIDDLE + Py_MAX(-MIDDLE, Py_MIN(offset, MIDDLE - 1));
    return number < 0 ? NULL : string_from(text_format("0x%lx", (number << ADDRESS_BITS) + within));
}

Routine *address_from_client(const char *address, long displacement, long *offset) {
    char *end;
    long value = strtol(address, &end, PyOS_strnicmp(address, "0x", 2) == 0 ? 16 : 10);
    PyObject *entry = *end == '\0' && value > 0 ? item_at(addressed.routines, (value >> ADDRESS_BITS) - 1) : NULL;
    if (entry == NULL) {
        set_error("'%s' is not the address of an instruction in this session", text_cut(address, 80));
        return NULL;
    }
    Routine *routine = PyLong_AsVoidPtr(item_at(entry, 0));
    *offset = (value & (2 * MIDDLE - 1)) - MIDDLE + displacement;
    return routine_find(routine, 0) < 0 ? NULL : routine;
}

/* The index of the instruction at `offset`. Indices go on past both ends of a routine, one for each unit of filler. */
static long index_at(Routine *routine, long offset) {
    int last = routine->instruction_count - 1;
    long before = routine->instructions[0].offset - offset, after = offset - routine->instructions[last].offset;
    if (before > 0) {
        return -((before + 1) / CODE_UNIT);
    }
    return after > 0 ? last + after / CODE_UNIT : routine_find(routine, (int)offset);
}

static PyObject *describe_instruction(Routine *routine, long index, bool is_first) {
    long nearest = Py_MAX(0, Py_MIN(index, routine->instruction_count - 1));
    const RoutineInstruction *instruction = &routine->instructions[nearest];
    OWNED address = address_describe(routine, instruction->offset + (index - nearest) * CODE_UNIT);
    if (address == NULL || index != nearest) {
        return Py_BuildValue("{sOssss}", "address", address, "instruction", "", "presentationHint", "invalid");
    }
    const char *text = text_format("%-20s %s", instruction->opname, instruction->operand);
    OWNED row = Py_BuildValue("{sOsN}", "address", address, "instruction", string_from(text_trim(text)));
    if (row == NULL ||
        ((is_first || index == 0) && (field_set(row, "symbol", string_from(text_of(routine->qualified_name))) < 0 ||
                                      field_set(row, "location", source_describe(routine->file)) < 0)) ||
        (instruction->span.line > 0 && span_describe(row, routine->file, instruction->span) < 0)) {
        return NULL;
    }
    return Py_NewRef(row);
}

PyObject *answer_disassemble(PyObject *arguments) {
    long offset, count = field_number(arguments, "instructionCount");
    Routine *routine = address_from_client(bytes_of(field(arguments, "memoryReference")),
                                           member_number(arguments, "offset", 0), &offset);
    if (routine == NULL ||
        (count > REQUEST_ITEM_LIMIT && fail("'instructionCount' must be at most %d", REQUEST_ITEM_LIMIT) < 0)) {
        return NULL;
    }
    long first = index_at(routine, offset) + member_number(arguments, "instructionOffset", 0);
    OWNED rows = PyList_New(0);
    for (long index = first; index < first + count; index++) {
        if (list_add(rows, describe_instruction(routine, index, index == first)) < 0) {
            return NULL;
        }
    }
    return Py_BuildValue("{sO}", "instructions", rows);
}
