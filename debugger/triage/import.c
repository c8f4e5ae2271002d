#include "debugger/triage/import.h"

#include "debugger/reports/report.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/triage/bundle.h"
#include "debugger/triage/logs/cause_counts.h"
#include "debugger/triage/logs/log.h"

#include <sys/stat.h>

enum { HEAD_LENGTH = 4096, DEPTH_LIMIT = 64 };

/* ---- What a name says ---- */

/* The number in "rank3", "rank_3" or Paddle's "workerlog.3", or -1. `before` gets what precedes the word. */
static int rank_in(StringView name, StringView *before) {
    static const char *const words[] = {"rank", "workerlog"};
    for (size_t index = 0; index < COUNT_OF(words); index++) {
        StringView rest = view_after_last(name, words[index]);
        *before = (StringView){name.start, rest.start ? name.length - rest.length - strlen(words[index]) : 0};
        rest = view_from(rest, rest.length > 0 && strchr("_-=.", rest.start[0]) != NULL);
        if (view_number(rest) >= 0 && (before->length == 0 || !Py_ISALPHA(before->start[before->length - 1]))) {
            return view_number(rest);
        }
    }
    return -1;
}

/* Sets the import's "run" and "rank" from its path. The files of a run's ranks differ only in their rank, so the run is
 * what precedes that. */
static int note_names(PyObject *imported, const char *path, bool is_stream) {
    OWNED normal = call_python("os.path", "normpath", "N", string_from(path));
    const char *text = strcmp(path, "-") == 0 ? "stdin" : bytes_of(normal);
    StringView run = view_of(text), name = view_of(path_basename(text)), parts[PARTS_LIMIT], before = {name.start, 0};
    StringView folder = {text, run.length - name.length - (run.length > name.length)};
    int rank = is_stream ? -1 : rank_in(name, &before);
    if (!is_stream && rank < 0) {
        rank = rank_in(view_has(folder, "/") ? view_after_last(folder, "/") : folder, &before);
    }
    if (is_stream || rank >= 0) {
        (void)view_drop(&before, "dedicated_log_torch_trace_");
        run.length = before.start + before.length - text;
        while (run.length > 0 && strchr("/_-.", text[run.length - 1]) != NULL) {
            run.length--;
        }
    } else if (view_match(run, "*attempt_%/%/*", parts)) { /* torchrun's --log-dir. */
        rank = view_number(parts[2]);
        run.length = parts[2].start - 1 - text;
    }
    if (normal == NULL || field_set(imported, "run", view_string(run.length > 0 ? run : view_of("."))) < 0) {
        return -1;
    }
    return field_set(imported, "rank", rank < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(rank));
}

/* ---- Reports and bundles ---- */

Sighting *import_add_cause(PyObject *imported, Cause *cause, long count, long rank, time_t first_seen,
                           time_t last_seen) {
    OWNED_AS(Sighting) sighting = cause ? sighting_new(cause, rank, Py_MIN(Py_MAX(count, 1), INT_MAX)) : NULL;
    if (sighting == NULL || set_member(&sighting->first_seen, timestamp_string(0, first_seen)) < 0 ||
        set_member(&sighting->last_seen, timestamp_string(0, last_seen)) < 0 ||
        list_add(field(imported, "sightings"), Py_NewRef(sighting)) < 0) {
        return NULL;
    }
    return sighting;
}

static int add_rows(PyObject *imported, PyObject *rows, const char *kind, time_t written) {
    long invalid = 0;
    if (length_of(rows) > CAUSES_LIMIT) {
        return fail("%s: a report may have %d causes", field_text(imported, "path"), CAUSES_LIMIT);
    }
    FOR_EACH(row, rows) {
        if (!cause_data_is_valid(row)) {
            invalid++;
            continue;
        }
        OWNED_AS(Cause) cause = cause_from_data(row);
        if (import_add_cause(imported, cause, field_number(row, "count"), field_number(imported, "rank"), written,
                             written) == NULL) {
            return -1;
        }
    }
    const char *problem = text_format("passed over %s with no known event or no reason", text_count(invalid, "row"));
    if (invalid > 0 && list_add(field(imported, "problems"), string_from(problem)) < 0) {
        return -1;
    }
    return list_add(field(imported, "kinds"), string_from(kind));
}

static int read_report(Input *input, const char *path, PyObject *imported) {
    OWNED report = input_json(input, path);
    if (report == NULL || json_check_format(report, path, "a report", CAUSES_FORMAT_VERSION) < 0) {
        return -1;
    }
    if (field(report, "causes") == NULL || !PyList_Check(field(report, "causes"))) {
        return fail("%s: its \"causes\" must be a list", path);
    }
    bool is_baseline = strcmp(field_text(report, "kind"), "baseline") == 0; /* A baseline describes no run. */
    return is_baseline ? 0 : add_rows(imported, field(report, "causes"), "report", input->modified);
}

static int read_bundle(Input *input, const char *path, PyObject *imported) {
    OWNED manifest = bundle_manifest(input, path);
    OWNED rows = manifest ? PyTuple_Pack(1, or_none(field(manifest, "cause"))) : NULL;
    return rows ? add_rows(imported, rows, "bundle", input->modified) : -1;
}

/* ---- Files ---- */

static bool is_report(StringView head) {
    head = view_trim(head);
    StringView first_line = view_first_line(head);
    return view_starts(head, "{") && view_has(head, "\"causes\"") &&
           (!view_ends(first_line, "}") || first_line.length == head.length);
}

static int read_input(Input *input, const char *path, PyObject *imported) {
    StringView head;
    if (input_peek(input, HEAD_LENGTH, &head) < 0) {
        return -1;
    }
    int status;
    if (view_starts(head, "SQLite format 3")) {
        status = 0;
    } else if (is_report(head)) {
        status = read_report(input, path, imported);
    } else if (bundle_starts(head)) {
        status = read_bundle(input, path, imported);
    } else {
        status = log_read(input, (int)field_number(imported, "rank"), imported);
    }
    if (status == 0 && input->damage != NULL) {
        status = list_add(
            field(imported, "problems"),
            string_from(text_format("it could be read only up to byte %lld (%s)", input->size, input->damage)));
    }
    if (status < 0 || field_set(imported, "hash", input_digest(input)) < 0) {
        return -1;
    }
    return field_set(imported, "size", PyLong_FromLongLong(input->size));
}

static int read_file(const char *path, PyObject *imported) {
    Input input;
    int status = input_open(&input, path) < 0 ? -1 : read_input(&input, path, imported);
    input_close(&input);
    return status;
}

typedef struct {
    ImportVisitor visit;
    void *context;
} Walk;

static int refuse(const char *path, PyObject *imported) {
    return fail("cannot read %s: %s", path, errno == ELOOP ? "folders nest too deeply" : strerror(errno));
}

static int import_path(const Walk *walk, const char *path, bool named, int (*read)(const char *, PyObject *)) {
    TEXT_SCOPE;
    int cause = errno;
    OWNED imported = Py_BuildValue("{sNsNs[]s[]s[]s[]}", "path", string_from(path), "named", PyBool_FromLong(named),
                                   "kinds", "ranks", "sightings", "problems");
    if (imported == NULL || note_names(imported, path, read == import_read_stream) < 0) {
        return -1;
    }
    errno = cause;
    if (read(path, imported) < 0 &&
        (!PyErr_ExceptionMatches(PyExc_Exception) || field_set(imported, "error", string_from(take_error())) < 0)) {
        return -1;
    }
    return walk->visit(imported, walk->context);
}

static bool is_slice(const char *name) {
    StringView parts[PARTS_LIMIT];
    return view_match(view_of(name), "%.slice", parts);
}

static bool is_passed_over(const char *name) {
    return name[0] == '.' || strcmp(name, "__pycache__") == 0 || text_ends(name, ".db") ||
           text_ends(name, ".db-journal");
}

/* Links to files are followed, and links to folders are not, so a walk has an end. */
static int walk_folder(const Walk *walk, const char *folder, int depth) {
    errno = ELOOP;
    OWNED listed = depth < DEPTH_LIMIT && access(folder, R_OK | X_OK) == 0
                       ? call_python("os", "listdir", "N", string_from(folder))
                       : NULL;
    OWNED names = sorted_list(listed);
    if (names == NULL) {
        PyErr_Clear();
        return import_path(walk, folder, true, refuse);
    }
    bool is_stream = false;
    FOR_EACH(name, names) {
        const char *path = text_format("%s%s%s", folder, text_ends(folder, "/") ? "" : "/", bytes_of(name));
        struct stat status;
        is_stream |= is_slice(bytes_of(name));
        if (is_slice(bytes_of(name)) || is_passed_over(bytes_of(name)) || lstat(path, &status) < 0) {
            continue;
        }
        if (S_ISDIR(status.st_mode) ? walk_folder(walk, path, depth + 1) < 0
                                    : stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                                          import_path(walk, path, false, read_file) < 0) {
            return -1;
        }
    }
    return is_stream ? import_path(walk, folder, true, import_read_stream) : 0;
}

int import_each(const char *path, ImportVisitor visit, void *context) {
    const Walk walk = {visit, context};
    struct stat status;
    bool exists = strcmp(path, "-") != 0 && stat(path, &status) == 0;
    if (exists && is_slice(path_basename(path))) {
        const char *stream = text_format("%.*s.", (int)(path_basename(path) - path), path);
        return import_path(&walk, stream, true, import_read_stream);
    }
    return exists && S_ISDIR(status.st_mode) ? walk_folder(&walk, path, 0) : import_path(&walk, path, true, read_file);
}

bool import_extends(PyObject *imported, long size, PyObject *hash) {
    if (field_is_true(imported, "recorded")) {
        return strcmp(field_text(imported, "hash"), text_of(hash)) == 0;
    }
    const char *path = bytes_of(field(imported, "path"));
    struct stat status;
    if (strcmp(path, "-") == 0 || stat(path, &status) < 0 || !S_ISREG(status.st_mode)) {
        return false;
    }
    Input input;
    bool is_open = input_open(&input, path) == 0;
    input.limit = size;
    for (StringView block; is_open && input_peek(&input, HEAD_LENGTH, &block) == 0 && block.length > 0;) {
        input_skip(&input, input.end - input.start);
    }
    OWNED digest = PyErr_Occurred() ? NULL : input_digest(&input);
    input_close(&input);
    return digest != NULL && strcmp(text_of(digest), text_of(hash)) == 0;
}
