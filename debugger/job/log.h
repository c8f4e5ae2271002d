/* debugger/job/log.h: the file in which one process of a job keeps what it has met.
 *
 * Each line is a JSON array of LOG_NUMBERS numbers and then an object. The numbers have a fixed width and are rewritten
 * in place, so a log grows with the number of causes and not with the length of the run. The first line is about the
 * process. The object of each other line has one of these keys:
 *
 *     "event"    the first event of a cause or of a consequence, with its "cause" and "rank"
 *     "launch"   the digest of a Python command that the process started, with its "name"
 *     "unseen"   a sentence, with "is_refusal" as job_note_refusal() sets it
 *
 * A process holds a lock on its log for as long as it lives. */
#pragma once

#include "debugger/support/text.h"

/* The numbers of the first line, and those of an event's. Times are in microseconds. */
enum { PROCESS_CALLS, PROCESS_GRAPHS, PROCESS_OPERATIONS, PROCESS_TIME, PROCESS_BACKEND_TIME, PROCESS_HAS_ENDED };
enum { ROW_COUNT, ROW_CACHED_COUNT, ROW_GRAPHS, ROW_TIME, ROW_IS_FATAL };
enum { LOG_NUMBERS = 6, MICROSECONDS = 1000000 };

typedef struct {
    char *folder; /* NULL outside a job. */
    pid_t root;   /* The process whose end is the job's. For another rank and its descendants, that rank. */
    int rank;     /* Of that process. The name of each log beneath it starts with this number. */
    bool is_root;
    PyObject *unseen; /* In the root, a list of what job_note_unseen() was given; or NULL. */
    bool has_refused; /* Whether job_note_refusal() was called here, or in a member whose log has been read. */
} Job;
extern Job job;

/* How a process came to be a member. */
typedef enum { STARTED_BY_FORK, STARTED_BY_COMMAND, STARTED_AS_RANK } Start;

/* Makes this process's log now; otherwise that waits until there is something to write. Returns -1 with an error set.
 */
int log_open(Start start);

/* The folder of several ranks has a name that others can guess, so one that somebody else made is never used. */
bool log_folder_is_private(void);

/* Both let go of the log so far. The first has all that the journal counts from now on written to a new one. They are
 * safe in the child of a fork. */
void log_follow_journal(void);
void log_leave_journal(void);

/* Adds a line with this object, which is stolen. */
void log_add(PyObject *object);

void log_mark_ended(void);

/* A new list with a dict for each log in the folder: the object of its first line, with "numbers", "is_alive" and the
 * other "lines". NULL with an error set on failure. */
PyObject *logs_read(void);

/* Whether the process of one of those logs may yet meet more. */
bool log_is_running(PyObject *log);

/* Has each Python command that the program starts written to the log, so that one which never joins can be named.
 * (launches.c) */
int launches_watch(void);

/* A new dict with the "launch" and "name" of a Python command, which is a list of words. */
PyObject *launch_of(PyObject *words);
