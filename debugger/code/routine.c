#include "debugger/code/routine.h"

#include "debugger/code/disassembly.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/text.h"

#if !PYTHON_AT_LEAST(12)
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#endif

Span span_of_test(Span branch, Span before) {
    bool encloses =
        branch.line == branch.end_line && before.end_line == branch.line && before.end_column <= branch.end_column;
    return before.line < branch.line || encloses ? branch : before;
}

static void free_instructions(RoutineInstruction *instructions, int count) {
    for (int index = 0; index < count; index++) {
        free(instructions[index].opname);
        free(instructions[index].operand);
    }
    free(instructions);
}

void routine_free(Routine *routine) {
    if (routine != NULL) {
        free_instructions(routine->instructions, routine->instruction_count);
        Py_XDECREF(routine->name);
        Py_XDECREF(routine->qualified_name);
        Py_XDECREF(routine->local_names);
        free(routine->hints);
        free(routine);
    }
}

static void release_with_code(void *routine) {
    routine_free(routine);
}

Routine *routine_of(PyCodeObject *code) {
    TEXT_SCOPE;
    static Py_ssize_t slot = -1;
    if (slot < 0 && (slot = PyUnstable_Eval_RequestCodeExtraIndex(release_with_code)) < 0) {
        set_error("the interpreter has no room for the debugger's notes on code objects");
        return NULL;
    }
    void *known = NULL;
    if (PyUnstable_Code_GetExtra((PyObject *)code, slot, &known) < 0 || known != NULL) {
        return known;
    }
    SourceFile *file = source_named(code->co_filename);
    if (file == NULL) {
        return NULL;
    }
    Routine *routine = allocate(1, sizeof *routine);
    routine->file = file;
    routine->name = Py_NewRef(code->co_name);
    routine->qualified_name = Py_NewRef(code->co_qualname);
    routine->first_line = code->co_firstlineno;
    routine->argument_count = code->co_argcount + code->co_kwonlyargcount + ((code->co_flags & CO_VARARGS) != 0) +
                              ((code->co_flags & CO_VARKEYWORDS) != 0);
    routine->code = code;
    if (PyUnstable_Code_SetExtra((PyObject *)code, slot, routine) < 0) {
        routine_free(routine);
        return NULL;
    }
    return routine;
}

int routine_last_line(Routine *routine) {
    if (routine->last_line > 0 || routine->code == NULL) {
        return routine->last_line;
    }
    int last = routine->first_line;
    OWNED ranges = list_from(PyObject_CallMethod((PyObject *)routine->code, "co_lines", NULL));
    if (ranges == NULL) {
        PyErr_Clear();
        return INT_MAX;
    }
    FOR_EACH(range, ranges) {
        last = Py_MAX(last, (int)number_of(PyTuple_GET_ITEM(range, 2)));
    }
    return routine->last_line = last;
}

PyObject *routine_local_names(Routine *routine) {
    if (routine->local_names == NULL) {
        OWNED locals = PyCode_GetVarnames(routine->code);
        OWNED cells = locals ? PyCode_GetCellvars(routine->code) : NULL;
        OWNED free_variables = cells ? PyCode_GetFreevars(routine->code) : NULL;
        OWNED own = free_variables ? PySequence_Concat(locals, cells) : NULL;
        routine->local_names = own ? PySequence_Concat(own, free_variables) : NULL;
    }
    return routine->local_names;
}

static char *operand_text(const Disassembly *disassembly, int index) {
    Buffer text = {0};
    if (disassembly->arguments[index] >= 0) {
        buffer_format(&text, "%d", disassembly->arguments[index]);
    }
    OWNED meaning = disassembly_meaning(disassembly, index);
    if (meaning != NULL && PyUnicode_GET_LENGTH(meaning) > 0) {
        buffer_format(&text, " (%s)", meaning_as_shown(meaning));
    }
    return buffer_take(&text);
}

static int disassemble(Routine *routine) {
    Disassembly disassembly;
    if (disassembly_open(&disassembly, routine->code) < 0) {
        return -1;
    }
    const Code *code = disassembly.code;
    RoutineInstruction *instructions = allocate(code->count, sizeof *instructions);
    for (int index = 0; index < code->count && !PyErr_Occurred(); index++) {
        Position position = code->annotations[index].position;
        instructions[index] =
            (RoutineInstruction){.offset = code->annotations[index].offset,
                                 .opname = text_copy(opcode_name(code->instructions[index].opcode)),
                                 .traits = opcode_traits(opcode_name(code->instructions[index].opcode)),
                                 .operand = operand_text(&disassembly, index),
                                 .is_jump_target = disassembly.labels[index] != 0,
                                 .span = {position.line, position.end_line, position.column, position.end_column}};
        if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_ValueError)) { /* An int with too many digits to show. */
            PyErr_Clear();
        }
    }
    disassembly_close(&disassembly);
    if (PyErr_Occurred() || routine->instructions != NULL) { /* Another thread may have been quicker. */
        free_instructions(instructions, code->count);
        return PyErr_Occurred() ? -1 : 0;
    }
    routine->instructions = instructions;
    routine->instruction_count = code->count;
    return 0;
}

int routine_find(Routine *routine, int offset) {
    if (routine->instructions == NULL && routine->code != NULL && disassemble(routine) < 0) {
        return -1;
    }
    if (routine->instructions == NULL || routine->instruction_count == 0) {
        return fail("the instructions of %s are not known", text_of(routine->name));
    }
    int low = 0, high = routine->instruction_count - 1;
    while (low < high) {
        int middle = low + (high - low + 1) / 2;
        if (routine->instructions[middle].offset <= offset) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return low;
}

bool routine_resumes_statement(Routine *routine, int offset, int previous_line) {
    int index = routine_find(routine, offset);
    if (index < 0) {
        PyErr_Clear();
        return false;
    }
    Span span = routine->instructions[index].span;
    if (previous_line <= span.line || previous_line > span.end_line) {
        return false;
    }
    while (--index >= 0) {
        int line = routine->instructions[index].span.line;
        if (line == span.line) {
            return true;
        }
        if (line > 0 && (line < span.line || line > span.end_line)) {
            break;
        }
    }
    return false;
}
