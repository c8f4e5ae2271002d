/* translator/record/writes.c: writes to outside objects become effects.
 *
 * A container keeps its items as they were before its first write, in case the segment goes on to open it. */
#include "translator/record/visits.h"

bool recording_will_write(Recorder *recorder, PyObject *target, const Access *place) {
    Recording *recording = recording_of(recorder);
    if (library_is_shared(target)) {
        executor_break(recording->executor, REASON_SHARED_STATE_WRITE, NULL, NULL);
        return false;
    }
    /* The value may be a variable, which nothing would then take out of the target again. */
    if (recording->failure != REASON_NONE && !is_catching_up(recording)) {
        executor_boundary(recording->executor);
        return false;
    }
    Register number = register_of(recording, target);
    if (number == 0 || recording->failure != REASON_NONE) {
        return true;
    }
    recording->writes++;
    if (is_container(target) && !node_at(recording, number)->opened) {
        bool odd_key = place != NULL && place->kind == ACCESS_ITEM && !is_constant(place->key);
        if (odd_key || node_at(recording, number)->measured) {
            open_for_good(recording, target);
        } else if (!node_at(recording, number)->written) {
            PyObject *contents = recording_made(recording, access_fetch(&(Access){ACCESS_CONTENTS, target}));
            node_at(recording, number)->contents = contents;
        }
    }
    node_at(recording, number)->written = true;
    Access write = place == NULL ? (Access){0} : as_write(place);
    if (place != NULL && find_visit(recording, &write, number) == NULL) {
        add_visit(recording, &write, number);
    }
    return true;
}

static PyObject *arguments_of(Recording *recording, const Call *call) {
    PyObject *arguments = recording_made(recording, PyTuple_New(call_size(call)));
    for (Py_ssize_t i = 0; arguments != NULL && i < call_size(call); i++) {
        PyTuple_SET_ITEM(arguments, i, Py_NewRef(call->arguments[i]));
    }
    return arguments;
}

void recording_wrote(Recorder *recorder, const Call *call, const Access *place, PyObject *result) {
    Recording *recording = recording_of(recorder);
    PyObject *arguments = arguments_of(recording, call);
    if (arguments == NULL) {
        return;
    }
    recording->writes++;
    Register target = register_of(recording, place == NULL ? call->arguments[0] : place->owner);
    Access write = place == NULL ? (Access){0} : as_write(place);
    Visit *visit = place == NULL ? NULL : find_visit(recording, &write, target);
    bool is_store = wrapped_function(call->callable) != NULL && call->count == 3;
    Effect *earlier = visit != NULL && visit->effect > node_at(recording, target)->last_whole_effect
                          ? &recording->effects.items[visit->effect - 1]
                          : NULL;
    /* Only the last of a run of stores to one place is kept, so that the values in between can die. */
    if (is_store && earlier != NULL && earlier->callable == call->callable) {
        earlier->site = site_of(recording->executor->frame);
        bool is_first = recording->end_of_replaced == 0;
        recording->first_replaced = is_first ? visit->effect - 1 : Py_MIN(recording->first_replaced, visit->effect - 1);
        recording->end_of_replaced = Py_MAX(recording->end_of_replaced, visit->effect);
        PyTuple_SetItem(earlier->arguments, 2, Py_NewRef(call->arguments[2]));
        Py_DECREF(arguments);
        return;
    }
    Register token = PyContextToken_CheckExact(result) ? add_node(recording, NODE_TOKEN, result, 0) : 0;
    Effect *effect = APPEND(recording, recording->effects);
    if (effect == NULL) {
        Py_DECREF(arguments);
        return;
    }
    *effect = (Effect){Py_NewRef(call->callable), arguments, Py_XNewRef(call->keywords), token,
                       site_of(recording->executor->frame)};
    *(visit != NULL ? &visit->effect : &node_at(recording, target)->last_whole_effect) = recording->effects.count;
}
