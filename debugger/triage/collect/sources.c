/* debugger/triage/collect/sources.c: finds the source files of a cause, and disassembles its function. */
#include "debugger/reports/normalize.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/protected.h"
#include "debugger/support/pydata.h"
#include "debugger/target/show.h"
#include "debugger/triage/collect/collection.h"

#include <sys/stat.h>

enum { SOURCE_LIMIT = 16 << 20, NAME_LIMIT = 90 };

/* The only kinds of file that are ever copied, since a log can name any file. */
static const char *const source_suffixes[] = {".py", ".pyx", ".c", ".cc",  ".cpp", ".cxx",
                                              ".cu", ".cuh", ".h", ".hpp", ".rs"};

static bool has_source_suffix(const char *path) {
    for (size_t index = 0; index < COUNT_OF(source_suffixes); index++) {
        if (text_ends(path, source_suffixes[index])) {
            return true;
        }
    }
    return false;
}

static bool is_source(const char *path) {
    struct stat status;
    OWNED_TEXT real = realpath(path, NULL);
    return real != NULL && has_source_suffix(real) && stat(real, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_size <= SOURCE_LIMIT;
}

/* The file in `folder` that has most of the last components of `path`; temporary, or NULL. */
static const char *find_beneath(const char *folder, const char *path) {
    OWNED_TEXT own = text_copy(folder);
    for (const char *tail = path; tail != NULL; tail = strchr(tail, '/') ? strchr(tail, '/') + 1 : NULL) {
        const char *candidate = text_format("%s/%s", own, tail);
        if (tail[0] != '/' && strstr(text_format("/%s", tail), "/../") == NULL && is_source(candidate)) {
            return candidate;
        }
    }
    return NULL;
}

static const char *find_in_searched(const Collection *collection, const char *path) {
    const char *found = NULL;
    FOR_EACH(folder, collection->folders) {
        found = found ? found : find_beneath(bytes_of(folder), path);
    }
    return found;
}

/* Looks for a source file where the log says; then among the installed packages if it was one of theirs; otherwise
 * beside the log, and in the current folder. */
static const char *find_elsewhere(const Collection *collection, const char *path) {
    if (is_source(path)) {
        return path;
    }
    StringView installed = path_within_installation(view_of(path));
    FOR_EACH(folder, installed.start ? PySys_GetObject("path") : NULL) {
        const char *candidate = text_format("%s/%s", bytes_of(folder), view_text(installed));
        if (is_source(candidate)) {
            return candidate;
        }
    }
    if (installed.start != NULL) {
        return NULL;
    }
    const char *log = bytes_of(field(collection->imported, "path"));
    const char *beside = find_beneath(text_format("%.*s.", (int)(path_basename(log) - log), log), path);
    return beside ? beside : find_beneath(".", path);
}

void disassembly_add(Collection *collection, Routine *routine, int offset, const char *origin) {
    size_t start = console_divert();
    int current = routine ? routine_find(routine, Py_MAX(offset, 0)) : -1;
    for (int index = 0; current >= 0 && index < routine->instruction_count; index++) {
        const RoutineInstruction *instruction = &routine->instructions[index];
        show_instruction(instruction,
                         offset >= 0 ? index == current : instruction->span.line == collection->cause->event->line);
    }
    OWNED text = console_collect(start);
    collection_add(collection, "disassembly.txt", "the disassembly", current < 0 ? NULL : Py_XNewRef(text), origin);
}

/* Adds the disassembly of the innermost function that has the cause's line. The source is compiled, and not run. */
static void disassemble(Collection *collection, PyObject *text) {
    OWNED module = source_compile(text, collection->cause->event->file);
    OWNED codes = module ? source_nested_code(module) : NULL;
    long line = collection->cause->event->line;
    Routine *found = NULL;
    FOR_EACH(code, codes) {
        Routine *routine = routine_of((PyCodeObject *)code);
        const char *name = text_of(collection->cause->event->function);
        if (routine != NULL && routine->first_line <= line && line <= routine_last_line(routine) &&
            (found == NULL || strcmp(text_of(found->name), name) != 0 || strcmp(text_of(routine->name), name) == 0)) {
            found = routine;
        }
    }
    if (found == NULL) {
        collection_lack(collection, "the disassembly", PyErr_Occurred() ? NULL : "the source has no such line");
    } else {
        disassembly_add(collection, found, -1,
                        text_format("compiled by Python %d.%d", PY_MAJOR_VERSION, PY_MINOR_VERSION));
    }
}

static void examine(Collection *collection, const char *name, PyObject *bytes) {
    StringView text = {PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes)}, line = {0};
    for (long number = collection->cause->event->line; number > 0; number--) {
        line = text.length > 0 ? view_take_line(&text) : (StringView){0};
        number = line.start ? number : 0;
    }
    const char *statement = bytes_of(collection->cause->statement);
    secrets_learn_text((StringView){PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes)}, TEXT_IS_SOURCE);
    OWNED present = secrets_mask_statement(statement_bare(line));
    OWNED past = secrets_mask_statement(view_of(statement));
    if (!text_starts(bytes_of(present), bytes_of(past))) {
        collection_lack(
            collection, "the source as it was",
            text_format("line %ld of %s is no longer: %s", collection->cause->event->line, name, statement));
    }
    if (field_set(collection->manifest, "source", string_from(name)) == 0 && text_ends(name, ".py") &&
        !collection_has(collection, "disassembly.txt")) {
        disassemble(collection, bytes);
    }
}

static const char *free_name(const Collection *collection, const char *path) {
    const char *base = path_basename(path);
    base += strlen(base) > NAME_LIMIT ? strlen(base) - NAME_LIMIT : 0;
    base = base[strspn(base, ".")] == '\0' ? "source" : base;
    const char *name = text_format("source/%s", base);
    for (int number = 2; collection_has(collection, name); number++) {
        name = text_format("source/%d/%s", number, base);
    }
    return name;
}

static void collect_file(Collection *collection, PyObject *file, PyObject *recorded, bool is_main) {
    const char *path = bytes_of(file);
    const char *name = free_name(collection, path);
    const char *what = text_format("the source of %s", path);
    PyObject *text = recorded ? PyDict_GetItem(recorded, file) : NULL;
    const char *searched = find_in_searched(collection, path);
    OWNED_TEXT found = text_copy(searched || text ? searched : find_elsewhere(collection, path));
    if (found == NULL && text == NULL) {
        collection_lack(collection, what,
                        has_source_suffix(path) ? "it was not found; --search DIR says where to look"
                                                : "it is not a source file");
        return;
    }
    OWNED location = found ? call_python("pathlib", "Path", "N", string_from(found)) : NULL;
    OWNED bytes = location ? PyObject_CallMethod(location, "read_bytes", NULL) : PyBytes_FromString(bytes_of(text));
    protect_file(found, "the input");
    collection_add(collection, name, what, Py_XNewRef(bytes), found ? found : "the recording");
    if (is_main && bytes != NULL && !PyErr_Occurred()) {
        examine(collection, name, bytes);
    }
}

/* Adds the cause's own file, and those of the user's frames in its stack. */
void sources_collect(Collection *collection, PyObject *recorded) {
    PyObject *main = collection->cause->event->file;
    OWNED seen = PyList_New(0);
    if (main == NULL) {
        collection_lack(collection, "the source", "the cause has no place");
    } else if (list_add(seen, Py_NewRef(main)) == 0) {
        collect_file(collection, main, recorded, true);
    }
    FOR_EACH_AS(Location, frame, collection->cause->event->stack) {
        PyObject *file = frame->file;
        if (file != NULL && !PyErr_Occurred() && path_within_installation(view_of(bytes_of(file))).start == NULL &&
            bytes_of(file)[0] != '<' && PySequence_Contains(seen, file) == 0 && list_add(seen, Py_NewRef(file)) == 0) {
            collect_file(collection, file, recorded, false);
        }
    }
}
