
#include "debugger/trace/read/slice_reader.h"

#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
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

int slice_reader_open(SliceReader *slice_reader, const char *folder) {
    *slice_reader = (SliceReader){.folder = text_copy(folder), .file = -1};
    DIR *entries = opendir(folder);
    if (entries == NULL) {
        return fail("cannot read %s: %s", folder, strerror(errno));
    }
    for (const struct dirent *entry; (entry = readdir(entries)) != NULL;) {
        uint64_t number;
        struct stat status;
        if (is_slice_name(entry->d_name, &number) && fstatat(dirfd(entries), entry->d_name, &status, 0) == 0 &&
            S_ISREG(status.st_mode)) {
            *GROW(slice_reader->slices) = (SliceFile){.number = number, .size = (uint64_t)status.st_size};
            protect_file(text_format("%s/%s", folder, entry->d_name), "the recording's slice");
        }
    }
    closedir(entries);
    if (slice_reader->slices.count == 0) {
        return fail("%s holds no slices of a recording", folder);
    }
    qsort(slice_reader->slices.items, slice_reader->slices.count, sizeof(SliceFile), compare_slices);
    for (uint32_t index = 0; index < slice_reader->slices.count; index++) {
        slice_reader->slices.items[index].start = slice_reader->size;
        slice_reader->size += slice_reader->slices.items[index].size;
    }
    return 0;
}

void slice_reader_close(SliceReader *slice_reader) {
    if (slice_reader->folder != NULL && slice_reader->file >= 0) {
        close(slice_reader->file);
    }
    free(slice_reader->folder);
    free(slice_reader->slices.items);
    free(slice_reader->window.bytes);
}

const SliceFile *slice_reader_slice_at(const SliceReader *slice_reader, uint64_t offset) {
    uint32_t low = 0, high = slice_reader->slices.count - 1;
    while (low < high) {
        uint32_t middle = low + (high - low + 1) / 2;
        if (slice_reader->slices.items[middle].start <= offset) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return &slice_reader->slices.items[low];
}

/* Reads at most to the end of one slice, and returns how many bytes that gave. */
static size_t read_from_slice(SliceReader *slice_reader, char *bytes, uint64_t offset, size_t length) {
    TEXT_SCOPE;
    const SliceFile *slice = slice_reader_slice_at(slice_reader, offset);
    if (slice_reader->file < 0 || slice_reader->open_slice != slice - slice_reader->slices.items) {
        if (slice_reader->file >= 0) {
            close(slice_reader->file);
        }
        const char *path = text_format("%s/%llu" SLICE_SUFFIX, slice_reader->folder, (unsigned long long)slice->number);
        slice_reader->file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        slice_reader->open_slice = (uint32_t)(slice - slice_reader->slices.items);
    }
    length = Py_MIN(length, slice->start + slice->size - offset);
    size_t done = 0;
    for (ssize_t count = 1; done < length && (count > 0 || (count < 0 && errno == EINTR)); done += Py_MAX(count, 0)) {
        count = pread(slice_reader->file, bytes + done, length - done, (off_t)(offset - slice->start + done));
    }
    memset(bytes + done, 0, length - done);
    return length;
}

const uint8_t *slice_reader_read(SliceReader *slice_reader, uint64_t offset, size_t length) {
    if (slice_reader->folder == NULL) {
        return slice_reader->memory + offset;
    }
    Buffer *window = &slice_reader->window;
    if (window->bytes == NULL || offset < slice_reader->window_start ||
        offset + length > slice_reader->window_start + window->length) {
        /* Reads far ahead only while the reading is sequential; after a jump, another jump is likely. */
        bool reads_on = offset >= slice_reader->window_start && offset <= slice_reader->window_start + window->length;
        window->length = Py_MIN(length + (reads_on ? READ_AHEAD : READ_AHEAD / 32), slice_reader->size - offset);
        if (window->length >= window->capacity) {
            window->capacity = window->length + 1;
            window->bytes = reallocate(window->bytes, window->capacity, 1);
        }
        slice_reader->window_start = offset;
        for (size_t done = 0; done < window->length;) {
            done += read_from_slice(slice_reader, window->bytes + done, offset + done, window->length - done);
        }
    }
    return (uint8_t *)window->bytes + (offset - slice_reader->window_start);
}
