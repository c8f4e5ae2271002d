/* debugger/job/gather.c: adds the members' logs to the session's totals, and works out what was not seen. */
#include "debugger/job/job.h"
#include "debugger/job/log.h"
#include "debugger/session/rank.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/checks.h"

static long number_at(PyObject *numbers, int index) {
    return Py_MAX(number_of(item_at(numbers, index)), 0);
}

static double seconds_at(PyObject *numbers, int index) {
    return (double)number_at(numbers, index) / MICROSECONDS;
}

static int note_rank(CauseTally *tally, long rank) {
    if (rank < 0) {
        return 0;
    }
    tally->ranks = tally->ranks ? tally->ranks : PySet_New(NULL);
    OWNED number = tally->ranks ? PyLong_FromLong(rank) : NULL;
    return number ? PySet_Add(tally->ranks, number) : -1;
}

static PyObject *copy_of_list(PyObject *list) {
    return list ? PySequence_List(list) : PyList_New(0);
}

/* What the first events of one cause share in every process, whichever sizes and values each process has. */
static PyObject *identity_of(const EventRecord *event) {
    bool has_place = event->grouping != GROUP_BY_SETTING;
    return Py_BuildValue("(OiOOlOl)", or_none(event->translator), event->kind, event->reason, or_none(event->source),
                         event->dimension, or_none(has_place ? event->file : NULL), has_place ? event->line : 0);
}

/* A new dict of the tallies by identity_of(). */
static PyObject *index_tallies(PyObject *causes) {
    OWNED known = PyDict_New();
    PyObject *tally;
    for (Py_ssize_t position = 0; known != NULL && PyDict_Next(causes, &position, NULL, &tally);) {
        OWNED identity = identity_of(AS(CauseTally, tally)->first);
        if (identity == NULL || PyDict_SetDefault(known, identity, tally) == NULL) {
            return NULL;
        }
    }
    return Py_XNewRef(known);
}

/* The session goes on counting in its own totals, so the members' are added to a copy. */
static int copy_session(CauseTotals *copy) {
    *copy = session_totals;
    copy->next = NULL;
    copy->is_whole_job = true;
    copy->graphs = copy_of_list(session_totals.graphs);
    copy->timeline = copy_of_list(session_totals.timeline);
    copy->unseen = copy_of_list(job.unseen);
    copy->causes = PyDict_New();
    PyObject *cause, *original;
    for (Py_ssize_t position = 0; !PyErr_Occurred() && session_totals.causes &&
                                  PyDict_Next(session_totals.causes, &position, &cause, &original);) {
        OWNED_AS(CauseTally) tally = struct_copy(original);
        if (set_member(&tally->repeats, PyDict_Copy(tally->repeats)) == 0 &&
            set_member(&tally->consequences, PyDict_Copy(tally->consequences)) == 0 &&
            note_rank(tally, rank_is_one_of_all() ? rank_own() : -1) == 0) {
            (void)PyDict_SetItem(copy->causes, cause, (PyObject *)tally);
        }
    }
    return PyErr_Occurred() ? -1 : 0;
}

/* One member's log, as it is being added. */
typedef struct {
    CauseTotals *totals;
    PyObject *tallies; /* By the member's own number for each cause. */
    PyObject *known;   /* The tallies of the whole job, by identity_of(). */
    bool is_child;
} Adding;

static int add_cause(const Adding *adding, PyObject *line, EventRecord *event) {
    PyObject *object = item_at(line, LOG_NUMBERS);
    OWNED identity = identity_of(event);
    OWNED_AS(CauseTally) fresh = identity ? cause_tally_new(event) : NULL;
    CauseTally *tally = fresh ? AS(CauseTally, PyDict_SetDefault(adding->known, identity, (PyObject *)fresh)) : NULL;
    event->cause = -1 - PyDict_GET_SIZE(adding->totals->causes); /* The session's own numbers are above 0. */
    OWNED cause = tally != NULL && tally == fresh ? PyLong_FromLong(event->cause) : NULL;
    if (cause != NULL && PyDict_SetItem(adding->totals->causes, cause, (PyObject *)tally) < 0) {
        return -1;
    }
    if (tally == NULL || PyDict_SetItem(adding->tallies, field(object, "cause"), (PyObject *)tally) < 0) {
        return -1;
    }
    tally->count += number_at(line, ROW_COUNT);
    tally->cached_count += number_at(line, ROW_CACHED_COUNT);
    tally->graphs += number_at(line, ROW_GRAPHS);
    tally->seconds += seconds_at(line, ROW_TIME);
    tally->fatal |= number_at(line, ROW_IS_FATAL) != 0;
    tally->children += adding->is_child;
    return note_rank(tally, field_number(object, "rank"));
}

static int add_event(const Adding *adding, PyObject *line) {
    PyObject *object = item_at(line, LOG_NUMBERS);
    OWNED_AS(EventRecord) event = event_new(EVENT_INNER_ERROR, "unknown", NULL, NULL);
    if (event == NULL || struct_from_data(event, field(object, "event"), IN_EXPORT | IN_REPORT) < 0) {
        return -1;
    }
    event->grouping = (Grouping)field_number(field(object, "event"), "grouping");
    if (!event->consequence) {
        return add_cause(adding, line, event);
    }
    CauseTally *tally = AS(CauseTally, PyDict_GetItem(adding->tallies, field(object, "cause")));
    OWNED key = journal_consequence_key(event);
    if (key == NULL) {
        return -1;
    }
    return tally ? cause_tally_fold(tally, key, event, (int)Py_MIN(number_at(line, ROW_COUNT), INT_MAX)) : 0;
}

/* Steals `sentence`. */
static int add_unseen(CauseTotals *totals, PyObject *sentence) {
    OWNED owned = sentence;
    int is_known = sentence ? PySequence_Contains(totals->unseen, sentence) : -1;
    return is_known == 0 ? PyList_Append(totals->unseen, sentence) : Py_MIN(is_known, 0);
}

static int add_log(CauseTotals *totals, PyObject *known, PyObject *log) {
    PyObject *numbers = field(log, "numbers");
    totals->calls += number_at(numbers, PROCESS_CALLS);
    totals->elsewhere.graphs += number_at(numbers, PROCESS_GRAPHS);
    totals->elsewhere.operations += number_at(numbers, PROCESS_OPERATIONS);
    totals->elsewhere.seconds += seconds_at(numbers, PROCESS_TIME);
    totals->elsewhere.processes += number_at(numbers, PROCESS_CALLS) > 0;
    totals->costs[COST_BACKEND] += seconds_at(numbers, PROCESS_BACKEND_TIME);
    OWNED tallies = PyDict_New();
    const Adding adding = {totals, tallies, known, field(log, "as_rank") == NULL};
    FOR_EACH(line, tallies ? field(log, "lines") : NULL) {
        TEXT_SCOPE;
        PyObject *object = item_at(line, LOG_NUMBERS), *sentence = field(object, "unseen");
        job.has_refused |= field_is_true(object, "is_refusal");
        if ((field(object, "event") != NULL && add_event(&adding, line) < 0) ||
            (sentence != NULL && add_unseen(totals, Py_NewRef(sentence)) < 0)) {
            return -1;
        }
    }
    if (tallies == NULL || !log_is_running(log) || field_is_true(log, "is_helper")) {
        return tallies ? 0 : -1;
    }
    const char *who = adding.is_child ? text_format("process %ld", field_number(log, "pid"))
                                      : text_format("rank %ld", field_number(log, "as_rank"));
    const char *name = field(log, "name") ? text_format(" (%s)", text_of(field(log, "name"))) : "";
    return add_unseen(totals, string_from(text_format("the rest of %s%s, which was still running", who, name)));
}

/* Adds to the count under a command's digest, and returns the sum. */
static long count_command(PyObject *counts, PyObject *command, long change) {
    PyObject *digest = field(command, "launch"), *before = PyDict_GetItem(counts, digest);
    long count = (before ? PyLong_AsLong(before) : 0) + change;
    OWNED after = PyLong_FromLong(count);
    return after != NULL && PyDict_SetItem(counts, digest, after) == 0 ? count : 0;
}

/* Names each Python command that was started more often than it joined. */
static int note_absent_commands(CauseTotals *totals, PyObject *logs) {
    OWNED joined = PyDict_New();
    FOR_EACH(log, joined ? logs : NULL) {
        if (field(log, "launch") != NULL) {
            (void)count_command(joined, log, 1);
        }
    }
    FOR_EACH(log, joined ? logs : NULL) {
        FOR_EACH(line, field(log, "lines")) {
            PyObject *command = item_at(line, LOG_NUMBERS);
            if (field(command, "launch") != NULL && count_command(joined, command, -1) < 0 &&
                add_unseen(totals, PyUnicode_FromFormat("the child process `%S`, which did not load sotdb",
                                                        field(command, "name"))) < 0) {
                return -1;
            }
        }
    }
    return PyErr_Occurred() ? -1 : 0;
}

static int note_absent_ranks(CauseTotals *totals, PyObject *logs) {
    long absent = rank_count() - 1;
    FOR_EACH(log, logs) {
        absent -= field(log, "as_rank") != NULL;
    }
    if (absent <= 0) {
        return 0;
    }
    const char *remedy = rank_is_one_of_all()
                             ? "for ranks under another launcher or on another machine, set SOTDB_JOB_FOLDER to a "
                               "folder that all of them share"
                             : "--rank all gives one report for all";
    return add_unseen(totals, string_from(text_format("%ld of the %d ranks; %s", absent, rank_count(), remedy)));
}

int job_gather(CauseTotals *cause_totals) {
    if (copy_session(cause_totals) < 0) {
        return -1;
    }
    if (!job.is_root) {
        return 0;
    }
    OWNED logs = logs_read();
    if (logs == NULL) {
        return add_unseen(cause_totals, string_from(text_format("the other processes: %s", take_error())));
    }
    OWNED known = index_tallies(cause_totals->causes);
    FOR_EACH(log, logs) {
        if (known == NULL || add_log(cause_totals, known, log) < 0) {
            return -1;
        }
    }
    if (check_settings.is_on && cause_totals->elsewhere.processes > 0 &&
        add_unseen(cause_totals, string_from("wrong results in other processes, unless they are forks of this one")) <
            0) {
        return -1;
    }
    return note_absent_commands(cause_totals, logs) < 0 ? -1 : note_absent_ranks(cause_totals, logs);
}

void job_totals_clear(CauseTotals *cause_totals) {
    cause_totals_clear(cause_totals);
    Py_CLEAR(cause_totals->unseen);
}

bool job_has_captured(void) {
    CauseTotals totals;
    (void)job_gather(&totals);
    PyErr_Clear();
    bool has_captured = totals.calls > 0 || length_of(totals.graphs) > 0;
    job_totals_clear(&totals);
    return has_captured;
}

bool job_has_refused(void) {
    CauseTotals totals;
    (void)job_gather(&totals);
    PyErr_Clear();
    job_totals_clear(&totals);
    return job.has_refused;
}
