#include "debugger/support/old_output.h"

#include "debugger/support/atomic_file.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#include <fcntl.h>
#include <sys/stat.h>

static struct {
    char *place;
    char *aside; /* NULL when nothing waits. */
} old_output;

static void end_wait(void) {
    free(old_output.aside);
    old_output.aside = NULL;
}

void old_output_put_back(void) {
    if (old_output.aside != NULL) {
        (void)rename(old_output.aside, old_output.place);
    }
    end_wait();
}

/* An audit hook, which sees the program open the old file. The event's arguments are the path, mode and flags. */
static int notice_reading(const char *event, PyObject *arguments, void *unused) {
    if (old_output.aside == NULL || strcmp(event, "open") != 0 ||
        (number_of(item_at(arguments, 2)) & (O_WRONLY | O_TRUNC)) != 0) {
        return 0;
    }
    TEXT_SCOPE;
    PyObject *name = item_at(arguments, 0);
    const char *path = PyUnicode_Check(name) ? bytes_of(name) : PyBytes_Check(name) ? PyBytes_AS_STRING(name) : "";
    if (are_one_file(path, old_output.place) || are_one_file(path, old_output.aside)) {
        old_output_put_back();
        protect_file(old_output.place, "the program's input");
    }
    return 0;
}

int old_output_set_aside(const char *path) {
    struct stat status;
    if (path_is_descriptor(path) || stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
        (old_output.place = realpath(path, NULL)) == NULL) {
        return 0;
    }
    const char *name = text_format("%s.%d.old", old_output.place, (int)getpid());
    if (rename(old_output.place, name) < 0) {
        return fail("cannot write %s: %s", path, strerror(errno));
    }
    old_output.aside = text_copy(name);
    int empty = open(old_output.place, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (empty >= 0) {
        (void)fchmod(empty, status.st_mode & 0777);
        close(empty);
    }
    return PySys_AddAuditHook(notice_reading, NULL);
}

int old_output_discard(void) {
    if (old_output.aside == NULL) {
        return 0;
    }
    OWNED_TEXT old = old_output.aside;
    old_output.aside = NULL; /* The check itself may read the file. */
    if (check_unprotected(old_output.place, old_output.place) < 0 || check_unprotected(old, old_output.place) < 0) {
        (void)rename(old, old_output.place);
        return -1;
    }
    if (unlink(old) < 0 && errno == ENOENT) { /* A forked child has put the file back, in order to read it. */
        protect_file(old_output.place, "the program's input");
    }
    return 0;
}
