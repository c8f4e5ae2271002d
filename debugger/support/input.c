#include "debugger/support/input.h"

#include "debugger/support/encoding.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#include <fcntl.h>
#include <sys/stat.h>

/* A block stays in the processor's cache while it is hashed and parsed. */
enum { BLOCK_SIZE = 1 << 17, JSON_LIMIT = 32 << 20, ESCAPE_LIMIT = 256 };

static const struct {
    const char *magic, *module;
} compressions[] = {{"\x1f\x8b", "gzip"},
                    {"\xfd"
                     "7zXZ",
                     "lzma"},
                    {"BZh91AY", "bz2"}};

static bool file_starts(PyObject *file, const char *magic) {
    OWNED head = PyObject_CallMethod(file, "peek", "i", 8);
    PyErr_Clear(); /* The first read meets the same fault. */
    return head != NULL && text_starts(PyBytes_AS_STRING(head), magic);
}

/* Makes the file give UTF-8. A file that is in UTF-8 already is read as it lies, which is what makes a large log quick.
 */
static int recode(Input *input) {
    OWNED head = PyObject_CallMethod(input->file, "peek", "i", 4);
    PyErr_Clear(); /* The first read meets the same fault. */
    const char *encoding = head ? encoding_of(PyBytes_AS_STRING(head), PyBytes_GET_SIZE(head)) : "utf-8";
    if (encoding == NULL) {
        return -1;
    }
    input->has_mark = strcmp(encoding, "utf-8-sig") == 0;
    if (!text_starts(encoding, "utf-8")) {
        Py_SETREF(input->file, call_python("codecs", "EncodedFile", "Osss", input->file, "utf-8", encoding, "replace"));
    }
    return input->file ? 0 : -1;
}

int input_open(Input *input, const char *path) {
    *input = (Input){.limit = LLONG_MAX, .modified = time(NULL), .bytes = allocate(LINE_LIMIT + BLOCK_SIZE + 1, 1)};
    int descriptor =
        strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) < 0) {
        return fail("cannot read %s: %s", path, strerror(errno));
    }
    input->modified = S_ISREG(status.st_mode) ? status.st_mtime : input->modified;
    input->raw = S_ISDIR(status.st_mode) ? NULL : call_python("io", "open", "is", descriptor, "rb");
    if (input->raw == NULL) {
        close(descriptor);
        return PyErr_Occurred() ? -1 : fail("cannot read %s: %s", path, strerror(EISDIR));
    }
    input->file = Py_NewRef(input->raw);
    for (size_t index = 0; index < COUNT_OF(compressions); index++) {
        if (file_starts(input->raw, compressions[index].magic)) {
            Py_SETREF(input->file, call_python(compressions[index].module, "open", "O", input->raw));
        }
    }
    input->hash = input->file && recode(input) == 0 ? call_python("hashlib", "sha256", "") : NULL;
    return input->hash ? 0 : -1;
}

void input_close(Input *input) {
    PyObject *pending = PyErr_GetRaisedException();
    Py_XDECREF(input->file);
    Py_XDECREF(input->raw ? PyObject_CallMethod(input->raw, "close", NULL) : NULL);
    Py_XDECREF(input->raw);
    Py_XDECREF(input->hash);
    free(input->bytes);
    free(input->damage);
    *input = (Input){0};
    PyErr_SetRaisedException(pending);
}

/* Reads once from the underlying file, so that a damaged end does not lose the bytes before it. */
static Py_ssize_t read_block(Input *input, char *into, Py_ssize_t room) {
    if (PyObject_HasAttrString(input->file, "file_encoding")) { /* A character of UTF-16 may grow to four bytes. */
        OWNED bytes = PyObject_CallMethod(input->file, "read", "n", (Py_ssize_t)BLOCK_SIZE / 8);
        Py_ssize_t length = bytes ? Py_MIN(PyBytes_GET_SIZE(bytes), room) : -1;
        return length > 0 ? (memcpy(into, PyBytes_AS_STRING(bytes), length), length) : length;
    }
    OWNED view = PyMemoryView_FromMemory(into, room, PyBUF_WRITE);
    OWNED length = view ? PyObject_CallMethod(input->file, "readinto1", "O", view) : NULL;
    return length ? Py_MAX(number_of(length), 0) : -1;
}

/* Appends a block to the unconsumed bytes, of which there must be at most LINE_LIMIT. */
static int fill(Input *input) {
    memmove(input->bytes, input->bytes + input->start, input->end - input->start);
    input->end -= input->start;
    input->start = 0;
    char *into = input->bytes + input->end;
    Py_ssize_t room = (Py_ssize_t)Py_MIN(BLOCK_SIZE, input->limit - input->size);
    Py_ssize_t length = PyErr_CheckSignals() < 0 ? -1 : room > 0 ? read_block(input, into, room) : 0;
    if (length < 0 && (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError))) {
        return -1;
    }
    if (length <= 0) {
        input->damage = length < 0 ? text_copy(take_error()) : NULL;
        input->ended = true;
        return 0;
    }
    OWNED view = PyMemoryView_FromMemory(into, length, PyBUF_READ);
    OWNED hashed = view ? PyObject_CallMethod(input->hash, "update", "O", view) : NULL;
    if (input->size == 0 && input->has_mark) { /* The mark counts in the hash, but is no part of the text. */
        input->start = Py_MIN((size_t)length, sizeof u8"\ufeff" - 1);
    }
    input->end += length;
    input->size += length;
    return hashed ? 0 : -1;
}

int input_peek(Input *input, size_t length, StringView *bytes) {
    while (input->end - input->start < length && !input->ended) {
        if (fill(input) < 0) {
            return -1;
        }
    }
    *bytes = (StringView){input->bytes + input->start, Py_MIN(length, input->end - input->start)};
    return 0;
}

/* The length of a sequence that starts with ESC: a control sequence, a string such as a link or a CI system's time, or
 * a pair. */
static size_t escape_length(const char *text, size_t available) {
    size_t length = 2, limit = Py_MIN(available, ESCAPE_LIMIT);
    if (available < 2 || text[1] == '\n' || text[1] == '\r') {
        return 1;
    }
    if (text[1] == ']' || text[1] == '_') {
        while (length < limit && strchr("\a\033\n", text[length]) == NULL) {
            length++;
        }
        return length + (length < limit && text[length] == '\a');
    }
    if (text[1] != '[' && text[1] != '(') {
        return length;
    }
    while (length < limit && text[length] >= ' ' && text[length] < '@') {
        length++;
    }
    return length + (length < limit && text[length] >= '@');
}

/* Removes each NUL, escape sequence or carriage return, as `unwanted` says, and returns the new length. A carriage
 * return by itself becomes a line end. Each kind has its own pass, at the speed of memchr, and most logs need none. */
static size_t remove_all(char *text, size_t length, char unwanted) {
    char *end = text + length, *kept = memchr(text, unwanted, length), *next = kept;
    while (next != NULL && next < end) {
        if (unwanted == '\r' && (next + 1 == end || (next[1] != '\n' && next[1] != '\r'))) {
            *kept++ = '\n';
        }
        next += unwanted == '\033' ? escape_length(next, end - next) : 1;
        char *found = memchr(next, unwanted, end - next);
        size_t clean = (found ? found : end) - next;
        memmove(kept, next, clean);
        kept += clean;
        next += clean;
    }
    return kept ? (size_t)(kept - text) : length;
}

int input_take_lines(Input *input, StringView *lines) {
    size_t searched = 0, length;
    for (;;) {
        size_t available = input->end - input->start;
        const char *start = input->bytes + input->start, *last = memrchr(start + searched, '\n', available - searched);
        if (last == NULL && available >= LINE_LIMIT) {
            last = memrchr(start, '\r', available);
        }
        length = last ? (size_t)(last + 1 - start) : available;
        if (last != NULL || input->ended || available >= LINE_LIMIT) {
            break;
        }
        searched = input->size > 0 ? available : 0;
        if (fill(input) < 0) {
            return -1;
        }
    }
    char *text = input->bytes + input->start;
    input->start += length;
    *lines = (StringView){text, remove_all(text, remove_all(text, remove_all(text, length, '\0'), '\033'), '\r')};
    return length > 0;
}

PyObject *input_digest(Input *input) {
    return PyObject_CallMethod(input->hash, "hexdigest", NULL);
}

PyObject *digest_of(StringView bytes) {
    OWNED hash = call_python("hashlib", "sha256", "y#", bytes.start ? bytes.start : "", (Py_ssize_t)bytes.length);
    return hash ? PyObject_CallMethod(hash, "hexdigest", NULL) : NULL;
}

PyObject *input_json(Input *input, const char *name) {
    Buffer whole = {0};
    StringView block;
    while (whole.length <= JSON_LIMIT && input_peek(input, BLOCK_SIZE, &block) == 0 && block.length > 0) {
        buffer_add_view(&whole, block);
        input_skip(input, block.length);
    }
    size_t length = whole.length;
    OWNED_TEXT bytes = buffer_take(&whole);
    if (length > JSON_LIMIT) {
        set_error("%s: JSON must be smaller than %d MB", name, JSON_LIMIT >> 20);
    }
    return PyErr_Occurred() ? NULL : json_parse((StringView){bytes, length}, name);
}

PyObject *json_file_read(const char *path, const char *name, const char *what, int newest) {
    Input input;
    OWNED document = input_open(&input, path) < 0 ? NULL : input_json(&input, name);
    input_close(&input);
    return document == NULL || json_check_format(document, name, what, newest) < 0 ? NULL : Py_NewRef(document);
}
