/* debugger/support/old_output.h: keeps an earlier run's output from passing for that of a run which is killed.
 *
 * While the program runs, the old file waits as NAME.PID.old and an empty file has its name. If the program opens
 * either for reading, the old file was one of its inputs: it is put back at once, and is protected from then on. */
#pragma once

/* Does nothing unless `path`, which is absolute, leads to a regular file. Returns -1 with an error set on failure. */
int old_output_set_aside(const char *path);

/* Deletes the old file. If that file has turned out to be protected, puts it back and returns -1 with an error set. */
int old_output_discard(void);

/* Puts the old file back, for a run that never began. */
void old_output_put_back(void);
