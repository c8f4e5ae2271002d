#include "debugger/support/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>

static int cannot_write(const char *path) {
    return fail("cannot write %s: %s", path, strerror(errno));
}

int check_writable(const char *path) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    const char *slash = strrchr(path, '/');
    const char *folder = slash ? text_format("%.*s", (int)(slash + 1 - path), path) : ".";
    if (exists && S_ISDIR(status.st_mode)) {
        errno = EISDIR;
    } else if (access(exists ? path : folder, W_OK) == 0) {
        return check_unprotected(path, path);
    }
    return cannot_write(path);
}

bool path_is_descriptor(const char *path) {
    return text_starts(path, "/dev/std") || text_starts(path, "/dev/fd/") || text_starts(path, "/proc/");
}

static FILE *open_for_writing(const char *path, int flags, mode_t mode) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, mode);
    return descriptor < 0 ? NULL : fdopen(descriptor, "w");
}

static int begin(Draft *draft, const char *path, bool is_private) {
    *draft = (Draft){0};
    if (check_writable(path) < 0) {
        return -1;
    }
    struct stat status;
    bool exists = lstat(path, &status) == 0;
    bool is_replaced = !exists || (stat(path, &status) == 0 && S_ISREG(status.st_mode) && !path_is_descriptor(path));
    char *resolved = exists && is_replaced ? realpath(path, NULL) : NULL;
    draft->name = text_copy(path);
    draft->path = resolved ? resolved : text_copy(path);
    const char *temporary = is_replaced ? text_format("%s.%d.tmp", draft->path, (int)getpid()) : NULL;
    mode_t mode = is_private ? 0600 : 0666;
    draft->file = temporary ? open_for_writing(temporary, O_EXCL, mode) : open_for_writing(path, O_TRUNC, mode);
    draft->temporary = draft->file ? text_copy(temporary) : NULL;
    if (draft->file == NULL ||
        (exists && is_replaced && !is_private && fchmod(fileno(draft->file), status.st_mode & 0777) < 0)) {
        (void)cannot_write(path);
        draft_abandon(draft);
        return -1;
    }
    return 0;
}

int draft_begin(Draft *draft, const char *path) {
    return begin(draft, path, false);
}

int draft_begin_private(Draft *draft, const char *path) {
    return begin(draft, path, true);
}

void draft_abandon(Draft *draft) {
    if (draft->file != NULL) {
        (void)fclose(draft->file);
    }
    if (draft->temporary != NULL) {
        (void)unlink(draft->temporary);
    }
    free(draft->name);
    free(draft->path);
    free(draft->temporary);
    *draft = (Draft){0};
}

int draft_finish(Draft *draft) {
    bool written = fflush(draft->file) == 0 && !ferror(draft->file);
    written = fclose(draft->file) == 0 && written;
    draft->file = NULL;
    if (written && check_unprotected(draft->path, draft->name) < 0) { /* More may have been read since the beginning. */
        draft_abandon(draft);
        return -1;
    }
    if (!written || (draft->temporary != NULL && rename(draft->temporary, draft->path) < 0)) {
        (void)cannot_write(draft->name);
        draft_abandon(draft);
        return -1;
    }
    free(draft->temporary);
    draft->temporary = NULL;
    draft_abandon(draft);
    return 0;
}

int write_file(const char *path, PyObject *text) {
    Draft draft;
    if (draft_begin(&draft, path) < 0) {
        return -1;
    }
    (void)fputs(bytes_of(text), draft.file);
    return draft_finish(&draft);
}
