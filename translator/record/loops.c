/* translator/record/loops.c: follows the builtin iterators that the segment makes over outside containers.
 *
 * Such an iterator reads its container in C, where the recorder hears nothing. So before each of a library's statements
 * the recorder looks at how far each has come, and rechecks the items that it has given since the last look.
 *
 * A loop over a deque or an OrderedDict fails once the items have moved, which their values need not show. So the
 * builder and the replay each keep a witness of the container (replay/rechecks.h), and look at it after every
 * statement. Its recheck comes first in the epoch, where a hand-over finds it. */
#include "translator/record/builder.h"
#include "translator/replay/rechecks.h"
#include "vm/generator.h"
#include "vm/references.h"

#include <string.h>

/* A container of up to this many items is rechecked whole, which also covers their order. */
enum { FEW_ITEMS = 32 };

static size_t body_size(PyObject *object) {
    return Py_TYPE(object)->tp_basicsize - sizeof(PyObject);
}

/* A hash of the iterator's fields, which changes whenever it moves or ends. */
static uint64_t state_of(PyObject *iterator) {
    uint64_t state = 0, word = 0;
    for (size_t offset = 0; offset + sizeof word <= body_size(iterator); offset += sizeof word) {
        memcpy(&word, (char *)(iterator + 1) + offset, sizeof word);
        state = table_mix(state, word);
    }
    return state;
}

static void recheck_progress(SegmentBuilder *builder, Loop *loop) {
    const Node *node = node_at(builder, loop->container);
    Py_ssize_t stride = node->is_dictionary ? 2 : 1;
    Py_ssize_t length = node->contents == NULL ? 0 : Py_SIZE(node->contents) / stride;
    Py_ssize_t before = Py_MIN(loop->remaining, length);
    Py_ssize_t after = length <= FEW_ITEMS ? -1 : PyObject_LengthHint(loop->iterator, -1);
    if (after < 0 || after > before) {
        PyErr_Clear();
        recheck_items(builder, loop->container);
        return;
    }
    loop->remaining = after;
    bool is_reversed = PyDescr_NAME(loop->method) != NAME(iter);
    Py_ssize_t first = is_reversed ? after : length - before;
    recheck_some_items(builder, loop->container, first * stride, (first + before - after) * stride);
}

void loop_clear(Loop *loop) {
    Py_CLEAR(loop->iterator);
    Py_CLEAR(loop->method);
    Py_CLEAR(loop->source);
    Py_CLEAR(loop->copy);
    Py_CLEAR(loop->witness);
}

void loops_recheck(SegmentBuilder *builder) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < builder->loops.count; i++) {
        Loop loop = builder->loops.items[i];
        uint64_t state = state_of(loop.iterator);
        bool is_over = Py_REFCNT(loop.iterator) == 1; /* Finding the end need not change an iterator. */
        if (state != loop.state || is_over) {
            loop.state = state;
            recheck_progress(builder, &loop);
        }
        uint32_t shadow = node_at(builder, loop.container)->shadow;
        if (shadow != 0 && builder->shadows.items[shadow - 1].has_pending_writes) {
            Py_CLEAR(loop.witness); /* The segment's own writes act on the iterator in a retrace too. */
        }
        if (is_over) {
            loop_clear(&loop);
        } else {
            builder->loops.items[kept++] = loop;
        }
    }
    builder->loops.count = kept;
}

void loops_watch_order(SegmentBuilder *builder) {
    for (Loop *loop = builder->loops.items; loop < builder->loops.items + builder->loops.count; loop++) {
        PyObject *container = node_at(builder, loop->container)->object;
        bool minds_moves = PyObject_TypeCheck(container, TYPE(deque)) || Py_IS_TYPE(loop->iterator, &PyODictIter_Type);
        if (!minds_moves || !keeps_order(builder)) {
            continue;
        }
        if (loop->witness == NULL) {
            loop->witness = builder_made(builder, witness_of(container));
            loop->recheck = add_witness(builder, loop->container);
        }
        recheck_again(builder, loop->recheck);
    }
}

void loops_check_order(SegmentBuilder *builder) {
    for (const Loop *loop = builder->loops.items; loop < builder->loops.items + builder->loops.count; loop++) {
        if (keeps_order(builder) && items_have_moved(node_at(builder, loop->container)->object, loop->witness)) {
            note_interference(builder);
        }
    }
}

void builder_iterated(Recorder *recorder, const Call *call, PyObject *iterator) {
    SegmentBuilder *builder = builder_of(recorder);
    Register number = keeps_order(builder) ? mutable_source_of(builder, call->arguments[0]) : 0;
    if (number == 0) {
        return;
    }
    if (builder->loops.count == builder->loops.capacity) {
        loops_recheck(builder); /* This drops the loops that are over. */
    }
    Loop *loop = APPEND(builder, builder->loops);
    if (loop != NULL) {
        *loop = (Loop){.iterator = Py_NewRef(iterator),
                       .method = Py_NewRef(call->callable),
                       .source = Py_NewRef(call->arguments[0]),
                       .copy = recorder->retracing ? Py_XNewRef(referent_at(iterator, 0)) : NULL,
                       .container = number,
                       .remaining = PY_SSIZE_T_MAX,
                       .state = state_of(iterator)};
    }
}

/* Takes up to `most` items, and says how many there were; -1, with no exception set, if the iterator raised. */
static Py_ssize_t consume(PyObject *iterator, Py_ssize_t most) {
    Py_ssize_t count = 0;
    for (PyObject *item; count < most && (item = PyIter_Next(iterator)) != NULL; count++) {
        Py_DECREF(item);
    }
    return PyErr_Occurred() ? (PyErr_Clear(), -1) : count;
}

/* Swaps the fields of two objects. Both are of one builtin type, with nothing in them that points at themselves. */
static void exchange_bodies(PyObject *first, PyObject *second) {
    for (size_t offset = 0; offset < body_size(first); offset++) {
        char *mine = (char *)(first + 1) + offset, *theirs = (char *)(second + 1) + offset, held = *mine;
        *mine = *theirs;
        *theirs = held;
    }
}

/* Whether CPython's iterator would refuse to go on: the container has changed size, or its items have moved. */
static bool is_restructured(const Handover *handover, PyObject *container, PyObject *copy) {
    if (PyList_Check(container) || container_length(container) != container_length(copy)) {
        return !PyList_Check(container);
    }
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(handover->moved); i++) {
        if (PyList_GET_ITEM(handover->moved, i) == container) {
            return true;
        }
    }
    return false;
}

static void move_to_the_real_container(SegmentBuilder *builder, const Loop *loop) {
    PyObject *container = node_at(builder, loop->container)->object;
    Py_ssize_t length = container_length(loop->copy);
    if (is_restructured(&builder->handover, container, loop->copy)) {
        /* The loop must fail, and it does so with CPython's own error if the copy changes too. */
        OWNED removed = PyObject_CallMethod(loop->copy, PyDict_Check(container) ? "popitem" : "pop", NULL);
        PyErr_Clear();
        note_interference(builder);
        return;
    }
    OWNED fresh = builder_made(builder, PyObject_CallOneArg(loop->method, loop->source));
    if (fresh == NULL || !Py_IS_TYPE(fresh, Py_TYPE(loop->iterator))) {
        return;
    }
    Py_ssize_t remaining = consume(loop->iterator, PY_SSIZE_T_MAX);
    if (remaining < 0) {
        return;
    }
    if (PyList_Check(container) && PyDescr_NAME(loop->method) != NAME(iter)) {
        /* A reversed iterator's place counts from the front. */
        consume(fresh, container_length(container) - remaining);
    } else {
        consume(fresh, length - remaining);
    }
    exchange_bodies(loop->iterator, fresh);
}

void loops_leave_copies(SegmentBuilder *builder) {
    for (Loop *loop = builder->loops.items; loop < builder->loops.items + builder->loops.count; loop++) {
        if (loop->copy != NULL && iterator_draws_on(loop->iterator, loop->copy)) {
            move_to_the_real_container(builder, loop);
        }
        if (loop->witness != NULL) { /* A published container has just taken the place of its copy. */
            Py_SETREF(loop->witness, builder_made(builder, witness_of(node_at(builder, loop->container)->object)));
        }
        Py_CLEAR(loop->copy);
        loop->state = state_of(loop->iterator);
    }
}
