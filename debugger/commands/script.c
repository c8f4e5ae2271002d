#include "debugger/commands/script.h"

#include "debugger/commands/commands.h"
#include "debugger/support/encoding.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/protected.h"
#include "debugger/support/pydata.h"

#include <fcntl.h>

enum { SCRIPT_SIZE_LIMIT = 16 << 20, SCRIPT_DEPTH_LIMIT = 32 };

static struct {
    PyObject *queue; /* A list of script lines, of which the next is last. */
    bool goes_back;
} scripts;

PyObject *script_line(const char *text, const char *file, int number, int depth) {
    return Py_BuildValue("(NNii)", string_from(text), string_from(file), number, depth);
}

static int read_bytes(const char *path, Buffer *contents) {
    int descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = descriptor < 0 ? -1 : 1;
    buffer_add(contents, "");
    while (length > 0 && contents->length <= SCRIPT_SIZE_LIMIT) {
        char block[1 << 14];
        length = read(descriptor, block, sizeof block);
        buffer_append(contents, block, length > 0 ? length : 0);
    }
    int cause = errno;
    if (descriptor >= 0) {
        close(descriptor);
    }
    if (length > 0) {
        return fail("%s is larger than the limit of %d MB for a script", path, SCRIPT_SIZE_LIMIT >> 20);
    }
    return length < 0 ? fail("cannot read %s: %s", path, strerror(cause)) : 0;
}

/* The file as UTF-8 with "\n" line ends. The caller frees it. */
static char *read_text(const char *path) {
    Buffer contents = {0};
    int status = read_bytes(path, &contents);
    size_t length = contents.length;
    OWNED_TEXT bytes = buffer_take(&contents);
    if (status < 0) {
        return NULL;
    }
    const char *encoding = encoding_of(bytes, length);
    OWNED text = encoding ? PyUnicode_Decode(bytes, (Py_ssize_t)length, encoding, "surrogateescape") : NULL;
    if (text == NULL || PyUnicode_FindChar(text, 0, 0, PY_SSIZE_T_MAX, 1) != -1) {
        set_error("%s:1: this is not a text file in UTF-8 or UTF-16", path);
        return NULL;
    }
    Buffer clean = {0};
    for (const char *next = bytes_of(text); *next != '\0'; next++) {
        bool starts_line = clean.length == 0 || clean.bytes[clean.length - 1] == '\n';
        if (starts_line && text_starts(next, "\xef\xbb\xbf")) { /* Files that were joined have marks inside. */
            next += 2;
        } else if (*next == '\r') {
            next += strspn(next + 1, "\r") * (next[strspn(next, "\r")] == '\n');
            buffer_add(&clean, next[1] == '\n' ? "" : "\n");
        } else if (*next != '\x1a' || next[1] != '\0') { /* The end-of-file mark of old DOS tools. */
            buffer_append(&clean, next, 1);
        }
    }
    return buffer_take(&clean);
}

static int check_format(const char *line, const char *path, int number) {
    static const char header[] = "# sotdb breakpoints, format ";
    if (text_starts(line, header) && strtol(line + strlen(header), NULL, 10) > BREAKPOINT_FILE_FORMAT) {
        return fail("%s:%d: this file has format %s, and needs a newer sotdb", path, number, line + strlen(header));
    }
    return 0;
}

/* A line with ordinary spaces in place of the no-break ones that word processors and web pages leave. */
static const char *plain_spaces(const char *line, size_t length) {
    Buffer text = {0};
    bool quoted = false;
    for (size_t index = 0; index < length; index++) {
        quoted |= line[index] == '"' || line[index] == '\'';
        bool no_break = !quoted && text_starts(line + index, "\xc2\xa0");
        buffer_append(&text, no_break ? " " : line + index, 1);
        index += no_break;
    }
    return text_trim(buffer_temporary(&text));
}

PyObject *script_read(const char *path, int depth) {
    if (depth > SCRIPT_DEPTH_LIMIT) {
        set_error("scripts nest more than %d deep; does %s source itself?", SCRIPT_DEPTH_LIMIT, path);
        return NULL;
    }
    OWNED_TEXT text = read_text(path);
    if (text == NULL) {
        return NULL;
    }
    const char *name = strcmp(path, "-") == 0 ? "<stdin>" : path;
    bool has_only_breakpoints = breakpoint_file_is_json(text) || text_starts(text, "# sotdb breakpoints,");
    protect_file(strcmp(path, "-") == 0 ? "/dev/stdin" : path,
                 has_only_breakpoints ? BREAKPOINT_FILE_ROLE : SCRIPT_ROLE);
    if (breakpoint_file_is_json(text)) {
        return breakpoint_file_parse(text, name, depth);
    }
    OWNED lines = PyList_New(0);
    int number = 1;
    for (const char *next = text; *next != '\0'; number++) {
        size_t length = strcspn(next, "\n");
        const char *line = plain_spaces(next, length);
        if (check_format(line, name, number) < 0 ||
            (line[0] != '\0' && line[0] != '#' && list_add(lines, script_line(line, name, number, depth)) < 0)) {
            return NULL;
        }
        next += length + (next[length] == '\n');
    }
    return Py_XNewRef(lines);
}

bool script_goes_back(void) {
    return scripts.goes_back;
}

int script_queue_first(PyObject *lines) {
    scripts.queue = scripts.queue ? scripts.queue : PyList_New(0);
    for (Py_ssize_t index = length_of(lines) - 1; index >= 0; index--) {
        scripts.goes_back =
            scripts.goes_back || command_may_go_back(text_of(item_at(item_at(lines, index), LINE_TEXT)));
        if (list_add(scripts.queue, Py_NewRef(item_at(lines, index))) < 0) {
            return -1;
        }
    }
    return 0;
}

PyObject *script_queue_take(void) {
    PyObject *line = Py_XNewRef(item_at(scripts.queue, length_of(scripts.queue) - 1));
    if (line != NULL) {
        (void)PySequence_DelItem(scripts.queue, length_of(scripts.queue) - 1);
    }
    return line;
}

long script_queue_clear(void) {
    long count = length_of(scripts.queue);
    Py_CLEAR(scripts.queue);
    return count;
}

const char *user_file_path(const char *variable, const char *fallback, const char *name) {
    const char *folder = getenv(variable), *home = getenv("HOME");
    if (folder != NULL && folder[0] == '/') {
        return text_format("%s/sotdb/%s", folder, name);
    }
    return home != NULL && home[0] == '/' ? text_format("%s/%s/sotdb/%s", home, fallback, name) : NULL;
}
