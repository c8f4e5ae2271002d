#include "debugger/triage/runs.h"

#include "debugger/reports/signature.h"
#include "debugger/support/errors.h"
#include "debugger/support/input.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"
#include "debugger/triage/import.h"

enum { NAMES_SHOWN = 10 };

static PyObject *absolute(PyObject *path) {
    return strcmp(bytes_of(path), "-") == 0 ? Py_NewRef(path) : call_python("os.path", "abspath", "O", path);
}

/* Sets "same_as" if the store has this file already. Equal bytes are the same file, unless its name or the user says
 * that they are another rank's or another run's. A file with nothing recognised in it must also have the same path. */
static int find_equal(Database *store, PyObject *imported, PyObject *path, const char *name) {
    OWNED rows = database_query(
        store,
        "SELECT path, name FROM inputs JOIN runs ON runs.id = run WHERE hash = ?1 AND size >= ?2"
        " AND (rank IS ?3 OR ?3 IS NULL) AND (name = ?4 OR ?4 IS NULL) AND (kinds != '' OR path = ?5) LIMIT 1",
        "OOONO", field(imported, "hash"), field(imported, "size"), or_none(field(imported, "rank")), string_from(name),
        path);
    PyObject *equal = item_at(rows, 0);
    if (equal == NULL) {
        return rows ? 0 : -1;
    }
    if (field_set(imported, "same_as", Py_NewRef(item_at(equal, 0))) < 0) {
        return -1;
    }
    return field_set(imported, "run", Py_NewRef(item_at(equal, 1)));
}

/* Removes the file as it was when it was shorter, and gives the run that it was in; or -1. */
static long remove_beginning(Database *store, PyObject *imported, PyObject *path, const char *name) {
    OWNED rows = database_query(store,
                                "SELECT inputs.id, run, size, hash FROM inputs JOIN runs ON runs.id = run"
                                " WHERE (path = ?1 OR hash = ?2) AND size < ?3 AND (name = ?4 OR ?4 IS NULL)"
                                " ORDER BY inputs.id DESC LIMIT 1",
                                "OOON", path, field(imported, "hash"), field(imported, "size"), string_from(name));
    PyObject *earlier = item_at(rows, 0);
    if (earlier == NULL || !import_extends(imported, number_of(item_at(earlier, 2)), item_at(earlier, 3)) ||
        database_change(store, "DELETE FROM inputs WHERE id = ?", "O", item_at(earlier, 0)) < 0 ||
        field_set(imported, "grown", Py_NewRef(Py_True)) < 0) {
        return -1;
    }
    return number_of(item_at(earlier, 1));
}

static long named_run(Database *store, const char *name) {
    return database_number(store,
                           "INSERT INTO runs (name) VALUES (?) ON CONFLICT DO UPDATE SET name = name RETURNING id", "N",
                           string_from(name));
}

/* The run that a file's path suggests. A file that has been written over is from another run of the job, which gets the
 * next free name. */
static long suggested_run(Database *store, PyObject *imported, PyObject *path) {
    OWNED origin = absolute(field(imported, "run"));
    long run =
        database_number(store,
                        "SELECT id FROM runs WHERE id = (SELECT max(id) FROM runs WHERE origin = ?) AND NOT EXISTS"
                        " (SELECT 1 FROM inputs WHERE run = runs.id AND path = ?)",
                        "OO", origin, path);
    const char *suggested = bytes_of(field(imported, "run"));
    const char *name = strcmp(suggested, ".") == 0 ? path_basename(bytes_of(origin)) : suggested;
    long taken = database_number(store, "SELECT count(*) FROM runs WHERE origin = ?", "O", origin);
    for (long number = taken + 1; run < 0 && !PyErr_Occurred(); number++) {
        run =
            database_number(store, "INSERT INTO runs (name, origin) VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING id",
                            "NO", string_from(number == 1 ? name : text_format("%s#%ld", name, number)), origin);
    }
    return run;
}

/* Stores a masked excerpt. Its size is adjusted by what masking changed, so that a mask does not read as a cut. */
static long store_excerpt(Database *store, const Sighting *sighting) {
    PyObject *excerpt = sighting->excerpt;
    OWNED masked = secrets_mask_string(excerpt, TEXT_IS_PROSE);
    long growth = masked == excerpt ? 0 : (long)strlen(bytes_of(masked)) - (long)strlen(bytes_of(excerpt));
    return store_text(store, masked, sighting->excerpt_size + growth);
}

/* Ranks share their causes and excerpts, so `ids` remembers each cause's pair of texts by its address. */
static int add_sighting(Database *store, long input, const Sighting *sighting, PyObject *ids) {
    TEXT_SCOPE;
    OWNED address = PyLong_FromVoidPtr(sighting->cause);
    PyObject *pair = address ? PyDict_GetItem(ids, address) : NULL;
    if (address != NULL && pair == NULL) {
        secrets_learn_data(sighting->excerpt);
        OWNED data = cause_to_data(sighting->cause, IN_STORE);
        OWNED masked = secrets_mask_data(data);
        OWNED text = json_text(masked, JSON_LINE);
        long cause = store_text(store, text, -1);
        long excerpt = cause < 0 ? -1 : store_excerpt(store, sighting);
        OWNED fresh = PyErr_Occurred() ? NULL : Py_BuildValue("(ll)", cause, excerpt);
        pair = fresh ? PyDict_SetDefault(ids, address, fresh) : NULL;
    }
    if (pair == NULL) {
        return -1;
    }
    return database_change(store, "INSERT INTO sightings VALUES (?, ?, ?, ?, ?, ?, ?, nullif(?, -1), ?)", "lONlOONOO",
                           input, item_at(pair, 0), number_or_none(sighting->rank), sighting->count,
                           sighting->first_seen, sighting->last_seen, number_or_none(sighting->first_line),
                           item_at(pair, 1), or_none(sighting->steps));
}

static int add_input(Database *store, PyObject *imported, PyObject *path, const char *name) {
    if (find_equal(store, imported, path, name) < 0 || field(imported, "same_as") != NULL) {
        return PyErr_Occurred() ? -1 : 0;
    }
    long run = remove_beginning(store, imported, path, name);
    run = run >= 0 || PyErr_Occurred() ? run : name ? named_run(store, name) : suggested_run(store, imported, path);
    OWNED names = database_query(store, "SELECT name FROM runs WHERE id = ?", "l", run);
    long input =
        database_number(store, "INSERT INTO inputs VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING id", "lOOOON", run, path,
                        field(imported, "hash"), field(imported, "size"), or_none(field(imported, "rank")),
                        string_from(text_join(field(imported, "kinds"), ", ")));
    OWNED ids = input < 0 ? NULL : PyDict_New();
    if (ids == NULL || field_set(imported, "run", Py_NewRef(or_none(item_at(item_at(names, 0), 0)))) < 0) {
        return -1;
    }
    /* A rank that has nothing to say differs from the rest too. */
    if (length_of(field(imported, "ranks")) == 0 && field(imported, "rank") != NULL) {
        (void)list_add(field(imported, "ranks"), Py_NewRef(field(imported, "rank")));
    }
    FOR_EACH(rank, field(imported, "ranks")) {
        if (database_change(store, "INSERT INTO ranks VALUES (?, ?)", "lO", input, rank) < 0) {
            return -1;
        }
    }
    FOR_EACH_AS(Sighting, sighting, field(imported, "sightings")) {
        if (add_sighting(store, input, sighting, ids) < 0 || PyErr_CheckSignals() < 0) {
            return -1;
        }
    }
    return 0;
}

int runs_add(Database *store, PyObject *imported, const char *name) {
    OWNED path = absolute(field(imported, "path"));
    if (path == NULL || database_begin(store, true) < 0) {
        return -1;
    }
    return database_end(store, add_input(store, imported, path, name));
}

/* A new dict of id -> cause. */
static PyObject *load_causes(Database *store) {
    OWNED rows = database_query(store, "SELECT id, content FROM texts WHERE id IN (SELECT cause FROM sightings)", "");
    OWNED causes = rows ? PyDict_New() : NULL;
    FOR_EACH(row, rows) {
        OWNED stored = json_data(item_at(row, 1));
        if (!cause_data_is_valid(stored)) {
            set_error("the store is damaged: text %s is no cause", text_of(item_at(row, 0)));
            return NULL;
        }
        OWNED cause = causes ? (PyObject *)cause_from_data(stored) : NULL;
        if (cause == NULL || PyDict_SetItem(causes, item_at(row, 0), cause) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(causes);
}

/* A new sighting from a row of the query below. */
static Sighting *stored_sighting(PyObject *row, PyObject *causes) {
    enum { CAUSE, RUN, INPUT, PATH, RANK, COUNT, FIRST_SEEN, LAST_SEEN, LINE, EXCERPT, STEPS };
    Cause *cause = AS(Cause, PyDict_GetItem(causes, item_at(row, CAUSE)));
    Sighting *sighting = sighting_new(cause, number_of(item_at(row, RANK)), number_of(item_at(row, COUNT)));
    sighting->input = number_of(item_at(row, INPUT));
    sighting->first_line = number_of(item_at(row, LINE));
    sighting->excerpt_id = number_of(item_at(row, EXCERPT));
    (void)set_member(&sighting->run, Py_NewRef(item_at(row, RUN)));
    (void)set_member(&sighting->path, Py_NewRef(item_at(row, PATH)));
    (void)set_member(&sighting->first_seen, Py_NewRef(item_at(row, FIRST_SEEN)));
    (void)set_member(&sighting->last_seen, Py_NewRef(item_at(row, LAST_SEEN)));
    (void)set_member(&sighting->steps, Py_NewRef(item_at(row, STEPS)));
    return sighting;
}

static PyObject *load_sightings(Database *store) {
    OWNED causes = load_causes(store);
    OWNED rows = database_query(
        store,
        "SELECT texts.id, CAST(name AS TEXT), inputs.id, path, CAST(sightings.rank AS INTEGER),"
        " max(1, min(CAST(count AS INTEGER), 1 << 40)), CAST(first_seen AS TEXT), CAST(last_seen AS TEXT),"
        " line, excerpt, steps FROM sightings JOIN inputs ON inputs.id = input JOIN runs ON runs.id = run"
        " JOIN texts ON texts.id = cause ORDER BY sightings.rowid",
        "");
    if (causes == NULL) {
        return NULL;
    }
    for (Py_ssize_t index = 0; index < length_of(rows); index++) {
        (void)PyList_SetItem(rows, index, (PyObject *)stored_sighting(item_at(rows, index), causes));
    }
    return Py_XNewRef(rows);
}

PyObject *runs_load(Database *store) {
    if (database_begin(store, false) < 0) {
        return NULL;
    }
    OWNED sightings = load_sightings(store);
    OWNED names = database_query(store, "SELECT name FROM runs ORDER BY id", "");
    OWNED ranks =
        database_query(store,
                       "SELECT DISTINCT name, CAST(ranks.rank AS INTEGER) FROM ranks JOIN inputs ON inputs.id = input"
                       " JOIN runs ON runs.id = run ORDER BY runs.id",
                       "");
    if (database_end(store, 0) < 0 || signatures_assign(sightings) < 0) {
        return NULL;
    }
    for (Py_ssize_t index = 0; index < length_of(names); index++) {
        (void)PyList_SetItem(names, index, Py_NewRef(item_at(item_at(names, index), 0)));
    }
    return Py_BuildValue("{sOsOsO}", "runs", names, "ranks", ranks, "sightings", sightings);
}

PyObject *runs_excerpt(Database *store, const Sighting *sighting) {
    OWNED rows = database_query(store, "SELECT content, size, is_cut FROM texts WHERE id = ?", "N",
                                number_or_none(sighting->excerpt_id));
    PyObject *row = item_at(rows, 0);
    if (row == NULL) {
        return rows ? Py_NewRef(Py_None) : NULL;
    }
    return Py_BuildValue("{sNsOsN}", "text", secrets_mask_string(item_at(row, 0), TEXT_IS_PROSE), "size",
                         item_at(row, 1), "is_cut", PyBool_FromLong(number_of(item_at(row, 2)) > 0));
}

/* A suffix is a dot and letters, so "job_2.10.log.gz" has two. */
static bool ends_but_for_suffixes(StringView name, const char *tail) {
    while (!view_ends(name, tail)) {
        while (name.length > 0 && Py_ISALPHA(name.start[name.length - 1])) {
            name.length--;
        }
        if (!view_drop(&name, ".")) {
            return false;
        }
    }
    return true;
}

PyObject *runs_find(PyObject *names, const char *typed) {
    OWNED normal = call_python("os.path", "normpath", "N", string_from(typed));
    const char *tail = text_format("/%s", bytes_of(normal));
    OWNED found = normal ? PyList_New(0) : NULL;
    FOR_EACH(name, names) {
        const char *text = text_format("/%s", bytes_of(name));
        if (strcmp(text + 1, typed) == 0 || strcmp(text, tail) == 0) {
            return name;
        }
        if (ends_but_for_suffixes(view_of(text), tail) && list_add(found, Py_NewRef(name)) < 0) {
            return NULL;
        }
    }
    if (found == NULL || length_of(found) == 1) {
        return item_at(found, 0);
    }
    PyObject *choices = length_of(found) > 0 ? found : names;
    OWNED shown = PyList_GetSlice(choices, Py_MAX(length_of(choices) - NAMES_SHOWN, 0), length_of(choices));
    set_error(choices == found ? "several runs are called '%s': %s%s" : "there is no run '%s'; the runs are: %s%s",
              typed, length_of(choices) > NAMES_SHOWN ? "..., " : "", text_join(shown, ", "));
    return NULL;
}
