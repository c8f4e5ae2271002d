#include "debugger/reports/opcode_counts.h"

#include "debugger/reports/report.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/options.h"
#include "debugger/support/pydata.h"
#include "debugger/target/show.h"
#include "vm/code.h"

#include <marshal.h>
#include <sys/stat.h>

enum {
    REPORT_FORMAT_VERSION = 1,
    PLACES_KEPT = 100,
    PLACES_SHOWN = 3,
    PYC_HEADER_SIZE = 16,
    FILE_SIZE_LIMIT = 256 << 20
};

typedef struct {
    long counts[UINT8_MAX + 1];
    PyObject *rows;
    PyObject *seen; /* The set of (device, inode) of the files and folders met. */
    long files, failures;
    long extended_argument, cache, return_generator; /* This interpreter's numbers for those opcodes. */
} Census;

PyObject *opcodes_count(PyObject *rows, const char *name, long count) {
    if (field(rows, name) == NULL &&
        field_set(rows, name, Py_BuildValue("{sssis[]}", "name", name, "count", 0, "refused")) < 0) {
        return NULL;
    }
    PyObject *row = field(rows, name);
    return field_set(row, "count", PyLong_FromLong(field_number(row, "count") + count)) < 0 ? NULL : row;
}

int opcodes_parse_order(const char *text, bool *by_name) {
    *by_name = PyOS_stricmp(text, "alpha") == 0;
    return *by_name || PyOS_stricmp(text, "count") == 0 ? 0 : fail("the order is 'count' or 'alpha', not '%s'", text);
}

PyObject *opcodes_sorted(PyObject *rows, bool by_name) {
    OWNED keys = PyList_New(0);
    PyObject *name, *row;
    for (Py_ssize_t position = 0; PyDict_Next(rows, &position, &name, &row);) {
        if (list_add(keys, Py_BuildValue("(lO)", by_name ? 0 : -field_number(row, "count"), name)) < 0) {
            return NULL;
        }
    }
    OWNED sorted = keys && PyList_Sort(keys) == 0 ? PyList_New(0) : NULL;
    FOR_EACH(key, keys) {
        if (list_add(sorted, Py_XNewRef(PyDict_GetItem(rows, item_at(key, 1)))) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(sorted);
}

void opcodes_show_rows(PyObject *sorted) {
    FOR_EACH(row, sorted) {
        say("%-20s %ld", field_text(row, "name"), field_number(row, "count"));
        PyObject *refusals = field(row, "refused");
        FOR_EACH(refusal, refusals) {
            PyObject *places = field(refusal, "places");
            Py_ssize_t shown = Py_MIN(length_of(places), PLACES_SHOWN);
            say_styled(STYLE_EVENT, "  refused");
            say(" (%s) at", field_text(refusal, "reason"));
            for (Py_ssize_t index = 0; index < shown; index++) {
                say("%s %s", index > 0 ? "," : "", place_text(item_at(places, index)));
            }
            long more = field_number(refusal, "count") - shown;
            say("%s", more > 0 ? text_format(" and %ld more", more) : "");
        }
        say("\n");
    }
}

static int note_refusal(Census *census, int opcode, Reason reason, PyCodeObject *code, int offset) {
    const char *name = reason_descriptions[reason].name;
    PyObject *refusals = field(opcodes_count(census->rows, opcode_name(opcode), 0), "refused"), *found = NULL;
    FOR_EACH(refusal, refusals) {
        found = strcmp(field_text(refusal, "reason"), name) == 0 ? refusal : found;
    }
    if (found == NULL) {
        if (list_add(refusals, Py_BuildValue("{sssis[]}", "reason", name, "count", 0, "places")) < 0) {
            return -1;
        }
        found = item_at(refusals, length_of(refusals) - 1);
    }
    if (length_of(field(found, "places")) < PLACES_KEPT) {
        int line = PyCode_Addr2Line(code, offset);
        if (list_add(field(found, "places"),
                     Py_BuildValue("{sOsisO}", "file", code->co_filename, "line",
                                   line > 0 ? line : code->co_firstlineno, "function", code->co_qualname)) < 0) {
            return -1;
        }
    }
    return field_set(found, "count", PyLong_FromLong(field_number(found, "count") + 1));
}

/* co_code has no specialised instructions, and its inline caches are zeroed, which reads as CACHE. */
static int count_code(Census *census, PyCodeObject *code) {
    TEXT_SCOPE;
    OWNED bytecode = PyCode_GetCode(code);
    if (bytecode == NULL) {
        return -1;
    }
    const unsigned char *bytes = (unsigned char *)PyBytes_AS_STRING(bytecode);
    bool is_async = code->co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR);
    unsigned argument = 0;
    for (int offset = 0; offset + 1 < PyBytes_GET_SIZE(bytecode); offset += 2) {
        int opcode = bytes[offset];
        if (opcode == census->cache) {
            continue;
        }
        census->counts[opcode]++;
        argument = argument << 8 | bytes[offset + 1];
        Reason reason =
            is_async && opcode == census->return_generator ? REASON_ASYNC_CODE : opcode_refusal(opcode, (int)argument);
        if (reason != REASON_NONE && note_refusal(census, opcode, reason, code, offset) < 0) {
            return -1;
        }
        argument = opcode == census->extended_argument ? argument : 0;
    }
    return 0;
}

static PyObject *load_compiled(PyObject *contents) {
    const char *bytes = PyBytes_AS_STRING(contents);
    Py_ssize_t size = PyBytes_GET_SIZE(contents);
    uint32_t magic = 0;
    for (int index = 3; index >= 0 && size >= PYC_HEADER_SIZE; index--) {
        magic = magic << 8 | (unsigned char)bytes[index];
    }
    if (magic != (uint32_t)PyImport_GetMagicNumber()) {
        set_error("it was not compiled by Python %d.%d", PY_MAJOR_VERSION, PY_MINOR_VERSION);
        return NULL;
    }
    OWNED code = PyMarshal_ReadObjectFromString(bytes + PYC_HEADER_SIZE, size - PYC_HEADER_SIZE);
    if (code == NULL || !PyCode_Check(code)) {
        set_error("it is damaged");
        return NULL;
    }
    return Py_NewRef(code);
}

static int count_file(Census *census, const char *path, const struct stat *status) {
    if (!S_ISREG(status->st_mode) || status->st_size > FILE_SIZE_LIMIT) {
        return fail("it is not an ordinary file of at most %d MB", FILE_SIZE_LIMIT >> 20);
    }
    protect_file(path, "the input");
    OWNED name = string_from(path);
    OWNED location = name ? call_python("pathlib", "Path", "O", name) : NULL;
    OWNED contents = location ? PyObject_CallMethod(location, "read_bytes", NULL) : NULL;
    if (contents == NULL) {
        return -1;
    }
    OWNED module = text_ends(path, ".pyc") ? load_compiled(contents) : source_compile(contents, name);
    OWNED codes = module ? source_nested_code(module) : NULL;
    FOR_EACH(code, codes) {
        if (count_code(census, (PyCodeObject *)code) < 0) {
            return -1;
        }
    }
    census->files += codes != NULL;
    return codes ? 0 : -1;
}

static int count_path(Census *census, const char *path);

/* A compiled file counts only where its source is not there to be counted. */
static bool belongs_to_census(const char *path) {
    struct stat status;
    const char *name = path_basename(path);
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        return name[0] != '.' && strcmp(name, "__pycache__") != 0;
    }
    return text_ends(name, ".py") ||
           (text_ends(name, ".pyc") && access(text_format("%.*s", (int)strlen(path) - 1, path), F_OK) != 0);
}

static int count_folder(Census *census, const char *path) {
    OWNED names = call_python("os", "listdir", "N", string_from(path));
    if (names == NULL || PyList_Sort(names) < 0) {
        return -1;
    }
    FOR_EACH(name, names) {
        TEXT_SCOPE;
        const char *inner = text_format("%s%s%s", path, text_ends(path, "/") ? "" : "/", bytes_of(name));
        if (belongs_to_census(inner) && count_path(census, inner) < 0) {
            return -1;
        }
    }
    return 0;
}

static void report_failure(Census *census, const char *path) {
    OWNED error = PyErr_GetRaisedException();
    bool is_syntax = PyErr_GivenExceptionMatches(error, PyExc_SyntaxError);
    long line = is_syntax ? number_of(((PySyntaxErrorObject *)error)->lineno) : 0;
    PyErr_SetRaisedException(Py_XNewRef(error));
    complain("%s%s: %s", path, line > 0 ? text_format(":%ld", line) : "", take_error());
    census->failures++;
}

/* Counts a file or a folder. One that cannot be read is reported and skipped; only Ctrl-C gives -1. */
static int count_path(Census *census, const char *path) {
    struct stat status;
    int result = stat(path, &status) < 0 ? fail("%s", strerror(errno)) : PyErr_CheckSignals();
    if (result == 0) {
        OWNED identity = Py_BuildValue("(KK)", (unsigned long long)status.st_dev, (unsigned long long)status.st_ino);
        if (identity == NULL || PySet_Contains(census->seen, identity) != 0 || PySet_Add(census->seen, identity) < 0) {
            return PyErr_Occurred() ? -1 : 0;
        }
        result = S_ISDIR(status.st_mode) ? count_folder(census, path) : count_file(census, path, &status);
    }
    if (result < 0 && !PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        report_failure(census, path);
        return 0;
    }
    return result;
}

static PyObject *take_census(Census *census, int count, char **paths, bool by_name) {
    OWNED numbers = call_python("builtins", "dict", "N", python_attribute("opcode", "opmap")); /* It may be frozen. */
    OWNED rows = numbers ? PyDict_New() : NULL;
    OWNED seen = rows ? PySet_New(NULL) : NULL;
    *census = (Census){.rows = rows,
                       .seen = seen,
                       .extended_argument = field_number(numbers, "EXTENDED_ARG"),
                       .cache = field_number(numbers, "CACHE"),
                       .return_generator = field_number(numbers, "RETURN_GENERATOR")};
    for (int index = 0; index < count; index++) {
        if (seen == NULL || count_path(census, paths[index]) < 0) {
            return NULL;
        }
    }
    long total = 0;
    for (int opcode = 0; opcode <= UINT8_MAX; opcode++) {
        total += census->counts[opcode];
        if (census->counts[opcode] > 0 && opcodes_count(rows, opcode_name(opcode), census->counts[opcode]) == NULL) {
            return NULL;
        }
    }
    return Py_BuildValue("{sissslslsN}", "format", REPORT_FORMAT_VERSION, "python", PY_VERSION, "files", census->files,
                         "instructions", total, "opcodes", opcodes_sorted(rows, by_name));
}

static int show_census(PyObject *report) {
    opcodes_show_rows(field(report, "opcodes"));
    return 0;
}

int opcodes_main(int argc, char **argv) {
    static const ReportFormat formats[] = {{"text", show_census}, {"json", report_show_json}, {NULL}};
    const char *order = "count", *format_name = "text", *path = NULL;
    const Option options[] = {
        {"--sort", "ORDER", "count, the default, or alpha.", .text = &order},
        {"--format", "FORMAT", "text or json.", .text = &format_name, CHOICES(formats)},
        {"-o", "FILE", "Write the histogram to a file.", .text = &path},
        {NULL},
    };
    int count, status = options_parse(options, false, argc, argv, &count);
    if (status >= 0) {
        return status;
    }
    bool by_name;
    const ReportFormat *format = report_format_named(formats, format_name);
    if (format == NULL || opcodes_parse_order(order, &by_name) < 0 || (path != NULL && check_writable(path) < 0) ||
        (count == 0 && fail("name a file or a folder; see 'sotdb opcodes --help'") < 0)) {
        return usage_error();
    }
    for (int index = 0; index < count; index++) {
        if (access(argv[index], F_OK) < 0) {
            set_error("cannot read %s: %s", argv[index], strerror(errno));
            return usage_error();
        }
    }
    Census census;
    OWNED report = take_census(&census, count, argv, by_name);
    if (report == NULL || (census.files + census.failures == 0 && fail("there is no Python file in %s", argv[0]) < 0) ||
        report_write(report, format, path) < 0) {
        complain("sotdb: %s", take_error());
        return EXIT_FAILURE;
    }
    return census.failures > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
