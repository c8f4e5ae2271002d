#include "debugger/trace/write/slice_writer.h"

#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum {
    LEAST_GROWTH = 64 << 10,
    MOST_GROWTH = 256 << 10,
    SPARE_ROOM = 2 << 10,
    PAGE_OF_ZEROES = 4096,
    LEAST_PACKED = 256,
    PACKING_LEVEL = 5,
    LONGEST_DETAIL = 64 << 10, /* So that a record is still in the processor's cache when it is summed. */
    END_RECORD_ROOM = 160,     /* Always mapped beyond the room that is given out, for the END record. */
};

SliceWriter slice_writer;

static void slice_path(char path[PATH_MAX], uint64_t number) {
    (void)snprintf(path, PATH_MAX, "%s/%llu" SLICE_SUFFIX, slice_writer.folder, (unsigned long long)number);
}

/* Extends the file to `end`, and returns 0 or an error number. Writing zeroes brings the pages into memory in bulk, at
 * a third of what a fault for each page costs. */
static int extend_file(int file, off_t end) {
    static const char zeroes[PAGE_OF_ZEROES];
    struct stat status;
    if (fstat(file, &status) < 0) {
        return errno;
    }
    struct iovec parts[MOST_GROWTH / PAGE_OF_ZEROES];
    for (off_t size = status.st_size; size < end;) {
        int count = 0;
        for (off_t left = end - size; left > 0 && count < (int)COUNT_OF(parts); left -= PAGE_OF_ZEROES) {
            parts[count++] = (struct iovec){(void *)zeroes, Py_MIN(left, PAGE_OF_ZEROES)};
        }
        ssize_t written = pwritev(file, parts, count, size);
        if (written <= 0 && errno != EINTR) {
            return written == 0 ? ENOSPC : errno;
        }
        size += Py_MAX(written, 0);
    }
    return 0;
}

/* Maps the part of one slice that starts at this offset in the stream. Returns its length, or 0 with errno set. */
static size_t map_slice_part(uint8_t *place, uint64_t offset, size_t length) {
    char path[PATH_MAX];
    slice_path(path, offset / slice_writer.slice_size);
    off_t start = (off_t)(offset % slice_writer.slice_size);
    length = Py_MIN(length, slice_writer.slice_size - start);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    if (file < 0) {
        return 0;
    }
    int error = extend_file(file, start + (off_t)length);
    while (error == 0 && (error = posix_fallocate(file, start, (off_t)length)) == EINTR) {
        error = 0;
    }
    if (error == 0 && mmap(place, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, start) == MAP_FAILED) {
        error = errno;
    }
    close(file);
    errno = error;
    return error == 0 ? length : 0;
}

/* Maps `size` bytes of the stream, with the slices side by side so that a record can span them. Returns NULL with errno
 * set on failure. */
static uint8_t *map_window(uint64_t start, size_t size) {
    uint8_t *window = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t done = 0, length; window != MAP_FAILED && done < size; done += length) {
        if ((length = map_slice_part(window + done, start + done, size - done)) == 0) {
            int error = errno;
            munmap(window, size);
            errno = error;
            return NULL;
        }
    }
#ifdef MADV_POPULATE_WRITE
    if (window != MAP_FAILED) { /* One call costs much less than a fault for each page. */
        (void)madvise(window, size, MADV_POPULATE_WRITE);
    }
#endif
    return window == MAP_FAILED ? NULL : window;
}

static void release_window(void) {
    if (slice_writer.folder != NULL && !slice_writer.failed && slice_writer.window != NULL) {
        munmap(slice_writer.window, slice_writer.window_end - slice_writer.window);
    } else {
        free(slice_writer.window);
    }
    slice_writer.window = slice_writer.window_end = slice_writer.at = slice_writer.end = slice_writer.header = NULL;
}

/* Moves the window so that `size` more bytes fit. No record is open. */
static bool move_window(size_t size) {
    uint64_t offset = slices_size();
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), start = slice_writer.folder ? offset / page * page : 0;
    uint64_t end = offset + size + END_RECORD_ROOM;
    if (end > slice_writer.limit) {
        errno = EDQUOT;
        return false;
    }
    uint64_t growth = slice_writer.folder ? Py_MIN(Py_MAX(offset, LEAST_GROWTH), MOST_GROWTH) : offset + LEAST_GROWTH;
    uint8_t *window = NULL;
    size_t length = 0;
    for (int attempt = 0; attempt < 2 && window == NULL; attempt++, growth = 0) {
        length = (Py_MIN(end + growth, slice_writer.limit) - start + page - 1) / page * page;
        window = slice_writer.folder ? map_window(start, length) : realloc(slice_writer.window, length);
    }
    if (window == NULL) {
        return false;
    }
    if (slice_writer.folder != NULL) {
        release_window();
    }
    slice_writer.window = window;
    slice_writer.window_end = window + length;
    slice_writer.window_start = start;
    slice_writer.end = slice_writer.at = window + (offset - start);
    return true;
}

/* Writes a record's header. The first word is what makes the record exist, so it is stored last. */
static void put_header(uint8_t *header, RecordTag tag, size_t length, uint32_t count) {
    uint8_t made[HEADER_SIZE];
    uint64_t check = check_of_bytes(header + HEADER_SIZE, length);
    store_word(made, tag | (uint64_t)length << 8 | (uint64_t)count << 32);
    store_word(made + 8, check);
    store_word(header + 8, check | (uint64_t)check_of_bytes(made, HEADER_SIZE - 4) << 32);
    __atomic_signal_fence(__ATOMIC_RELEASE);
    memcpy(header, made, 8);
}

/* Replaces the open record's entries by their compressed form, or returns false. Only a SIGKILL during the microseconds
 * of the copy can lose them. */
static bool seal_packed(void) {
    uint8_t *fields = slice_writer.header + HEADER_SIZE;
    Py_ssize_t length = slice_writer.at - fields;
    if (length < LEAST_PACKED || length > LONGEST_PACKED) {
        return false;
    }
    PyObject *pending = PyErr_GetRaisedException();
    OWNED packed = call_python("zlib", "compress", "y#i", fields, length, PACKING_LEVEL);
    PyErr_SetRaisedException(pending);
    if (packed == NULL || PyBytes_GET_SIZE(packed) >= length) {
        return false;
    }
    store_word(slice_writer.header, RECORD_OPEN_DETAIL);
    __atomic_signal_fence(__ATOMIC_RELEASE);
    memset(fields, 0, length);
    memcpy(fields, PyBytes_AS_STRING(packed), PyBytes_GET_SIZE(packed));
    put_header(slice_writer.header, RECORD_PACKED_DETAIL, PyBytes_GET_SIZE(packed), slice_writer.count);
    slice_writer.at = fields + PyBytes_GET_SIZE(packed);
    slice_writer.saved += length - PyBytes_GET_SIZE(packed);
    return true;
}

void slices_seal(void) {
    if (slice_writer.header !=
        NULL) { /* The last entry may have scribbled where a reader will look for the next header. */
        memset(slice_writer.at, 0, HEADER_SIZE);
    }
    if (slice_writer.header != NULL && !slice_writer.failed && !(slice_writer.packs && seal_packed())) {
        put_header(slice_writer.header, RECORD_DETAIL, slice_writer.at - slice_writer.header - HEADER_SIZE,
                   slice_writer.count);
    }
    slice_writer.header = NULL;
    slice_writer.end = slice_writer.at;
}

/* Frees the disk space that is reserved after the stream. */
static void trim_files(void) {
    uint64_t size = slices_size(), last = size == 0 ? 0 : (size - 1) / slice_writer.slice_size;
    char path[PATH_MAX];
    slice_path(path, last);
    if (truncate(path, (off_t)(size - last * slice_writer.slice_size)) == 0) {
        do {
            slice_path(path, ++last);
        } while (unlink(path) == 0);
    }
}

static void end_stream(uint64_t time, const char *cause) {
    slice_writer.packs = false;
    slices_seal();
    if (slice_writer.window != NULL) {
        size_t length = strnlen(cause, END_RECORD_ROOM - HEADER_SIZE - 2 * LONGEST_NUMBER);
        uint8_t *text = put_number(put_number(slice_writer.at + HEADER_SIZE, time), length + 1);
        memcpy(text, cause, length);
        put_header(slice_writer.at, RECORD_END, text + length - slice_writer.at - HEADER_SIZE, 0);
        slice_writer.at = text + length;
    }
    if (slice_writer.folder != NULL) {
        trim_files();
    }
}

/* Makes room for `size` bytes. On failure, ends the stream and gives room in memory that nobody will read. */
static void find_room(size_t size) {
    if (!slice_writer.failed &&
        ((size_t)(slice_writer.window_end - slice_writer.at) >= size + END_RECORD_ROOM || move_window(size))) {
        return;
    }
    if (!slice_writer.failed) {
        bool is_at_cap = errno == EDQUOT && slices_size() + size + END_RECORD_ROOM > slice_writer.limit;
        const char *cause = is_at_cap ? "it reached its cap" : strerror(errno);
        if (slice_writer.folder != NULL) {
            complain("sotdb: the recording in %s stops here: %s. The program runs on.", slice_writer.folder, cause);
        }
        end_stream(0, cause);
        release_window();
        slice_writer.failed = true;
    }
    slice_writer.at = slice_writer.window = reallocate(slice_writer.window, size + END_RECORD_ROOM + LEAST_GROWTH, 1);
    slice_writer.window_end = slice_writer.window + size + END_RECORD_ROOM + LEAST_GROWTH;
    slice_writer.header = NULL;
}

void slices_make_room(size_t size) {
    bool must_move = (size_t)(slice_writer.window_end - slice_writer.at) < HEADER_SIZE + size + END_RECORD_ROOM;
    if (slice_writer.header != NULL && (must_move || slice_writer.at - slice_writer.header + size > LONGEST_DETAIL)) {
        slices_seal();
    }
    find_room(HEADER_SIZE + size);
    if (slice_writer.header == NULL) {
        slice_writer.header = slice_writer.at;
        slice_writer.at += HEADER_SIZE;
        slice_writer.count = 0;
        store_word(slice_writer.header + 8, CHECK_OF_OPEN_RECORD | (uint64_t)CHECK_OF_OPEN_RECORD << 32);
        slices_commit();
    }
    size_t room = (size_t)(slice_writer.window_end - slice_writer.at) - END_RECORD_ROOM;
    slice_writer.end = slice_writer.at + Py_MIN(room, size + SPARE_ROOM);
}

void slices_record(RecordTag tag, Buffer *fields) {
    size_t length = fields->length;
    fields->length = 0;
    slices_seal();
    if (length > LONGEST_RECORD) {
        return;
    }
    find_room(HEADER_SIZE + length);
    memcpy(slice_writer.at + HEADER_SIZE, fields->bytes, length);
    put_header(slice_writer.at, tag, length, 0);
    slice_writer.end = slice_writer.at += HEADER_SIZE + length;
}

void slices_take_back(size_t length) {
    if (!slice_writer.failed) {
        slice_writer.end = slice_writer.at -= HEADER_SIZE + length;
    }
}

void slices_open(const char *folder, uint64_t slice_size, uint64_t limit) {
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    slice_writer =
        (SliceWriter){.folder = text_copy(folder), .slice_size = (slice_size + page - 1) / page * page, .limit = limit};
    find_room(SIGNATURE_SIZE);
    store_word(slice_writer.at, load_word(STREAM_MAGIC));
    store_word(slice_writer.at + 8,
               RECORDING_FORMAT | (uint64_t)(uint16_t)~RECORDING_FORMAT << 16 | slice_writer.slice_size << 32);
    slice_writer.end = slice_writer.at += SIGNATURE_SIZE;
}

void slices_pause(void) {
    slices_seal();
    trim_files();
    release_window();
}

void slices_resume(void) {
    char path[PATH_MAX];
    struct stat status;
    slice_writer.window_start = 0;
    for (uint64_t number = 0; slice_path(path, number), stat(path, &status) == 0; number++) {
        slice_writer.window_start += (uint64_t)status.st_size;
    }
    find_room(0);
}

void slices_close(uint64_t time) {
    if (slice_writer.window != NULL && !slice_writer.failed) {
        end_stream(time, "");
    }
    slices_forget();
}

void slices_forget(void) {
    release_window();
    free(slice_writer.folder);
    slice_writer = (SliceWriter){0};
}
