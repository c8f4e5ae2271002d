/* debugger/trace/write/secrets.c: keeps secrets out of the stream that is being written.
 *
 * Each text is masked as it is written, so the writer looks for secrets in a frame, a container or an instruction
 * before it writes their values. Still, a string may get a telling name, such as `api_key`, only after it has been
 * written under an innocent one. So a process that has learned a secret cleans its stream as soon as no call is being
 * recorded, and as it exits. If the process is killed first, the stream still ties the name to the string, and
 * `collect` and `export` mask the string. */
#include "debugger/trace/write/secrets.h"

#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/write/stream.h"

/* A cleaning reads the whole stream. After this many, the stream must double before the next, so that a program which
 * makes a new token in every call costs time in proportion to its length. */
enum { PROMPT_CLEANINGS = 8 };

bool writer_masks(void) {
    return slice_writer.folder != NULL;
}

StringView writer_mask(StringView text, TextKind kind) {
    static Buffer storage;
    return writer_masks() ? secrets_mask(text, kind, &storage) : text;
}

void writer_learn(PyObject *name, PyObject *value, int depth) {
    if (writer_masks()) {
        secrets_learn_value(name, value, depth);
    }
}

void writer_clean_between_calls(void) {
    if (!writer_masks() || secrets_count() == writer_stream.masked_secrets || !writer_has_room() ||
        (writer_stream.cleanings >= PROMPT_CLEANINGS && slices_size() < 2 * writer_stream.cleaned_size)) {
        return;
    }
    slices_pause();
    if (writer_settings.clean_stream(slice_writer.folder) == 0) {
        writer_stream.masked_secrets = secrets_count();
    }
    writer_absorb(); /* A cleaning that fails is tried again, and the one at exit reports it. */
    slices_resume();
    writer_stream.cleanings++;
    writer_stream.cleaned_size = slices_size();
}

void writer_clean(void) {
    TEXT_SCOPE;
    if (writer_stream.open && writer_masks() && take_turn()) {
        secrets_learn_main();
        OWNED_TEXT folder = text_copy(slice_writer.folder);
        if (secrets_count() > writer_stream.masked_secrets) {
            writer_close();
            if (writer_settings.clean_stream(folder) < 0) {
                complain("sotdb: the recording may hold a secret, which 'sotdb collect' masks: %s", take_error());
            }
        }
        writer_leave();
    }
}

static PyObject *clean_at_exit(PyObject *self, PyObject *unused) {
    writer_clean();
    Py_RETURN_NONE;
}

/* Exit handlers run last to first, so the program's own are still recorded. */
int writer_clean_at_exit(void) {
    static PyMethodDef definition = {"clean_at_exit", clean_at_exit, METH_NOARGS, NULL};
    OWNED registered = call_python("atexit", "register", "N", PyCFunction_New(&definition, NULL));
    return registered ? 0 : -1;
}
