#include "debugger/dap/places.h"

#include "debugger/dap/requests.h"
#include "debugger/dap/server.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"

#include <sys/stat.h>

static struct {
    PyObject *references; /* name -> its sourceReference, which is 0 for a file on disk */
    PyObject *names;      /* A list of the names that have references, from 1. */
} sources;

/* Whether the file on disk has the text being debugged. A recording brings its own, and the file may have changed. */
static bool is_on_disk(SourceFile *file) {
    struct stat status;
    if (file->real_path == NULL || stat(file->real_path, &status) < 0 || !S_ISREG(status.st_mode) ||
        strcmp(text_of(file->name), file->path) != 0) { /* JSON cannot spell a name that is not UTF-8. */
        return false;
    }
    if (!launch_is_recording() || source_line_count(file) == 0) {
        OWNED patched = source_patched_bytes(file);
        return patched == NULL;
    }
    OWNED present = call_python("linecache", "getlines", "N", string_from(file->real_path));
    bool is_same = present != NULL && PyObject_RichCompareBool(present, file->lines, Py_EQ) == 1;
    PyErr_Clear();
    return is_same;
}

/* -1 with an exception set on failure. */
static long reference_of(SourceFile *file) {
    sources.references = sources.references ? sources.references : PyDict_New();
    sources.names = sources.names ? sources.names : PyList_New(0);
    PyObject *known =
        sources.references && sources.names ? PyDict_GetItemWithError(sources.references, file->name) : NULL;
    if (known != NULL || PyErr_Occurred()) {
        return number_of(known);
    }
    bool needs_reference = !is_on_disk(file);
    if (needs_reference && PyList_Append(sources.names, file->name) < 0) {
        return -1;
    }
    OWNED number = PyLong_FromSsize_t(needs_reference ? length_of(sources.names) : 0);
    return number == NULL || PyDict_SetItem(sources.references, file->name, number) < 0 ? -1 : number_of(number);
}

PyObject *source_describe(SourceFile *file) {
    long reference = reference_of(file);
    const char *name = path_basename(text_of(file->name));
    if (reference == 0) {
        return Py_BuildValue("{sssN}", "name", name, "path",
                             string_from(file->path[0] == '/' ? file->path : file->real_path));
    }
    return reference < 0 ? NULL
                         : Py_BuildValue("{ssslss}", "name", name, "sourceReference", reference, "origin",
                                         launch_is_recording() ? "as recorded" : "not on disk");
}

static SourceFile *source_by_reference(long reference) {
    PyObject *name = item_at(sources.names, reference - 1);
    if (name == NULL) {
        set_error("source %ld does not exist", reference);
    }
    return name ? source_named(name) : NULL;
}

SourceFile *source_from_client(PyObject *source) {
    if (member_number(source, "sourceReference", 0) > 0) {
        return source_by_reference(field_number(source, "sourceReference"));
    }
    if (member_text(source, "path") == NULL) {
        set_error("'source' needs a 'path' or a 'sourceReference'");
        return NULL;
    }
    return source_named(field(source, "path"));
}

PyObject *answer_source(PyObject *arguments) {
    long reference = member_number(arguments, "sourceReference", 0);
    SourceFile *file = reference > 0 ? source_by_reference(reference) : source_from_client(field(arguments, "source"));
    if (file == NULL) {
        return NULL;
    }
    if (source_line_count(file) == 0) {
        set_error("there is no source for %s; the disassembly shows its bytecode", source_short_name(file->name));
        return NULL;
    }
    Buffer text = {0};
    FOR_EACH(line, file->lines) {
        buffer_add(&text, bytes_of(line));
    }
    return Py_BuildValue("{sNss}", "content", string_from(buffer_temporary(&text)), "mimeType", "text/x-python");
}

int line_to_client(int line) {
    return line - 1 + server.first_line;
}

int line_from_client(long line) {
    return (int)Py_MIN(line + 1 - server.first_line, INT_MAX);
}

static PyObject *column_to_client(SourceFile *file, int line, int column) {
    return PyLong_FromLong(server.first_column +
                           text_utf16_length(bytes_of(source_raw_line(file, line)), Py_MAX(column, 0)));
}

int span_describe(PyObject *object, SourceFile *file, Span span) {
    if (field_set(object, "line", PyLong_FromLong(line_to_client(Py_MAX(span.line, 1)))) < 0 ||
        field_set(object, "column", column_to_client(file, span.line, span.column)) < 0) {
        return -1;
    }
    if (span.end_column < 0 || span.end_line < span.line || source_raw_line(file, span.end_line) == NULL) {
        return 0;
    }
    if (field_set(object, "endLine", PyLong_FromLong(line_to_client(span.end_line))) < 0) {
        return -1;
    }
    return field_set(object, "endColumn", column_to_client(file, span.end_line, span.end_column));
}
