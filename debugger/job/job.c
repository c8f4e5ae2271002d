#include "debugger/job/job.h"

#include "debugger/job/log.h"
#include "debugger/session/rank.h"
#include "debugger/session/session.h"
#include "debugger/session/steps.h"
#include "debugger/support/console.h"
#include "debugger/support/input.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "translator/translator.h"

#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <sys/random.h>
#include <time.h>

#define JOB_VARIABLE "SOTDB_JOB"
#define FOLDER_VARIABLE "SOTDB_JOB_FOLDER"

/* How many seconds the root waits for others: after a failure, when they may be waiting for the root; for a rank that
 * has not started; and for a rank or a worker that is running. */
enum { AFTER_FAILURE = 2, FOR_A_START = 20, FOR_AN_END = 300, FOR_WORKERS = 60, POLLS_A_SECOND = 20 };

Job job;

static const char *variable(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : otherwise;
}

/* What the ranks of one launch share, and no other launch has. On one machine, that includes their launcher. */
static const char *launch_identity(void) {
    static const char *const names[] = {"WORLD_SIZE",   "MASTER_ADDR",         "MASTER_PORT",
                                        "SLURM_JOB_ID", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"};
    Buffer identity = {0};
    buffer_format(&identity, "%d %d", (int)geteuid(), variable(FOLDER_VARIABLE, NULL) ? 0 : (int)getppid());
    for (size_t index = 0; index < COUNT_OF(names); index++) {
        buffer_format(&identity, " %s", variable(names[index], ""));
    }
    return buffer_temporary(&identity);
}

static int choose_folder(void) {
    uint64_t chance;
    if (getrandom(&chance, sizeof chance, 0) < 0) {
        return fail("cannot name a temporary folder: %s", strerror(errno));
    }
    OWNED digest = digest_of(view_of(rank_is_one_of_all() ? launch_identity() : text_format("%" PRIu64, chance)));
    const char *parent = variable(FOLDER_VARIABLE, variable("TMPDIR", "/tmp"));
    OWNED absolute = digest ? call_python("os.path", "abspath", "N", string_from(parent)) : NULL;
    job.folder = absolute ? text_copy(text_format("%s/sotdb-job-%.16s", bytes_of(absolute), bytes_of(digest))) : NULL;
    return absolute ? 0 : -1;
}

static void remove_logs(const char *prefix) {
    DIR *folder = log_folder_is_private() ? opendir(job.folder) : NULL;
    if (folder == NULL) {
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        if (text_starts(entry->d_name, prefix)) {
            (void)unlinkat(dirfd(folder), entry->d_name, 0);
        }
    }
    closedir(folder);
}

/* A fork that the debugger makes for a trial is no part of the program. */
static void join_after_fork(void) {
    job.is_root = false;
    steps_inherit(steps_limit(), job.root);
    if (control_is_inside()) {
        log_leave_journal();
    } else {
        log_follow_journal();
    }
}

static int watch_children(void) {
    static bool is_watching;
    if (is_watching) {
        return 0;
    }
    is_watching = true;
    pthread_atfork(NULL, NULL, join_after_fork);
    return launches_watch();
}

static int export_settings(bool native, PyObject *captures) {
    OWNED settings = Py_BuildValue("{sNsisisOsOsisO}", "folder", string_from(job.folder), "root", (int)job.root, "rank",
                                   job.rank, "native", native ? Py_True : Py_False, "captures", or_none(captures),
                                   "steps", steps_limit(), "trace_only", session.skips_backends ? Py_True : Py_False);
    OWNED text = json_text(settings, JSON_COMPACT);
    OWNED variables = text ? python_attribute("os", "environ") : NULL;
    return variables ? PyMapping_SetItemString(variables, JOB_VARIABLE, text) : -1;
}

int job_begin(bool native, PyObject *captures) {
    job.root = getpid();
    job.rank = rank_own();
    job.is_root = rank_is_chosen();
    if (steps_take_charge() < 0) {
        return -1;
    }
    if (!job.is_root && !rank_is_one_of_all()) {
        return 0;
    }
    if (choose_folder() < 0 || export_settings(native, captures) < 0 || watch_children() < 0) {
        return -1;
    }
    remove_logs(text_format("%d-", job.rank)); /* Those of a run that was killed. */
    if (job.is_root) {
        return atexit(job_end) == 0 ? 0 : fail("cannot register an exit handler");
    }
    log_follow_journal();
    control_refresh();
    return log_open(STARTED_AS_RANK);
}

static int join(PyObject *settings, bool reports_alone) {
    job.folder = text_copy(bytes_of(field(settings, "folder")));
    job.rank = (int)field_number(settings, "rank");
    if (reports_alone) {
        int status = log_open(STARTED_BY_COMMAND);
        log_mark_ended();
        log_leave_journal();
        return status;
    }
    session.skips_backends = backend_settings.skipped = field_is_true(settings, "trace_only");
    steps_inherit((int)field_number(settings, "steps"), job.root);
    log_follow_journal();
    control_refresh();
    return log_open(STARTED_BY_COMMAND) < 0 || watch_children() < 0 ? -1 : control_load_adapters();
}

PyObject *job_join(PyObject *module, PyObject *arguments) {
    TEXT_SCOPE;
    PyObject *text;
    int reports_alone;
    if (!PyArg_ParseTuple(arguments, "Up", &text, &reports_alone)) {
        return NULL;
    }
    OWNED settings = json_data(text);
    PyErr_Clear();
    job.root = (pid_t)field_number(settings, "root");
    if (job.root <= 0 || job.root == getpid() || field(settings, "folder") == NULL || kill(job.root, 0) < 0) {
        Py_RETURN_NONE;
    }
    if (join(settings, reports_alone) < 0) {
        complain("sotdb: the report will lack what process %d meets: %s", (int)getpid(), take_error());
        log_leave_journal();
        Py_RETURN_NONE;
    }
    return Py_NewRef(reports_alone ? Py_None : settings);
}

/* How many more seconds the other ranks deserve, from the root's end. */
static int patience_for_ranks(void) {
    OWNED logs = logs_read();
    int started = 1;
    FOR_EACH(log, logs) {
        if (field(log, "as_rank") != NULL && log_is_running(log)) {
            return FOR_AN_END;
        }
        started += field(log, "as_rank") != NULL;
    }
    PyErr_Clear();
    return started < (variable(FOLDER_VARIABLE, NULL) ? rank_count() : rank_count_here()) ? FOR_A_START : 0;
}

static void wait_for_ranks(int most_seconds) {
    for (int polls = 0; polls < Py_MIN(patience_for_ranks(), most_seconds) * POLLS_A_SECOND; polls++) {
        if (polls == AFTER_FAILURE * POLLS_A_SECOND) {
            complain("sotdb: waiting for the other ranks; Ctrl-C gives the report so far.");
        }
        OWNED slept = call_python("time", "sleep", "d", 1.0 / POLLS_A_SECOND);
        if (slept == NULL) {
            return;
        }
    }
}

void job_conclude(int status) {
    static bool has_concluded;
    if (job.folder == NULL || job.root != getpid() || has_concluded) {
        return;
    }
    has_concluded = true;
    OWNED running = call_python("sotdb._job.processes", "join_workers", "i", status ? AFTER_FAILURE : FOR_WORKERS);
    PyErr_Clear();
    FOR_EACH(process, running) {
        job_note_unseen(text_format("the rest of process %ld, which was still running", number_of(process)));
    }
    if (!job.is_root) {
        log_mark_ended();
    } else if (rank_is_one_of_all()) {
        wait_for_ranks(status ? AFTER_FAILURE : FOR_AN_END);
        PyErr_Clear();
    }
}

void job_end(void) {
    if (job.is_root && job.folder != NULL) {
        remove_logs("");
        (void)rmdir(job.folder);
    }
}

bool job_is_on(void) {
    return job.folder != NULL;
}

static void note_unseen(const char *what, bool is_refusal) {
    if (job.folder != NULL && !job.is_root) {
        log_add(Py_BuildValue("{sNsO}", "unseen", string_from(what), "is_refusal", is_refusal ? Py_True : Py_False));
        return;
    }
    job.unseen = job.unseen ? job.unseen : PyList_New(0);
    if (list_add(job.unseen, string_from(what)) < 0) {
        PyErr_Clear();
    }
}

void job_note_unseen(const char *what) {
    note_unseen(what, false);
}

void job_note_refusal(const char *what) {
    job.has_refused = true;
    note_unseen(what, true);
}
