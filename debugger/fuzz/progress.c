#include "debugger/fuzz/progress.h"

#include "debugger/fuzz/generator.h"
#include "debugger/support/errors.h"
#include "debugger/support/input.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

enum { SAMPLED_PROGRAMS = 50 };

/* A hash of the seed's first programs, which tells whether this release generates what a stored campaign's did. */
static PyObject *generator_hash(const FuzzOptions *options) {
    Buffer programs = {0};
    for (int index = 0; index < SAMPLED_PROGRAMS; index++) {
        OWNED_TEXT program = generate_program((uint64_t)options->seed, index, strcmp(options->library, "torch") == 0);
        buffer_add(&programs, program);
    }
    return digest_of(view_of(buffer_temporary(&programs)));
}

static int find_campaign(Database *store, FuzzOptions *options) {
    long latest = options->has_seed ? -1 : database_number(store, "SELECT seed FROM campaigns ORDER BY id DESC", "");
    options->seed = latest >= 0 ? (int)Py_MIN(latest, INT_MAX) : options->seed;
    OWNED hash = PyErr_Occurred() ? NULL : generator_hash(options);
    if (database_change(store, "INSERT INTO campaigns VALUES (NULL, ?, ?, ?, ?) ON CONFLICT DO NOTHING", "isiO",
                        options->seed, options->library, options->first, hash) < 0) {
        return -1;
    }
    OWNED rows =
        database_query(store, "SELECT library, first, generator FROM campaigns WHERE seed = ?", "i", options->seed);
    PyObject *row = item_at(rows, 0);
    if (row == NULL) {
        return -1;
    }
    if (strcmp(text_of(item_at(row, 0)), options->library) != 0 || number_of(item_at(row, 1)) != options->first) {
        return fail(
            "the campaign of seed %d in %s has --library %s --first %ld; give those to resume it, or another --seed",
            options->seed, options->database, text_of(item_at(row, 0)), number_of(item_at(row, 1)));
    }
    if (strcmp(text_of(item_at(row, 2)), text_of(hash)) != 0) {
        return fail("the campaign of seed %d in %s is of a release that generates other programs; give another --seed",
                    options->seed, options->database);
    }
    return 0;
}

static int read_totals(Database *store, int seed, Totals *totals) {
    OWNED rows = database_query(store,
                                "SELECT count(*), sum(verdict = ?), count(reduced), sum(translations), sum(replays),"
                                " sum(breaks) FROM trials WHERE seed = ?",
                                "si", verdict_name(VERDICT_UNUSABLE), seed);
    long sums[6];
    for (size_t index = 0; index < COUNT_OF(sums); index++) {
        sums[index] = Py_MAX(number_of(item_at(item_at(rows, 0), (Py_ssize_t)index)), 0);
    }
    *totals = (Totals){(int)sums[0], (int)sums[1], (int)sums[2], sums[3], sums[4], sums[5]};
    return rows ? 0 : -1;
}

int progress_resume(Progress *progress, FuzzOptions *options, Totals *totals) {
    if (options->database == NULL) {
        return 0;
    }
    Database *store = progress->store = store_open(options->database, true);
    if (store == NULL || database_begin(store, true) < 0 ||
        database_end(store, find_campaign(store, options) < 0 ? -1 : read_totals(store, options->seed, totals)) < 0) {
        return -1;
    }
    progress->seed = options->seed;
    progress->trials = PyList_New(0);
    return progress->trials ? 0 : -1;
}

int progress_add(Progress *progress, uint64_t number, const char *program, const Outcome *outcome,
                 const char *reduced) {
    if (progress->store == NULL) {
        return 0;
    }
    return list_add(progress->trials,
                    Py_BuildValue("(KNsNNlll)", (unsigned long long)number, string_from(program),
                                  verdict_name(outcome->verdict),
                                  string_from(outcome->detail[0] ? outcome->detail : NULL), string_from(reduced),
                                  outcome->translations, outcome->replays, outcome->breaks));
}

static int store_trials(Progress *progress) {
    FOR_EACH(trial, progress->trials) {
        long program = store_text(progress->store, item_at(trial, 1), -1);
        long reduced =
            program < 0 || item_at(trial, 4) == Py_None ? -1 : store_text(progress->store, item_at(trial, 4), -1);
        if (database_change(progress->store,
                            "INSERT INTO trials VALUES (?, ?, ?, ?, ?, nullif(?, -1), ?, ?, ?) ON CONFLICT DO NOTHING",
                            "iOlOOlOOO", progress->seed, item_at(trial, 0), program, item_at(trial, 2),
                            item_at(trial, 3), reduced, item_at(trial, 5), item_at(trial, 6), item_at(trial, 7)) < 0) {
            return -1;
        }
    }
    return 0;
}

int progress_save(Progress *progress) {
    PyObject *pending = PyErr_GetRaisedException();
    if (length_of(progress->trials) > 0 && database_begin(progress->store, true) == 0 &&
        database_end(progress->store, store_trials(progress)) == 0) {
        Py_SETREF(progress->trials, PyList_New(0));
    }
    if (pending != NULL) {
        PyErr_SetRaisedException(pending);
    }
    return PyErr_Occurred() ? -1 : 0;
}

void progress_close(Progress *progress) {
    database_close(progress->store);
    Py_XDECREF(progress->trials);
}
