#include "debugger/code/masked_source.h"

#include "debugger/support/memory.h"
#include "debugger/support/secrets.h"
#include "vm/table.h"

/* A secret may span lines, or be given its name on another line than the one that is quoted. */
void source_learn_secrets(SourceFile *file) {
    static WordTable learned; /* A file -> the address of its lines, which a recording may replace. */
    if (source_line_count(file) == 0 || table_get(&learned, (uintptr_t)file) == (uintptr_t)file->lines) {
        return;
    }
    (void)table_put(&learned, (uintptr_t)file, (uintptr_t)file->lines);
    TEXT_SCOPE;
    Buffer text = {0};
    FOR_EACH(line, file->lines) {
        buffer_add(&text, bytes_of(line));
    }
    secrets_learn_text(view_in(&text), TEXT_IS_SOURCE);
    free(text.bytes);
}

PyObject *source_masked_line(SourceFile *file, int line) {
    source_learn_secrets(file);
    PyObject *masked = secrets_mask_string(source_raw_line(file, line), TEXT_IS_SOURCE);
    PyErr_Clear();
    return masked;
}
