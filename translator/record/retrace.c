/* translator/record/retrace.c: the executor's second trip along the path of a replay that has handed over.
 *
 * A replay has no frames, and the executor cannot go on without them. To get them it *retraces*: it runs the
 * bytecode again from the segment's start, with a builder as usual. Each call into a library is not made, but given
 * the replay's result for it (see statements.c). An array that has died since is given as an empty placeholder,
 * which nothing looks into.
 *
 * The replay has made its operations and its effects, and other code may have run since, so the retrace leaves the
 * real heap alone. It takes reads from the replay's log, and writes to shadows.
 *
 * When the replay's last result is used up, the retrace returns to the real heap: its loops move to the real
 * containers, and each object that the replay had published takes the place of the copy that the executor has made
 * of it. From there the executor runs for real, and the segment that it builds can serve the new path next time. */
#include "translator/graph/rebuild.h"
#include "translator/record/visits.h"
#include "vm/generator.h"
#include "vm/references.h"

PyObject *entry_items(SegmentBuilder *builder, PyObject *container) {
    Access access = {ACCESS_CONTENTS, container};
    PyObject *items = NULL;
    if (!is_retracing(builder) || !is_mutable_container(container)) {
        return access_fetch(&access);
    }
    return read_log_find(&builder->handover.log, &access, &items) ? Py_XNewRef(items) : NULL;
}

PyObject *retrace_read(SegmentBuilder *builder, Register owner, const Access *access) {
    PyObject *value = NULL;
    if (!place_can_change(access)) {
        return access_fetch(access);
    }
    if (read_log_find(&builder->handover.log, access, &value) || access->kind == ACCESS_FINALIZER) {
        return Py_XNewRef(value);
    }
    /* The replay knew this item from having read them all. */
    OWNED items = reads_items(access->kind) ? entry_items(builder, access->owner) : NULL;
    const Shadow *shadow = items != NULL && !PyList_Check(access->owner) ? shadow_of(builder, owner) : NULL;
    Access same = *access;
    same.owner = shadow != NULL ? shadow->current : items != NULL && PyList_Check(access->owner) ? items : same.owner;
    return access_fetch(&same);
}

bool retrace_entry(const SegmentBuilder *builder, PyObject *dictionary, PyObject *key, PyObject **value) {
    return read_log_find(&builder->handover.log, &(Access){ACCESS_ITEM, dictionary, key}, value) ||
           read_log_find(&builder->handover.log, &(Access){ACCESS_MEMBERSHIP, dictionary, key}, value);
}

/* Gives each instance the class that is listed with it, and lists the one that it had. The executor takes an object's
 * class from the object itself, so this is the one change to the real heap that a retrace makes, and it is undone. */
static void exchange_classes(PyObject *reclassed) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(reclassed); i++) {
        PyObject **pair = PySequence_Fast_ITEMS(PyList_GET_ITEM(reclassed, i)), *class = pair[1];
        pair[1] = (PyObject *)Py_TYPE(pair[0]);
        Py_SET_TYPE(pair[0], (PyTypeObject *)class);
    }
}

void retrace_begin(SegmentBuilder *builder) {
    builder->recorder.retracing = true;
    builder->recorder.epoch = UINT32_MAX; /* No cached read is of this epoch, so each read comes to the builder. */
    exchange_classes(builder->handover.reclassed);
}

/* ---- Putting published objects in the place of their copies ---- */

typedef struct {
    SegmentBuilder *builder;
    WordTable originals; /* The address of a copy -> the published object. */
    WordTable seen;
    PyObject *pending; /* A list of the segment's own objects that may hold a copy. */
} Exchange;

static PyObject *original_of(const Exchange *exchange, PyObject *object) {
    return (PyObject *)table_get(&exchange->originals, (uintptr_t)object); // NOLINT(performance-no-int-to-ptr)
}

/* A visitproc. Objects from outside are passed over, since the retrace has stored nothing in them. */
static int search_later(PyObject *object, void *context) {
    Exchange *exchange = context;
    SegmentBuilder *builder = exchange->builder;
    const Node *node = node_at(builder, register_of(builder, object));
    bool is_own = node->kind == NODE_TEMPORARY && PyObject_IS_GC(object) && !PyType_Check(object) &&
                  !PyFrame_Check(object) && !is_permanent(object);
    if (is_own && table_get(&exchange->seen, (uintptr_t)object) == 0 &&
        builder_put(builder, &exchange->seen, (uintptr_t)object, true) &&
        PyList_Append(exchange->pending, object) < 0) {
        builder_made(builder, NULL);
    }
    return 0;
}

static void exchange_at(Exchange *exchange, PyObject **place) {
    PyObject *original = *place == NULL ? NULL : original_of(exchange, *place);
    if (original != NULL) {
        Py_SETREF(*place, Py_NewRef(original));
    } else if (*place != NULL) {
        search_later(*place, exchange);
    }
}

static void exchange_in_frame(Exchange *exchange, Frame *frame) {
    for (int i = 0; i < frame->top; i++) {
        if (frame->origins == NULL || frame->origins[i] == 0) {
            exchange_at(exchange, frame_slot(frame, i));
        }
    }
}

/* Empties a dict and fills it again, since a key that is exchanged has another hash and the dict must keep its
 * order. */
static bool refill(Exchange *exchange, PyObject *dictionary, PyObject *contents) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(contents); i++) {
        exchange_at(exchange, &PySequence_Fast_ITEMS(contents)[i]);
    }
    OWNED cleared =
        PyObject_CallMethod((PyObject *)class_builtin_base(Py_TYPE(dictionary)), "clear", "(O)", dictionary);
    OWNED filled = cleared ? PyObject_CallFunctionObjArgs(rebuilders[REBUILD_FILL], dictionary, contents, NULL) : NULL;
    return filled != NULL;
}

/* Exchanges the copies that a dict, a set or a deque holds. */
static bool exchange_items(Exchange *exchange, PyObject *container) {
    OWNED contents = access_fetch(&(Access){ACCESS_CONTENTS, container});
    bool is_done = contents != NULL;
    for (Py_ssize_t i = 0; is_done && i < PyTuple_GET_SIZE(contents); i++) {
        PyObject *item = PyTuple_GET_ITEM(contents, i), *original = original_of(exchange, item);
        if (original == NULL) {
            search_later(item, exchange);
        } else if (PySet_Check(container)) {
            is_done = PySet_Discard(container, item) >= 0 && PySet_Add(container, original) == 0;
        } else if (!PyDict_Check(container)) {
            is_done = TYPE(deque)->tp_as_sequence->sq_ass_item(container, i, original) == 0;
        } else if (i % 2 == 1) {
            is_done = PyDict_SetItem(container, PyTuple_GET_ITEM(contents, i - 1), original) == 0;
        } else {
            return refill(exchange, container, contents);
        }
    }
    return is_done;
}

/* Exchanges the copies in an object's own fixed part, as of a cell, a bound method, a view or an instance with
 * slots. */
static void exchange_fields(Exchange *exchange, PyObject *holder) {
    PyObject **end = (PyObject **)((char *)holder + Py_TYPE(holder)->tp_basicsize);
    for (PyObject **field = (PyObject **)(holder + 1); field + 1 <= end; field++) {
        PyObject *original = *field == NULL ? NULL : original_of(exchange, *field);
        /* Other iterators than a list's point into their container's table; see loops_leave_copies(). */
        if (original != NULL && (PyList_Check(original) || !iterator_draws_on(holder, *field))) {
            Py_SETREF(*field, Py_NewRef(original));
        }
    }
}

static void exchange_within(Exchange *exchange, PyObject *holder) {
    Generator *generator = generator_of(holder);
    if (generator != NULL) {
        exchange_in_frame(exchange, generator_frame(generator));
        return;
    }
    if (PyList_Check(holder) || PyTuple_Check(holder)) {
        for (Py_ssize_t i = 0; i < Py_SIZE(holder); i++) {
            exchange_at(exchange, &PySequence_Fast_ITEMS(holder)[i]);
        }
    } else if (is_mutable_container(holder)) {
        if (!exchange_items(exchange, holder)) {
            builder_made(exchange->builder, NULL);
        }
    } else if (!PyFrozenSet_Check(holder)) {
        exchange_fields(exchange, holder);
        Py_TYPE(holder)->tp_traverse(holder, search_later, exchange);
    }
    OWNED namespace = has_a_namespace(Py_TYPE(holder)) ? access_fetch(&(Access){ACCESS_NAMESPACE, holder}) : NULL;
    if (namespace != NULL) {
        search_later(namespace, exchange);
    }
}

/* Finds the replay's object for each copy that is still in use, and gives it the copy's register. The list `copies`
 * keeps them alive meanwhile. */
static void pair_published(Exchange *exchange, PyObject *copies) {
    SegmentBuilder *builder = exchange->builder;
    const Segment *segment = builder->segment;
    PyObject *originals = builder->handover.published;
    for (uint32_t i = 0; i < segment->published.count && i < PyList_GET_SIZE(originals); i++) {
        Register number = segment->published.items[i];
        PyObject *copy = node_at(builder, number)->object, *original = PyList_GET_ITEM(originals, i);
        if (copy == NULL || !Py_IS_TYPE(original, Py_TYPE(copy))) {
            continue;
        }
        if (PyList_Append(copies, copy) < 0) {
            builder_made(builder, NULL);
        }
        if (!builder_put(builder, &exchange->originals, (uintptr_t)copy, (uintptr_t)original) ||
            !builder_put(builder, &exchange->seen, (uintptr_t)copy, true) ||
            !builder_put(builder, &builder->recorder.addresses, (uintptr_t)original, number)) {
            return;
        }
        table_remove(&builder->recorder.addresses, (uintptr_t)copy);
        table_put(&exchange->seen, (uintptr_t)original, true);
        Py_SETREF(node_at(builder, number)->object, Py_NewRef(original));
    }
}

static void exchange_in_the_recorder(Exchange *exchange) {
    SegmentBuilder *builder = exchange->builder;
    for (uint32_t i = 0; i < builder->shadows.count; i++) {
        exchange_at(exchange, &builder->shadows.items[i].current);
        exchange_at(exchange, &builder->shadows.items[i].flushed);
    }
    for (uint32_t i = 0; i < builder->loops.count; i++) {
        exchange_at(exchange, &builder->loops.items[i].source);
    }
    for (Visit *visit = builder->visits.items; visit < builder->visits.items + builder->visits.count; visit++) {
        PyObject *owner = visit->access.owner == NULL ? NULL : original_of(exchange, visit->access.owner);
        visit->access.owner = owner != NULL ? owner : visit->access.owner;
        if (visit->access.kind == WRITE) {
            exchange_at(exchange, &visit->used);
        }
    }
    for (Register i = 1; i < (Register)builder->segment->nodes.count; i++) {
        if (node_at(builder, i)->kind == NODE_TOKEN) {
            exchange_at(exchange, &node_at(builder, i)->contents);
        }
    }
}

static void exchange_published(SegmentBuilder *builder) {
    OWNED copies = builder_made(builder, PyList_New(0));
    OWNED pending = builder_made(builder, PyList_New(0));
    Exchange exchange = {builder, .pending = pending};
    if (copies != NULL && pending != NULL) {
        pair_published(&exchange, copies);
    }
    if (exchange.originals.count > 0) {
        exchange_in_the_recorder(&exchange);
        for (Frame *frame = builder->executor->frame; frame != NULL; frame = frame->caller) {
            exchange_in_frame(&exchange, frame);
        }
        for (Py_ssize_t i = 0; i < PyList_GET_SIZE(pending); i++) {
            exchange_within(&exchange, PyList_GET_ITEM(pending, i));
        }
    }
    table_clear(&exchange.originals);
    table_clear(&exchange.seen);
    /* The instruction that is under way may have borrowed a copy. */
    Py_XSETREF(builder->handover.published, Py_XNewRef(copies));
}

void retrace_finish(SegmentBuilder *builder) {
    PyObject *raised = PyErr_GetRaisedException();
    if (builder->segment->published.count > 0) {
        exchange_published(builder);
    }
    loops_leave_copies(builder);
    exchange_classes(builder->handover.reclassed);
    builder->recorder.retracing = false;
    builder->recorder.epoch = builder->epoch;
    builder->has_retraced_writes = builder->effects.count > 0;
    read_log_clear(&builder->handover.log);
    PyErr_SetRaisedException(raised);
}
