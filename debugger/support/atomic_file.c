#include "debugger/support/atomic_file.h"

#include "debugger/support/errors.h"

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

static int begin_unchecked(AtomicFile *atomic_file, const char *path, bool is_private) {
    *atomic_file = (AtomicFile){0};
    struct stat status;
    bool exists = lstat(path, &status) == 0;
    bool is_replaced = !exists || (stat(path, &status) == 0 && S_ISREG(status.st_mode) && !path_is_descriptor(path));
    char *resolved = exists && is_replaced ? realpath(path, NULL) : NULL;
    atomic_file->name = text_copy(path);
    atomic_file->path = resolved ? resolved : text_copy(path);
    const char *temporary = is_replaced ? text_format("%s.%d.tmp", atomic_file->path, (int)getpid()) : NULL;
    mode_t mode = is_private ? 0600 : 0666;
    atomic_file->file = temporary ? open_for_writing(temporary, O_EXCL, mode) : open_for_writing(path, O_TRUNC, mode);
    atomic_file->temporary = atomic_file->file ? text_copy(temporary) : NULL;
    if (atomic_file->file == NULL ||
        (exists && is_replaced && !is_private && fchmod(fileno(atomic_file->file), status.st_mode & 0777) < 0)) {
        (void)cannot_write(path);
        atomic_file_abandon(atomic_file);
        return -1;
    }
    return 0;
}

static int begin(AtomicFile *atomic_file, const char *path, bool is_private) {
    *atomic_file = (AtomicFile){0};
    return check_writable(path) < 0 ? -1 : begin_unchecked(atomic_file, path, is_private);
}

int atomic_file_begin(AtomicFile *atomic_file, const char *path) {
    return begin(atomic_file, path, false);
}

int atomic_file_begin_source(AtomicFile *atomic_file, const char *path) {
    int status = begin_unchecked(atomic_file, path, false);
    atomic_file->is_source = true;
    return status;
}

int atomic_file_begin_private(AtomicFile *atomic_file, const char *path) {
    return begin(atomic_file, path, true);
}

void atomic_file_abandon(AtomicFile *atomic_file) {
    if (atomic_file->file != NULL) {
        (void)fclose(atomic_file->file);
    }
    if (atomic_file->temporary != NULL) {
        (void)unlink(atomic_file->temporary);
    }
    free(atomic_file->name);
    free(atomic_file->path);
    free(atomic_file->temporary);
    *atomic_file = (AtomicFile){0};
}

int atomic_file_finish(AtomicFile *atomic_file) {
    bool written = fflush(atomic_file->file) == 0 && !ferror(atomic_file->file);
    written = fclose(atomic_file->file) == 0 && written;
    atomic_file->file = NULL;
    /* The file may have become an input since it was begun. */
    if (written && !atomic_file->is_source && check_unprotected(atomic_file->path, atomic_file->name) < 0) {
        atomic_file_abandon(atomic_file);
        return -1;
    }
    if (!written || (atomic_file->temporary != NULL && rename(atomic_file->temporary, atomic_file->path) < 0)) {
        (void)cannot_write(atomic_file->name);
        atomic_file_abandon(atomic_file);
        return -1;
    }
    free(atomic_file->temporary);
    atomic_file->temporary = NULL;
    atomic_file_abandon(atomic_file);
    return 0;
}

int write_file(const char *path, PyObject *text) {
    AtomicFile atomic_file;
    if (atomic_file_begin(&atomic_file, path) < 0) {
        return -1;
    }
    (void)fputs(bytes_of(text), atomic_file.file);
    return atomic_file_finish(&atomic_file);
}
