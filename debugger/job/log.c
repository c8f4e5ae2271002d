#include "debugger/job/log.h"

#include "debugger/session/rank.h"
#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/support/json.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/journal.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/stat.h>

#define LOG_SUFFIX ".log"

typedef struct {
    int file; /* -1 until the log is opened. */
    bool is_following, has_failed;
    PyObject *charged; /* A list of the causes whose costs have changed since they were written, or NULL. */
    off_t size;
    PyObject *offsets; /* The offset of each event's line, by its cause and, for a consequence, its key. */
    long numbers[LOG_NUMBERS];
    double graph_seconds;
} Log;

static Log own = {.file = -1};
static CauseTotals own_totals;

static int write_at(off_t offset, const char *text) {
    ssize_t length = (ssize_t)strlen(text), written = pwrite(own.file, text, length, offset);
    return written == length ? 0 : fail("%s", strerror(written < 0 ? errno : ENOSPC));
}

static const char *numbers_text(const long *numbers) {
    Buffer text = {0};
    for (int index = 0; index < LOG_NUMBERS; index++) {
        buffer_format(&text, "%c%19ld", index == 0 ? '[' : ',', numbers[index]);
    }
    return buffer_temporary(&text);
}

static int append(const long *numbers, PyObject *object) {
    OWNED json = json_text(object, JSON_COMPACT);
    if (json == NULL) {
        return -1;
    }
    const char *line = text_format("%s,%s]\n", numbers_text(numbers), bytes_of(json));
    off_t offset = own.size;
    own.size += (off_t)strlen(line);
    return write_at(offset, line);
}

bool log_folder_is_private(void) {
    struct stat status;
    return lstat(job.folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

static PyObject *describe_process(Start start) {
    OWNED facts = start == STARTED_BY_COMMAND ? launch_of(PySys_GetObject("orig_argv")) : PyDict_New();
    if (field_set(facts, "pid", PyLong_FromLong(getpid())) < 0 ||
        field_set(facts, "as_rank", number_or_none(start == STARTED_AS_RANK ? rank_own() : -1)) < 0 ||
        field_set(facts, "is_helper", call_python("sotdb._job.processes", "is_helper", "")) < 0) {
        return NULL;
    }
    return Py_NewRef(facts);
}

int log_open(Start start) {
    if (mkdir(job.folder, S_IRWXU) < 0 && errno != EEXIST) {
        return fail("cannot make %s: %s", job.folder, strerror(errno));
    }
    if (!log_folder_is_private()) {
        return fail("%s is not a private folder of this user", job.folder);
    }
    OWNED facts = describe_process(start);
    if (facts == NULL) {
        return -1;
    }
    OWNED_TEXT path = text_copy(text_format("%s/%d-XXXXXX" LOG_SUFFIX, job.folder, job.rank));
    own.file = mkostemps(path, sizeof LOG_SUFFIX - 1, O_CLOEXEC);
    if (own.file < 0) {
        return fail("cannot write in %s: %s", job.folder, strerror(errno));
    }
    (void)fcntl(own.file, F_SETLK, &(struct flock){.l_type = F_WRLCK});
    return append(own.numbers, facts);
}

/* Tells the user of the pending error, once. The program runs on. */
static void give_up(void) {
    own.has_failed = true;
    complain("sotdb: the report will lack what process %d meets: %s", (int)getpid(), take_error());
}

static bool is_ready(void) {
    if (own.file < 0 && !own.has_failed) {
        own.has_failed = kill(job.root, 0) < 0 && errno == ESRCH; /* Nobody would read the log, or remove it. */
        if (!own.has_failed && log_open(STARTED_BY_FORK) < 0) {
            give_up();
        }
    }
    return !own.has_failed;
}

void log_add(PyObject *object) {
    OWNED owned = object;
    if (is_ready() && append((long[LOG_NUMBERS]){0}, object) < 0) {
        give_up();
    }
}

/* Rewrites the numbers of the line that has `name`, or adds the line. */
static int write_event(PyObject *name, const long *numbers, const EventRecord *event) {
    if (name == NULL || (own.offsets == NULL && (own.offsets = PyDict_New()) == NULL)) {
        return -1;
    }
    long offset = number_of(PyDict_GetItem(own.offsets, name));
    if (offset >= 0) {
        return write_at(offset, numbers_text(numbers));
    }
    OWNED object = Py_BuildValue("{sNslsN}", "event", struct_to_data(event, IN_EXPORT | IN_REPORT), "cause",
                                 event->cause, "rank", number_or_none(rank_in_job()));
    OWNED end = object ? PyLong_FromLong(own.size) : NULL;
    return end == NULL || PyDict_SetItem(own.offsets, name, end) < 0 ? -1 : append(numbers, object);
}

/* `event` is the one that has just been counted for the cause, or NULL. */
static int write_cause(PyObject *cause, const EventRecord *event) {
    const CauseTally *tally = own_totals.causes ? AS(CauseTally, PyDict_GetItem(own_totals.causes, cause)) : NULL;
    if (tally == NULL) { /* Only the process from which this one was forked has met the cause. */
        return 0;
    }
    if (event != NULL && event->consequence) {
        OWNED key = journal_consequence_key(event);
        OWNED name = key ? PyTuple_Pack(2, cause, key) : NULL;
        long numbers[LOG_NUMBERS] = {[ROW_COUNT] = name ? number_of(PyDict_GetItem(tally->repeats, key)) : 0};
        return write_event(name, numbers, event);
    }
    long numbers[LOG_NUMBERS] = {[ROW_COUNT] = tally->count,
                                 [ROW_CACHED_COUNT] = tally->cached_count,
                                 [ROW_GRAPHS] = tally->graphs,
                                 [ROW_TIME] = (long)(tally->seconds * MICROSECONDS),
                                 [ROW_IS_FATAL] = tally->fatal};
    return write_event(cause, numbers, tally->first);
}

/* Takes the graphs out of the totals, since a member makes no report of its own from them. */
static int write_process(void) {
    OWNED graphs = own_totals.graphs;
    OWNED charged = own.charged;
    own_totals.graphs = own.charged = NULL;
    Py_CLEAR(own_totals.timeline);
    FOR_EACH(cause, charged) {
        if (write_cause(cause, NULL) < 0) {
            return -1;
        }
    }
    FOR_EACH(entry, graphs) {
        OWNED summary = graph_entry_part(entry, GRAPH_SUMMARY);
        if (summary == NULL) {
            return -1;
        }
        own.numbers[PROCESS_GRAPHS]++;
        own.numbers[PROCESS_OPERATIONS] += Py_MAX(field_number(summary, "operations"), 0);
        own.graph_seconds += field_real(summary, "seconds");
    }
    double seconds = Py_MAX(own.graph_seconds + own_totals.costs[COST_DISCARDED], own_totals.costs[COST_SECONDS]);
    own.numbers[PROCESS_CALLS] = own_totals.calls;
    own.numbers[PROCESS_TIME] = (long)ceil(seconds * MICROSECONDS);
    own.numbers[PROCESS_BACKEND_TIME] = (long)(own_totals.costs[COST_BACKEND] * MICROSECONDS);
    return write_at(0, numbers_text(own.numbers));
}

/* A member hears of translation as the trace writer does, and passes each report on to it. */
static const TraceSink *writer;

static void hear_event(Target *target, const EventRecord *event, PyObject *subject) {
    writer->event(target, event, subject);
    OWNED cause = own.is_following && is_ready() ? PyLong_FromLong(event->cause) : NULL;
    if (cause != NULL && write_cause(cause, event) < 0) {
        give_up();
    }
}

static void hear_charge(long cause, CostKind kind, double amount) {
    writer->charge(cause, kind, amount);
    if (own.is_following && cause != 0) {
        own.charged = own.charged ? own.charged : PyList_New(0);
        (void)list_add(own.charged, PyLong_FromLong(cause));
    }
}

static void hear_end(Target *target) {
    writer->ended(target);
    if (own.is_following && is_ready() && write_process() < 0) {
        give_up();
    }
}

static void listen_before_writer(void) {
    static TraceSink sink;
    if (writer == NULL) {
        writer = session.sink;
        sink = *writer;
        sink.event = hear_event;
        sink.charge = hear_charge;
        sink.ended = hear_end;
        session.sink = &sink;
    }
}

/* The objects that a fork inherits are left to leak, since no Python may run here. */
void log_leave_journal(void) {
    if (own.file >= 0) {
        close(own.file);
    }
    own = (Log){.file = -1};
    journal_close(&own_totals);
}

void log_follow_journal(void) {
    log_leave_journal();
    listen_before_writer();
    own.is_following = true;
    own_totals = (CauseTotals){0};
    journal_open(&own_totals);
}

void log_mark_ended(void) {
    own.numbers[PROCESS_HAS_ENDED] = true;
    if (own.file >= 0 && !own.has_failed && write_at(0, numbers_text(own.numbers)) < 0) {
        give_up();
    }
}

/* A new list of the lines of a log that are complete. */
static PyObject *read_lines(FILE *file) {
    OWNED lines = PyList_New(0);
    OWNED_TEXT line = NULL;
    size_t capacity = 0;
    for (ssize_t length; lines != NULL && (length = getline(&line, &capacity, file)) > 0 && line[length - 1] == '\n';) {
        OWNED text = PyBytes_FromStringAndSize(line, length);
        if (text == NULL || list_add(lines, json_data(text)) < 0) {
            PyErr_Clear(); /* Another thread of the process has yet to write an earlier line. */
            break;
        }
    }
    return Py_XNewRef(lines);
}

static int read_log(PyObject *logs, const char *path) {
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return fail("cannot read %s: %s", path, strerror(errno));
    }
    struct flock lock = {.l_type = F_RDLCK};
    bool is_alive = fcntl(fileno(file), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    OWNED lines = read_lines(file);
    (void)fclose(file);
    PyObject *first = item_at(lines, 0), *facts = item_at(first, LOG_NUMBERS);
    if (facts == NULL) { /* The process has only just made the file. */
        return lines ? 0 : -1;
    }
    if (field_set(facts, "numbers", PyList_GetSlice(first, 0, LOG_NUMBERS)) < 0 ||
        field_set(facts, "is_alive", PyBool_FromLong(is_alive)) < 0 ||
        field_set(facts, "lines", PyList_GetSlice(lines, 1, length_of(lines))) < 0) {
        return -1;
    }
    return PyList_Append(logs, facts);
}

PyObject *logs_read(void) {
    OWNED logs = PyList_New(0);
    DIR *folder = logs && job.folder && log_folder_is_private() ? opendir(job.folder) : NULL;
    int status = logs ? 0 : -1;
    for (const struct dirent *entry; folder != NULL && status == 0 && (entry = readdir(folder)) != NULL;) {
        TEXT_SCOPE;
        status =
            text_ends(entry->d_name, LOG_SUFFIX) ? read_log(logs, text_format("%s/%s", job.folder, entry->d_name)) : 0;
    }
    if (folder != NULL) {
        closedir(folder);
    }
    return status < 0 ? NULL : Py_NewRef(logs);
}

bool log_is_running(PyObject *log) {
    return field_is_true(log, "is_alive") && number_of(item_at(field(log, "numbers"), PROCESS_HAS_ENDED)) == 0;
}
