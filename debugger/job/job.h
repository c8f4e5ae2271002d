/* debugger/job/job.h: one report for all the processes of a program.
 *
 * A *job* is the process that reports, called the *root*, and its *members*: the Python processes that descend from it
 * and, under `--rank all`, the other ranks with theirs. A fork becomes a member as it starts. A new interpreter finds
 * the job's settings in the variable SOTDB_JOB, and joins as `site` imports sotdb.
 *
 * A pool kills its workers, and a worker ends by `os._exit`, so a member never waits for its end to speak. It keeps a
 * log up to date (log.h) in the job's private folder, and the root adds the logs to its own totals for each report. The
 * folder is made by whoever first needs it, so a program of one process writes nothing. */
#pragma once

#include "debugger/target/journal.h"

/* Makes this process the root, or a member if it is another rank under `--rank all`. `native` and `captures`, a list of
 * str or NULL, are options that members take over. Returns -1 with an error set. */
int job_begin(bool native, PyObject *captures);

/* `_core.join_job(settings, reports_alone)`: makes a new interpreter a member. Gives the settings as a dict, or None if
 * the job is over. A process that reports alone, as another sotdb command does, only says that it has started. */
PyObject *job_join(PyObject *module, PyObject *arguments);

/* The program has ended with `status`. The root waits for the members that have work left; a member says it has none.
 */
void job_conclude(int status);

/* Removes the job's folder, if this is the root. */
void job_end(void);

/* Fills in the totals of the session and all the members so far, with what was not seen. The caller clears them, even
 * after a failure, which gives -1 with an error set. (gather.c) */
int job_gather(CauseTotals *cause_totals);
void job_totals_clear(CauseTotals *cause_totals);

/* Has the report say that it lacks the causes of `what`, a noun phrase. */
void job_note_unseen(const char *what);

/* Like job_note_unseen(), for a translator that sotdb cannot follow at all. */
void job_note_refusal(const char *what);

/* Whether any process of the job has noted a refusal. The command must then not end as if the program were clean. */
bool job_has_refused(void);

/* Whether any process of the job has called a compiled function. */
bool job_has_captured(void);

/* Whether this process belongs to a program that the sotdb command runs. */
bool job_is_on(void);
