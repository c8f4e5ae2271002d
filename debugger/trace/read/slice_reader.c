/* debugger/trace/read/slice_reader.c: reads the slices of a stream as one run of bytes. */
#include "debugger/trace/read/reader.h"

#include "debugger/support/protected.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

enum { READ_AHEAD = 16 << 10, LONGEST_SLICE_NUMBER = 15 };

void *vector_grow(void **items, uint32_t *count, uint32_t *capacity, size_t size) {
    if (*count == *capacity) {
        *capacity += *capacity / 2 + 16;
        *items = reallocate(*items, *capacity, size);
    }
    return memset((char *)*items + (*count)++ * size, 0, size);
}

bool is_slice_name(const char *name, uint64_t *number) {
    size_t digits = strspn(name, "0123456789");
    *number = strtoull(name, NULL, 10);
    return digits > 0 && digits <= LONGEST_SLICE_NUMBER && (name[0] != '0' || digits == 1) &&
           strcmp(name + digits, SLICE_SUFFIX) == 0;
}

static int compare_slices(const void *left, const void *right) {
    const SliceFile *first = left, *second = right;
    return (first->number > second->number) - (first->number < second->number);
}

int reel_open(Reel *reel, const char *folder) {
    *reel = (Reel){.folder = text_copy(folder), .file = -1};
    DIR *entries = opendir(folder);
    if (entries == NULL) {
        return fail("cannot read %s: %s", folder, strerror(errno));
    }
    for (const struct dirent *entry; (entry = readdir(entries)) != NULL;) {
        uint64_t number;
        struct stat status;
        if (is_slice_name(entry->d_name, &number) && fstatat(dirfd(entries), entry->d_name, &status, 0) == 0 &&
            S_ISREG(status.st_mode)) {
            *GROW(reel->slices) = (SliceFile){.number = number, .size = (uint64_t)status.st_size};
            protect_file(text_format("%s/%s", folder, entry->d_name), "the recording's slice");
        }
    }
    closedir(entries);
    if (reel->slices.count == 0) {
        return fail("%s holds no slices of a recording", folder);
    }
    qsort(reel->slices.items, reel->slices.count, sizeof(SliceFile), compare_slices);
    for (uint32_t index = 0; index < reel->slices.count; index++) {
        reel->slices.items[index].start = reel->size;
        reel->size += reel->slices.items[index].size;
    }
    return 0;
}

void reel_close(Reel *reel) {
    if (reel->folder != NULL && reel->file >= 0) {
        close(reel->file);
    }
    free(reel->folder);
    free(reel->slices.items);
    free(reel->window.bytes);
}

const SliceFile *reel_slice_at(const Reel *reel, uint64_t offset) {
    uint32_t low = 0, high = reel->slices.count - 1;
    while (low < high) {
        uint32_t middle = low + (high - low + 1) / 2;
        if (reel->slices.items[middle].start <= offset) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return &reel->slices.items[low];
}

/* Reads up to the end of one slice, and returns how far that is. */
static size_t read_from_slice(Reel *reel, char *bytes, uint64_t offset, size_t length) {
    TEXT_SCOPE;
    const SliceFile *slice = reel_slice_at(reel, offset);
    if (reel->file < 0 || reel->open_slice != slice - reel->slices.items) {
        if (reel->file >= 0) {
            close(reel->file);
        }
        const char *path = text_format("%s/%llu" SLICE_SUFFIX, reel->folder, (unsigned long long)slice->number);
        reel->file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        reel->open_slice = (uint32_t)(slice - reel->slices.items);
    }
    length = Py_MIN(length, slice->start + slice->size - offset);
    size_t done = 0;
    for (ssize_t count = 1; done < length && (count > 0 || (count < 0 && errno == EINTR)); done += Py_MAX(count, 0)) {
        count = pread(reel->file, bytes + done, length - done, (off_t)(offset - slice->start + done));
    }
    memset(bytes + done, 0, length - done);
    return length;
}

const uint8_t *reel_read(Reel *reel, uint64_t offset, size_t length) {
    if (reel->folder == NULL) {
        return reel->memory + offset;
    }
    Buffer *window = &reel->window;
    if (window->bytes == NULL || offset < reel->window_start || offset + length > reel->window_start + window->length) {
        /* The catalog reads on from here if it has read on to here, and otherwise is likely to jump again. */
        bool reads_on = offset >= reel->window_start && offset <= reel->window_start + window->length;
        window->length = Py_MIN(length + (reads_on ? READ_AHEAD : READ_AHEAD / 32), reel->size - offset);
        if (window->length >= window->capacity) {
            window->capacity = window->length + 1;
            window->bytes = reallocate(window->bytes, window->capacity, 1);
        }
        reel->window_start = offset;
        for (size_t done = 0; done < window->length;) {
            done += read_from_slice(reel, window->bytes + done, offset + done, window->length - done);
        }
    }
    return (uint8_t *)window->bytes + (offset - reel->window_start);
}
