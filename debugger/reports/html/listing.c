#include "debugger/reports/html/listing.h"

#include "debugger/code/masked_source.h"
#include "debugger/code/routine.h"
#include "debugger/reports/html/pool.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"

enum { LONGEST_LINE = 1000 };

/* Borrowed: the collection under `key`, which `make` makes if there is none. */
static PyObject *group_of(PyObject *groups, PyObject *key, PyObject *(*make)(PyObject *)) {
    PyObject *known = PyDict_GetItem(groups, key);
    OWNED fresh = known ? NULL : make(NULL);
    return fresh ? PyDict_SetDefault(groups, key, fresh) : known;
}

/* `places` maps each file's name to a set of (function, line). */
int listing_note(PyObject *places, PyObject *rows) {
    FOR_EACH(row, rows) {
        PyObject *file = field(row, "file"), *line = field(row, "line");
        if (file == NULL || line == NULL) {
            continue;
        }
        PyObject *known = group_of(places, file, PySet_New);
        OWNED place = known ? PyTuple_Pack(2, or_none(field(row, "function")), line) : NULL;
        if (place == NULL || PySet_Add(known, place) < 0) {
            return -1;
        }
    }
    return 0;
}

/* By file, the set of the code objects of its living functions. Compiling the source again may give other offsets: a
 * notebook compiles each statement alone, and the file may have been rewritten on import or edited since. */
static PyObject *living_code(PyObject *places) {
    OWNED by_file = PyDict_New();
    OWNED objects = by_file ? call_python("gc", "get_objects", "") : NULL;
    FOR_EACH(object, objects) {
        PyCodeObject *outer = PyFunction_Check(object) ? (PyCodeObject *)PyFunction_GET_CODE(object) : NULL;
        if (outer == NULL || PyDict_GetItem(places, outer->co_filename) == NULL) {
            continue;
        }
        PyObject *known = group_of(by_file, outer->co_filename, PySet_New);
        OWNED nested = known ? source_nested_code((PyObject *)outer) : NULL;
        OWNED updated = nested ? PyObject_CallMethod(known, "update", "(O)", nested) : NULL;
        if (updated == NULL) {
            return NULL;
        }
    }
    return objects ? Py_NewRef(by_file) : NULL;
}

static PyObject *empty_list(PyObject *unused) {
    return PyList_New(0);
}

/* A new dict from (name, line) to the functions among `codes` that have that name and span that line,
 * for the lines up to `last_place`. */
static PyObject *functions_by_place(PyObject *codes, long last_place) {
    OWNED by_place = PyDict_New();
    FOR_EACH(object, by_place ? codes : NULL) {
        PyCodeObject *code = (PyCodeObject *)object;
        Routine *routine = code->co_flags & CO_OPTIMIZED ? routine_of(code) : NULL;
        int last = routine ? routine_last_line(routine) : 0;
        for (int line = code->co_firstlineno; line <= Py_MIN(last, last_place); line++) {
            OWNED place = Py_BuildValue("(Oi)", code->co_name, line);
            if (place == NULL || list_add(group_of(by_place, place, empty_list), Py_NewRef(object)) < 0) {
                return NULL;
            }
        }
    }
    PyErr_Clear();
    return Py_XNewRef(by_place);
}

/* The innermost function that holds a place. NULL if there is none, or if two fit equally, as do the functions that
 * translators and dataclasses generate. */
static Routine *routine_at(PyObject *by_place, PyObject *place) {
    Routine *best = NULL;
    bool is_tied = false;
    FOR_EACH(code, by_place ? PyDict_GetItem(by_place, place) : NULL) {
        Routine *routine = routine_of((PyCodeObject *)code);
        if (routine != NULL && (best == NULL || routine->first_line >= best->first_line)) {
            is_tied = best != NULL && routine->first_line == best->first_line;
            best = routine;
        }
    }
    PyErr_Clear();
    return is_tied ? NULL : best;
}

static PyObject *describe_routine(Routine *routine, PyObject *pool) {
    TEXT_SCOPE;
    static const char *const columns[] = {"offset",   "opname", "operand",    "line",
                                          "end_line", "column", "end_column", NULL};
    OWNED rows = routine_find(routine, 0) < 0 ? NULL : PyList_New(0);
    int last = routine_last_line(routine);
    for (int index = 0; rows != NULL && index < routine->instruction_count; index++) {
        const RoutineInstruction *instruction = &routine->instructions[index];
        Span span = instruction->span;
        last = Py_MAX(last, span.end_line);
        OWNED operand = string_from(instruction->operand);
        if (list_add(rows, Py_BuildValue("{sisssNsisisisi}", "offset", instruction->offset, "opname",
                                         instruction->opname, "operand", secrets_mask_string(operand, TEXT_IS_PROSE),
                                         "line", span.line, "end_line", span.end_line, "column", span.column,
                                         "end_column", span.end_column)) < 0) {
            return NULL;
        }
    }
    return rows ? Py_BuildValue("{sOsOsisisN}", "name", routine->name, "qualified_name", routine->qualified_name,
                                "first", routine->first_line, "last", last, "instructions",
                                pool_table(pool, rows, columns))
                : NULL;
}

/* Marks those of the lines from `first` to `last` that the file has. */
static void mark_lines(bool *shown, SourceFile *file, long first, long last) {
    for (long line = Py_MAX(first, 1); line <= Py_MIN(last, source_line_count(file)); line++) {
        shown[line] = true;
    }
}

static PyObject *shown_lines(const bool *shown, SourceFile *file) {
    OWNED lines = PyList_New(0);
    for (int line = 1; line <= source_line_count(file); line++) {
        OWNED masked = shown[line] ? source_masked_line(file, line) : NULL;
        if (masked != NULL &&
            list_add(lines, Py_BuildValue("(iN)", line, PyUnicode_Substring(masked, 0, LONGEST_LINE))) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(lines);
}

/* A new list of the routines that hold `places`. Marks in `shown` their lines, and the line of each place. */
static PyObject *describe_routines(SourceFile *file, PyObject *places, PyObject *living, PyObject *pool, bool *shown) {
    long last_place = 0;
    FOR_EACH(place, places) {
        last_place = Py_MAX(last_place, number_of(item_at(place, 1)));
    }
    OWNED in_living = functions_by_place(living, last_place);
    OWNED in_compiled = NULL;
    OWNED described = PyDict_New();
    FOR_EACH(place, places) {
        long line = number_of(item_at(place, 1));
        mark_lines(shown, file, line, line);
        Routine *routine = routine_at(in_living, place);
        if (routine == NULL && in_compiled == NULL) {
            OWNED compiled = source_code_objects(file);
            in_compiled = functions_by_place(compiled, last_place);
        }
        routine = routine ? routine : routine_at(in_compiled, place);
        if (routine == NULL || described == NULL || PyDict_GetItem(described, (PyObject *)routine->code) != NULL) {
            continue;
        }
        OWNED description = describe_routine(routine, pool);
        if (description == NULL || PyDict_SetItem(described, (PyObject *)routine->code, description) < 0) {
            return NULL;
        }
        mark_lines(shown, file, routine->first_line, field_number(description, "last"));
    }
    return described ? PyDict_Values(described) : NULL;
}

static PyObject *describe_file(PyObject *name, PyObject *place_set, PyObject *code_set, PyObject *pool) {
    SourceFile *file = source_named(name);
    OWNED places = file ? PySequence_List(place_set) : NULL;
    OWNED living = places == NULL ? NULL : code_set ? PySequence_List(code_set) : PyList_New(0);
    if (living == NULL) {
        return NULL;
    }
    source_learn_secrets(file);
    bool *shown = allocate(source_line_count(file) + 1, sizeof *shown);
    OWNED routines = describe_routines(file, places, living, pool, shown);
    OWNED lines = routines ? shown_lines(shown, file) : NULL;
    free(shown);
    OWNED label = source_cell_label(name);
    return lines ? Py_BuildValue("{sOsOsOsO}", "name", name, "label", or_none(label), "lines", lines, "routines",
                                 routines)
                 : NULL;
}

PyObject *listing_files(PyObject *places, PyObject *pool) {
    OWNED living = living_code(places);
    OWNED names = living ? PyDict_Keys(places) : NULL;
    OWNED files = names ? PyList_New(0) : NULL;
    FOR_EACH(name, names) {
        if (list_add(files, describe_file(name, PyDict_GetItem(places, name), PyDict_GetItem(living, name), pool)) <
            0) {
            return NULL;
        }
    }
    return Py_XNewRef(files);
}
