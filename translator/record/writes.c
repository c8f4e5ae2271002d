/* translator/record/writes.c: writes to outside objects become effects.
 *
 * A container keeps its items as they were before its first write, in case the segment goes on to open it. */
#include "translator/record/visits.h"
#include "vm/references.h"

bool builder_will_write(Recorder *recorder, PyObject *target, const Access *place) {
    SegmentBuilder *builder = builder_of(recorder);
    if (library_is_shared(target)) {
        executor_break(builder->executor, REASON_SHARED_STATE_WRITE, NULL, NULL);
        return false;
    }
    /* The value may be a variable, which nothing would then take out of the target again. */
    if (builder->failure != REASON_NONE) {
        executor_boundary(builder->executor);
        return false;
    }
    Register number = register_of(builder, target);
    if (number == 0) {
        return true;
    }
    builder->writes++;
    if (is_container(target) && !node_at(builder, number)->opened) {
        bool odd_key = place != NULL && place->kind == ACCESS_ITEM && !is_constant(place->key);
        if (odd_key || node_at(builder, number)->measured) {
            open_for_good(builder, target);
        } else if (!node_at(builder, number)->written) {
            PyObject *contents = entry_items(builder, target);
            contents = contents == NULL && is_retracing(builder) ? NULL : builder_made(builder, contents);
            node_at(builder, number)->contents = contents;
        }
    }
    Access write = place == NULL ? (Access){0} : as_write(place);
    bool is_new_place = place != NULL && find_visit(builder, &write, number) == NULL;
    if (is_mutable_container(target)) {
        shadow_will_write(builder, number, is_new_place ? place : NULL);
    }
    node_at(builder, number)->written = true;
    if (builder->failure != REASON_NONE && is_retracing(builder)) {
        executor_boundary(builder->executor);
        return false;
    }
    return true;
}

static PyObject *arguments_of(SegmentBuilder *builder, const Call *call) {
    PyObject *arguments = builder_made(builder, PyTuple_New(call_size(call)));
    for (Py_ssize_t i = 0; arguments != NULL && i < call_size(call); i++) {
        PyTuple_SET_ITEM(arguments, i, Py_NewRef(call->arguments[i]));
    }
    return arguments;
}

/* Adds the effect of a write. `visit` is that of the place, or NULL if the whole container is changed. */
static void add_effect(SegmentBuilder *builder, Register target, Visit *visit, const Call *call, Effect made) {
    PyObject *arguments = arguments_of(builder, call);
    if (arguments == NULL) {
        return;
    }
    builder->writes++;
    uint32_t settled = Py_MAX(node_at(builder, target)->last_whole_effect, builder->flushed_effects);
    bool is_store = wrapped_function(call->callable) != NULL && call->count == 3;
    Effect *earlier = visit != NULL && visit->effect > settled ? &builder->effects.items[visit->effect - 1] : NULL;
    /* Only the last of an epoch's stores to one place is kept, so that the values in between can die. */
    if (is_store && earlier != NULL && earlier->callable == call->callable) {
        earlier->site = site_of(builder->executor->frame);
        note_replaced_effect(builder, visit->effect - 1);
        PyTuple_SetItem(earlier->arguments, 2, Py_NewRef(call->arguments[2]));
        Py_DECREF(arguments);
        return;
    }
    Effect *effect = APPEND(builder, builder->effects);
    if (effect == NULL) {
        Py_DECREF(arguments);
        return;
    }
    *effect = (Effect){Py_NewRef(call->callable),
                       arguments,
                       Py_XNewRef(call->keywords),
                       made.token,
                       made.container,
                       .site = site_of(builder->executor->frame)};
    *(visit != NULL ? &visit->effect : &node_at(builder, target)->last_whole_effect) = builder->effects.count;
}

/* A write to a cell, a slot or a context variable. A retrace leaves it out, since the replay has made it. */
static PyObject *write_field(SegmentBuilder *builder, const Access *place, const Call *call) {
    Handover *handover = &builder->handover;
    if (!is_retracing(builder)) {
        PyObject *result = call_run(call);
        builder->must_cut |= result == NULL;
        return result;
    }
    bool gives_token = place->kind == ACCESS_CONTEXT &&
                       PyUnicode_CompareWithASCIIString(PyDescr_NAME(call->callable), "set") == 0 &&
                       handover->next_token < PyList_GET_SIZE(handover->tokens);
    return Py_NewRef(gives_token ? PyList_GET_ITEM(handover->tokens, handover->next_token++) : Py_None);
}

/* A token's node has what the variable gave before it was set, which a reset brings back. */
static void note_reset(SegmentBuilder *builder, Visit *visit, PyObject *token) {
    OWNED before = PyObject_GetAttrString(token, "old_value");
    OWNED missing = PyObject_GetAttrString((PyObject *)&PyContextToken_Type, "MISSING");
    if (before == NULL || missing == NULL) {
        builder_made(builder, NULL);
    }
    visit->is_unset = before == missing;
    Py_XSETREF(visit->used, Py_XNewRef(node_at(builder, register_of(builder, token))->contents));
}

PyObject *builder_write(Recorder *recorder, PyObject *target, const Access *place, const Call *call) {
    SegmentBuilder *builder = builder_of(recorder);
    Register number = register_of(builder, target);
    bool changes_items = place == NULL || place->kind == ACCESS_ITEM;
    bool is_context = !changes_items && place->kind == ACCESS_CONTEXT;
    OWNED before = is_context ? builder_read(recorder, place) : NULL;
    PyObject *result = changes_items ? shadow_write(builder, number, call) : write_field(builder, place, call);
    if (result == NULL || number == 0) {
        return result;
    }
    Effect made = {.container = changes_items ? number : 0};
    if (is_context && result != Py_None && (made.token = add_node(builder, NODE_TOKEN, result, 0)) != 0) {
        node_at(builder, made.token)->contents = Py_XNewRef(before);
    }
    Access write = place == NULL ? (Access){0} : as_write(place);
    Visit *visit = place == NULL ? NULL : find_or_add_visit(builder, &write, number);
    add_effect(builder, number, visit, call, made);
    if (visit == NULL) {
        return result;
    }
    visit->epoch = builder->epoch;
    if (is_context && result == Py_None) {
        note_reset(builder, visit, call->arguments[1]);
    } else if (!changes_items) {
        bool has_value = call->count == (is_context ? 2 : 3);
        visit->is_unset = false;
        Py_XSETREF(visit->used, has_value ? Py_NewRef(call->arguments[call->count - 1]) : NULL);
    }
    return result;
}
