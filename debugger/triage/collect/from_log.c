/* debugger/triage/collect/from_log.c: reads a log again, for the lines of a cause and for what else it tells. */
#include "debugger/support/input.h"
#include "debugger/support/pydata.h"
#include "debugger/triage/collect/collection.h"
#include "debugger/triage/logs/line_prefix.h"

#include <sys/stat.h>

enum { PART_SIZE_LIMIT = 4 << 20 };

typedef enum {
    LOG_PART_EXCERPT,
    LOG_PART_GRAPH,
    LOG_PART_GUARDS,
    LOG_PART_VERSION,
    LOG_PART_SETTINGS,
    LOG_PART_COUNT
} LogPart;

/* How each part starts in a log. A part is the first such record, with the lines after it that are indented or have the
 * same tag. */
static const struct {
    const char *opening, *tag;
    LogPart part;
} openers[] = {
    {"{\"dynamo_output_graph\"", NULL, LOG_PART_GRAPH},
    {"TRACED GRAPH", "graph_code", LOG_PART_GRAPH},
    {"StatementIR: ", NULL, LOG_PART_GRAPH},
    {"{\"dynamo_cpp_guards_str\"", NULL, LOG_PART_GUARDS},
    {"GUARDS:", "guards", LOG_PART_GUARDS},
    {"lambda frame: ", NULL, LOG_PART_GUARDS},
    {"[Guard] ", NULL, LOG_PART_GUARDS},
    {"{\"artifact\": {\"name\": \"torch_version\"", NULL, LOG_PART_VERSION},
    {"{\"compilation_metrics\"", NULL, LOG_PART_SETTINGS},
};

typedef struct {
    long first_line, last_line;
    int rank;
    Buffer parts[LOG_PART_COUNT];
    int open; /* The index of the opener whose record is being read, or -1. */
    /* Another frame's translation has begun since the cause, so later graphs and guards are not the cause's. */
    bool passed;
} Scan;

static void add_line(Buffer *part, StringView text) {
    if (part->length < PART_SIZE_LIMIT) {
        buffer_add_view(part, text);
        buffer_add(part, "\n");
    }
}

static void scan_line(Scan *scan, LogLine *line) {
    StringView whole = line->text;
    TorchHeader header = {0};
    line_prefix_strip(line);
    bool has_header = line_prefix_take_torch_header(line, &header);
    if (line->rank >= 0 && scan->rank >= 0 && line->rank != scan->rank) {
        return;
    }
    if (line->number >= scan->first_line && line->number <= scan->last_line) {
        add_line(&scan->parts[LOG_PART_EXCERPT], whole);
    }
    const char *tag = scan->open >= 0 ? openers[scan->open].tag : NULL;
    if (scan->open >= 0 && (tag ? view_is(header.tag, tag)
                                : !has_header && (view_take(&line->text, "\t") || view_starts(line->text, "  ")))) {
        add_line(&scan->parts[openers[scan->open].part], line->text);
        return;
    }
    scan->open = -1;
    for (int index = 0; index < (int)COUNT_OF(openers); index++) {
        LogPart part = openers[index].part;
        bool is_in_reach = part >= LOG_PART_VERSION || (line->number >= scan->first_line && !scan->passed);
        if (is_in_reach && scan->parts[part].length == 0 && view_starts(line->text, openers[index].opening)) {
            scan->open = index;
            if (part == LOG_PART_SETTINGS || !view_starts(line->text, "{")) {
                add_line(&scan->parts[part], line->text);
            }
        }
    }
    scan->passed |=
        line->number > scan->last_line &&
        (view_starts(line->text, "{\"compilation_metrics\"") || view_starts(line->text, "Recompiling function") ||
         view_starts(line->text, "Graph break") || view_has(line->text, "start to translate"));
}

static void scan_file(Scan *scan, const char *path) {
    struct stat status;
    if (strcmp(path, "-") == 0 || stat(path, &status) < 0 || !S_ISREG(status.st_mode)) {
        return; /* A pipe cannot be read twice. */
    }
    Input input;
    long number = 0;
    bool is_open = input_open(&input, path) == 0;
    for (StringView lines; is_open && input_take_lines(&input, &lines) > 0;) {
        secrets_learn_text(lines, TEXT_IS_PROSE); /* The name of a secret may be far from the cause that quotes it. */
        while (lines.length > 0) {
            LogLine line = {.text = view_take_line(&lines), .number = ++number, .rank = -1};
            scan_line(scan, &line);
        }
    }
    input_close(&input);
}

/* A field of the JSON in `text`, borrowed from `*document`, which the caller releases. */
static PyObject *json_field(const Buffer *text, const char *key, PyObject **document) {
    *document = text->length > 0 ? json_parse(view_in(text), "") : NULL;
    PyErr_Clear();
    return field(*document, key);
}

/* The metrics of a compilation hold each group of settings as JSON within JSON. */
static void note_facts(Collection *collection, const Scan *scan) {
    static const char *const groups[] = {"dynamo_config", "inductor_config", "functorch_config", "compiler_config"};
    OWNED release = NULL;
    OWNED record = NULL;
    PyObject *version = json_field(&scan->parts[LOG_PART_VERSION], "pytorch_version", &release);
    PyObject *metrics = json_field(&scan->parts[LOG_PART_SETTINGS], "compilation_metrics", &record);
    (void)(version != NULL && field_set(collection->versions, "torch", Py_NewRef(version)));
    if (field(metrics, "python_version") != NULL) {
        (void)field_set(collection->versions, "python", Py_NewRef(field(metrics, "python_version")));
    }
    for (size_t index = 0; index < COUNT_OF(groups); index++) {
        OWNED group =
            field(metrics, groups[index]) ? json_parse(view_of(bytes_of(field(metrics, groups[index]))), "") : NULL;
        PyErr_Clear();
        if (group != NULL && PyDict_Check(group)) {
            collection->settings = collection->settings ? collection->settings : PyDict_New();
            (void)field_set(collection->settings, groups[index], Py_NewRef(group));
        }
    }
}

static void add_part(Collection *collection, const Buffer *part, const char *name, const char *what, const char *path) {
    if (part->length > 0) {
        collection_add(collection, name, what, view_string(view_in(part)), path);
    } else {
        collection_lack(collection, what, "the log does not show this for the cause; a recording or TORCH_TRACE does");
    }
}

void log_collect(Collection *collection) {
    const Sighting *sighting = collection->sighting;
    const char *path = bytes_of(field(collection->imported, "path"));
    Scan scan = {
        .first_line = sighting->first_line, .last_line = sighting->last_line, .rank = (int)sighting->rank, .open = -1};
    if (sighting->excerpt != NULL) {
        scan_file(&scan, path);
    }
    if (!PyErr_Occurred()) {
        if (scan.parts[LOG_PART_EXCERPT].length == 0) {
            buffer_add(&scan.parts[LOG_PART_EXCERPT], bytes_of(sighting->excerpt));
        }
        note_facts(collection, &scan);
        add_part(collection, &scan.parts[LOG_PART_EXCERPT], "log.txt", "the part of the log", path);
        add_part(collection, &scan.parts[LOG_PART_GRAPH], "sir.txt", "the graph", path);
        add_part(collection, &scan.parts[LOG_PART_GUARDS], "guards.txt", "the guards", path);
        collection_lack(collection, "a recording", "it is made from a log; SOTDB_RECORD=DIR records a run");
        sources_collect(collection, NULL);
    }
    for (int part = 0; part < LOG_PART_COUNT; part++) {
        free(scan.parts[part].bytes);
    }
}
