/* debugger/trace/write/secrets.c: keeps secrets out of the stream that is being written.
 *
 * Each text is masked as it is written, so the writer learns from a frame, a container or an instruction before it
 * writes their values. Still, a string may get its telling name only after it has been written under an innocent one.
 * So a process that has learned a secret since its stream began cleans the stream as it exits. If it is killed first,
 * the name and the string are still tied to each other in the stream, and `collect` and `export` mask the string. */
#include "debugger/trace/read/masking.h"
#include "debugger/trace/write/stream.h"

bool scribe_masks(void) {
    return spool.folder != NULL;
}

Slice scribe_mask(Slice text, TextKind kind) {
    static Buffer storage;
    return scribe_masks() ? secrets_mask(text, kind, &storage) : text;
}

void scribe_learn(PyObject *name, PyObject *value, int depth) {
    if (scribe_masks()) {
        secrets_learn_value(name, value, depth);
    }
}

void scribe_clean(void) {
    TEXT_SCOPE;
    if (scribe_stream.open && scribe_masks() && take_turn()) {
        secrets_learn_main();
        OWNED_TEXT folder = text_copy(spool.folder);
        if (secrets_count() > scribe_stream.first_secrets) {
            scribe_close();
            if (stream_clean(folder) < 0) {
                complain("sotdb: the recording may hold a secret, which 'sotdb collect' masks: %s", take_error());
            }
        }
        scribe_leave();
    }
}

static PyObject *clean_at_exit(PyObject *self, PyObject *unused) {
    scribe_clean();
    Py_RETURN_NONE;
}

/* Exit handlers run last to first, so the program's own are still recorded. */
int scribe_clean_at_exit(void) {
    static PyMethodDef definition = {"clean_at_exit", clean_at_exit, METH_NOARGS, NULL};
    OWNED registered = call_python("atexit", "register", "N", PyCFunction_New(&definition, NULL));
    return registered ? 0 : -1;
}
