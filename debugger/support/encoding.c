#include "debugger/support/encoding.h"

#include "debugger/support/pydata.h"

const char *encoding_of(const char *head, size_t length) {
    OWNED name = call_python("json", "detect_encoding", "y#", head, (Py_ssize_t)Py_MIN(length, 4U));
    if (name == NULL) {
        return NULL;
    }
    /* Nobody saves UTF-32 without a mark, but a log that was emptied while it was being written starts with NULs. */
    return text_starts(bytes_of(name), "utf-32-") ? "utf-8" : bytes_of(name);
}
