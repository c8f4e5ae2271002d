#include "debugger/fuzz/findings.h"

#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"

enum { HASH_DIGITS = 16, LARGEST_PROGRAM = 1 << 24 };

#define IMPORT_LINE "from sotdb import capture"
#define OBSERVE_LINE "observe = print"

const char *finding_script(const char *program) {
    return text_format("# sotdb fuzz, format 1. `sotdb fuzz FILE` checks it again.\n%s\n%s\n%s", IMPORT_LINE,
                       OBSERVE_LINE, program);
}

static bool write_once(const char *path, const char *script, bool *is_new) {
    FILE *file = fopen(path, "wx");
    *is_new = file != NULL;
    if (file == NULL && errno == EEXIST) {
        return true;
    }
    bool written = file != NULL && fputs(script, file) >= 0;
    if (file != NULL && fclose(file) == 0 && written) {
        return true;
    }
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, path);
    if (*is_new) {
        unlink(path); /* A part of the text would pass for the whole next time. */
    }
    return false;
}

const char *finding_save(const char *directory, const char *program, bool *is_new) {
    const char *script = finding_script(program);
    OWNED made = call_python("os", "makedirs", "Nii", string_from(directory), 0777, 1);
    OWNED hash = made ? call_python("hashlib", "sha256", "y", script) : NULL;
    OWNED digest = hash ? PyObject_CallMethod(hash, "hexdigest", NULL) : NULL;
    const char *path = digest ? text_format("%s/%.*s.py", directory, HASH_DIGITS, bytes_of(digest)) : NULL;
    return path != NULL && write_once(path, script, is_new) ? path : NULL;
}

/* Turns the first line that reads `line` into a comment. */
static void disable_line(char *program, const char *line) {
    size_t length = strlen(line);
    for (char *found = program; (found = strstr(found, line)) != NULL; found++) {
        if ((found == program || found[-1] == '\n') && strchr("#\n", found[length + strspn(found + length, " \t")])) {
            *found = '#';
            return;
        }
    }
}

char *finding_load(const char *path) {
    OWNED file = call_python("io", "open", "Ns", string_from(path), "rb");
    OWNED bytes = file ? PyObject_CallMethod(file, "read", "i", LARGEST_PROGRAM) : NULL;
    OWNED closed = bytes ? PyObject_CallMethod(file, "close", NULL) : NULL;
    if (closed != NULL && PyBytes_GET_SIZE(bytes) == LARGEST_PROGRAM) {
        set_error("a program must be shorter than %d bytes", LARGEST_PROGRAM);
        return NULL;
    }
    /* Decodes as the interpreter does: by the byte order mark or the coding line, with any line ending. */
    OWNED text = closed ? call_python("importlib.util", "decode_source", "O", bytes) : NULL;
    const char *decoded;
    if (text == NULL || !PyArg_Parse(text, "s", &decoded)) {
        return NULL;
    }
    char *program = text_copy(decoded);
    disable_line(program, IMPORT_LINE);
    disable_line(program, OBSERVE_LINE);
    return program;
}
