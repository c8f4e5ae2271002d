/* debugger/commands/graphs.c: commands that show what translation has made. */
#include "debugger/commands/commands.h"
#include "debugger/reports/graphs/export.h"
#include "debugger/reports/opcode_counts.h"
#include "debugger/session/session.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/journal.h"
#include "debugger/target/show.h"
#include "debugger/target/sizes.h"

/* The entry of the graph being built at this stop; None if there is none. */
static PyObject *current_graph(void) {
    Target *target = control_stop() ? control_stop()->target : NULL;
    OWNED graph = target && target->type->graph ? target->type->graph(target) : Py_NewRef(Py_None);
    return graph == NULL || graph == Py_None ? Py_XNewRef(graph) : graph_entry(target->type, graph);
}

static void add_if_new(PyObject *entries, PyObject *seen, PyObject *entry) {
    OWNED address = entry ? PyLong_FromVoidPtr(item_at(entry, 1)) : NULL;
    if (address != NULL && PySet_Contains(seen, address) == 0 && PySet_Add(seen, address) == 0) {
        (void)list_add(entries, Py_NewRef(entry));
    }
}

static void add_cached(PyObject *entries, PyObject *seen, const TargetType *type) {
    OWNED caches = type->caches ? type->caches() : NULL;
    FOR_EACH(cache, caches) {
        PyObject *starts = field(cache, "entries");
        FOR_EACH(start, starts) {
            PyObject *graphs = field(start, "graphs");
            FOR_EACH(graph, graphs) {
                OWNED entry = graph_entry(type, graph);
                add_if_new(entries, seen, entry);
            }
        }
    }
    PyErr_Clear();
}

/* The graphs in the journal, those that were cached before the debugger was attached, and the current one. */
static PyObject *all_graphs(void) {
    OWNED entries = PyList_New(0);
    OWNED seen = PySet_New(NULL);
    OWNED current = entries && seen ? current_graph() : NULL;
    if (current == NULL) {
        return NULL;
    }
    FOR_EACH(entry, session_totals.graphs) {
        add_if_new(entries, seen, entry);
    }
    for (int index = 0; !session.launched && target_type_at(index) != NULL; index++) {
        add_cached(entries, seen, target_type_at(index));
    }
    add_if_new(entries, seen, current == Py_None ? NULL : current);
    return Py_NewRef(entries);
}

static PyObject *graph_named(PyObject *entries, const char *name) {
    for (Py_ssize_t index = length_of(entries) - 1; index >= 0; index--) {
        OWNED summary = graph_entry_part(item_at(entries, index), GRAPH_SUMMARY);
        if (summary == NULL) {
            return NULL;
        }
        const char *own = field_text(summary, "name"), *number = strrchr(own, '_');
        if (PyOS_stricmp(own, name) == 0 || (number != NULL && strcmp(number + 1, name) == 0)) {
            return PyList_GetSlice(entries, index, index + 1);
        }
    }
    set_error("there is no graph '%s'; 'info graphs' lists them", text_cut(name, 80));
    return NULL;
}

static PyObject *select_graphs(const char *arguments) {
    OWNED current = arguments[0] ? Py_NewRef(Py_None) : current_graph();
    if (current != Py_None) {
        return current ? Py_BuildValue("[O]", current) : NULL;
    }
    OWNED entries = all_graphs();
    if (entries == NULL || PyOS_stricmp(arguments, "all") == 0) {
        return Py_XNewRef(entries);
    }
    return arguments[0] ? graph_named(entries, arguments)
                        : PyList_GetSlice(entries, Py_MAX(length_of(entries) - 1, 0), PY_SSIZE_T_MAX);
}

/* Whether `text` holds one of the alternatives of `pattern`, in any letter case. Only `*` and `|` are special, since a
 * guard's own text is full of brackets and dots. */
static bool has_pattern(const char *text, const char *pattern) {
    OWNED_TEXT alternatives = text_copy(pattern);
    for (char *rest = alternatives, *pieces; (pieces = strsep(&rest, "|")) != NULL;) {
        const char *cursor = text;
        for (const char *piece; cursor != NULL && (piece = strsep(&pieces, "*")) != NULL;) {
            cursor = strcasestr(cursor, piece);
            cursor = cursor ? cursor + strlen(piece) : NULL;
        }
        if (cursor != NULL) {
            return true;
        }
    }
    return false;
}

static PyObject *rows_matching(PyObject *rows, const char *pattern) {
    OWNED matching = PyList_New(0);
    FOR_EACH(row, rows) {
        bool matches = has_pattern(field_text(row, "text"), pattern) || has_pattern(place_text(row), pattern);
        if (matches && list_add(matching, Py_NewRef(row)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(matching);
}

/* `pattern` chooses among the rows; "" takes all. */
static int show_part(PyObject *entry, GraphPart part, const char *pattern) {
    OWNED answer = graph_entry_part(entry, part);
    if (answer != NULL && part == GRAPH_TEXT) {
        const char *text = bytes_of(answer);
        say("%s%s", text, text_ends(text, "\n") ? "" : "\n");
        return 0;
    }
    OWNED summary = answer ? graph_entry_part(entry, GRAPH_SUMMARY) : NULL;
    OWNED rows = summary ? rows_matching(answer, pattern) : NULL;
    if (rows == NULL) {
        return -1;
    }
    say("%s has %s", field_text(summary, "name"),
        text_count(length_of(answer), part == GRAPH_GUARDS ? "guard" : "side effect"));
    if (pattern[0] != '\0') {
        say(", %zd with '%s'", length_of(rows), text_escape(pattern, strlen(pattern), ""));
    }
    say("%s\n", length_of(rows) ? ":" : ".");
    show_rows(rows);
    return 0;
}

static int show_graphs(const char *name, GraphPart part, const char *pattern) {
    OWNED entries = select_graphs(name);
    FOR_EACH(entry, entries) {
        if (show_part(entry, part, pattern) < 0) {
            return -1;
        }
    }
    if (entries != NULL && length_of(entries) == 0) {
        say("No graph has been recorded.\n");
    }
    return entries ? 0 : -1;
}

enum { SIR_FORMAT, SIR_PATH, SIR_GRAPH, SIR_WORD_COUNT };

/* Sorts the words of `sir` into `words`, as new str. */
static int read_sir_arguments(const char *arguments, PyObject **words) {
    while (*(arguments = skip_spaces(arguments)) != '\0') {
        const char *word = take_word(&arguments);
        if (word == NULL) {
            return -1;
        }
        bool is_joined = text_starts(word, "--format=");
        int kind = SIR_GRAPH;
        if (is_joined || strcmp(word, "--format") == 0) {
            kind = SIR_FORMAT;
        } else if (strcmp(word, "-o") == 0) {
            kind = SIR_PATH;
        }
        if (kind == SIR_GRAPH && (word[0] == '-' || words[kind] != NULL)) {
            return fail("unexpected '%s'; the usage is: sir [--format FORMAT] [-o FILE] [GRAPH | all]",
                        text_cut(word, 80));
        }
        const char *value = kind == SIR_GRAPH ? word : is_joined ? strchr(word, '=') + 1 : take_word(&arguments);
        if (value == NULL || (value[0] == '\0' && kind != SIR_GRAPH)) {
            return value ? fail("%s is missing", kind == SIR_PATH ? "the file's name" : "the format") : -1;
        }
        Py_XSETREF(words[kind], kind == SIR_PATH ? call_python("os.path", "expanduser", "N", string_from(value))
                                                 : string_from(value));
        if (words[kind] == NULL) {
            return -1;
        }
    }
    return 0;
}

static int export_selected(const char *name, const char *format, const char *path) {
    OWNED entries = select_graphs(name);
    if (entries != NULL && length_of(entries) == 0) {
        return fail("no graph has been recorded");
    }
    OWNED text = entries ? export_graphs(entries, format, path) : NULL;
    if (text != NULL && path != NULL) {
        say("Wrote %s to %s.\n", text_count(length_of(entries), "graph"), path);
    } else if (text != NULL) {
        say("%s", bytes_of(text));
    }
    return text ? 0 : -1;
}

int run_sir(const char *arguments) {
    PyObject *words[SIR_WORD_COUNT] = {0};
    int status = read_sir_arguments(arguments, words);
    const char *format = words[SIR_FORMAT] ? bytes_of(words[SIR_FORMAT]) : NULL;
    const char *path = words[SIR_PATH] ? bytes_of(words[SIR_PATH]) : NULL;
    OWNED_TEXT name = text_copy(words[SIR_GRAPH] ? bytes_of(words[SIR_GRAPH]) : "");
    for (int kind = 0; kind < SIR_WORD_COUNT; kind++) {
        Py_XDECREF(words[kind]);
    }
    return status < 0 ? -1 : format || path ? export_selected(name, format, path) : show_graphs(name, GRAPH_TEXT, "");
}

/* As "all", "SIR_2", "FX_0/1" or a graph's number alone. */
static bool names_graphs(const char *word) {
    bool has_prefix = PyOS_strnicmp(word, "SIR_", 4) == 0 || PyOS_strnicmp(word, "FX_", 3) == 0;
    return PyOS_stricmp(word, "all") == 0 || has_prefix || (word[0] && word[strspn(word, "0123456789/")] == '\0');
}

int run_guards(const char *arguments) {
    const char *name = text_format("%.*s", (int)strcspn(arguments, " \t"), arguments);
    name = names_graphs(name) ? name : "";
    const char *pattern = skip_spaces(arguments + strlen(name));
    size_t length = strlen(pattern);
    if (length >= 2 && strchr("'\"", pattern[0]) != NULL && pattern[length - 1] == pattern[0]) {
        pattern = text_format("%.*s", (int)length - 2, pattern + 1);
    }
    return show_graphs(name, GRAPH_GUARDS, pattern);
}

int run_shapes(const char *arguments) {
    bool with_floats = take_keyword(&arguments, "--floats");
    OWNED entries = select_graphs(arguments);
    FOR_EACH(entry, entries) {
        if (sizes_show_all(entry, with_floats) < 0) {
            return -1;
        }
    }
    if (entries != NULL && length_of(entries) == 0) {
        say("No graph has been recorded.\n");
    }
    return entries ? 0 : -1;
}

int run_effects(const char *arguments) {
    return show_graphs(arguments, GRAPH_EFFECTS, "");
}

static int show_summary(PyObject *entry, const char *indent, bool with_place) {
    static const char *const counts[][2] = {
        {"operations", "operation"}, {"guards", "guard"}, {"effects", "side effect"}, {"replays", "replay"}};
    OWNED summary = entry ? graph_entry_part(entry, GRAPH_SUMMARY) : NULL;
    if (summary == NULL) {
        return -1;
    }
    say_styled(STYLE_NAME, "%s%s", indent, field_text(summary, "name"));
    if (with_place && field(summary, "file") != NULL) {
        say(" from %s in %s", place_text(summary), field_text(summary, "function"));
    }
    for (size_t index = 0; index < COUNT_OF(counts); index++) {
        if (field(summary, counts[index][0]) != NULL) {
            say("%s%s", index > 0 ? ", " : ": ", text_count(field_number(summary, counts[index][0]), counts[index][1]));
        }
    }
    bool unfinished = field(summary, "finished") == Py_False;
    const char *end = unfinished ? "" : field_text(summary, "end");
    say("%s%s\n", unfinished ? "; being recorded" : end[0] ? "; ends: " : "", end);
    return 0;
}

int run_info_graphs(const char *arguments) {
    OWNED entries = all_graphs();
    FOR_EACH(entry, entries) {
        if (show_summary(entry, "", true) < 0) {
            return -1;
        }
    }
    if (entries != NULL && length_of(entries) == 0) {
        say("No graph has been recorded.\n");
    }
    return entries ? 0 : -1;
}

static int show_cache(const TargetType *type, PyObject *cache) {
    say("%s\n", field_text(cache, "function"));
    PyObject *starts = field(cache, "entries");
    FOR_EACH(start, starts) {
        say("  from %s", field(start, "file") ? "" : "the call");
        if (field(start, "file") != NULL) {
            say_styled(STYLE_PLACE, "%s", place_text(start));
            say(" in %s, +%ld", field_text(start, "function"), field_number(start, "offset"));
        }
        say("%s\n", field_is_true(start, "capped") ? " (full: no more will be recorded)" : "");
        PyObject *graphs = field(start, "graphs");
        FOR_EACH(graph, graphs) {
            OWNED entry = graph_entry(type, graph);
            if (show_summary(entry, "    ", false) < 0) {
                return -1;
            }
        }
    }
    return 0;
}

/* The translator in which the program is stopped; otherwise NULL, which stands for all translators. */
static const TargetType *stopped_translator(void) {
    return control_stop() && control_stop()->target->handle ? control_stop()->target->type : NULL;
}

int run_cache(const char *arguments) {
    const TargetType *type = stopped_translator();
    if (type != NULL && type->caches == NULL) {
        return target_cannot(type, "its cache");
    }
    bool any = false;
    for (int index = 0; (type = target_type_at(index)) != NULL; index++) {
        OWNED caches = type->caches ? type->caches() : PyList_New(0);
        if (caches == NULL) {
            return -1;
        }
        FOR_EACH(cache, caches) {
            any = true;
            if (show_cache(type, cache) < 0) {
                return -1;
            }
        }
    }
    say("%s", any ? "" : "The cache is empty.\n");
    return 0;
}

int run_info_opcodes(const char *arguments) {
    const TargetType *type = stopped_translator();
    if (type != NULL && type->opcode_counts == NULL) {
        return target_cannot(type, "counts of opcodes");
    }
    bool by_name = false;
    OWNED rows = PyDict_New();
    if (rows == NULL || (arguments[0] != '\0' && opcodes_parse_order(arguments, &by_name) < 0)) {
        return -1;
    }
    for (int index = 0; (type = target_type_at(index)) != NULL; index++) {
        OWNED counts = type->opcode_counts ? type->opcode_counts() : NULL;
        FOR_EACH(count, counts) {
            (void)opcodes_count(rows, bytes_of(item_at(count, 0)), number_of(item_at(count, 1)));
        }
    }
    OWNED sorted = PyErr_Occurred() ? NULL : opcodes_sorted(rows, by_name);
    opcodes_show_rows(sorted);
    if (sorted != NULL && length_of(sorted) == 0) {
        say("No instruction has been translated.\n");
    }
    return sorted ? 0 : -1;
}
