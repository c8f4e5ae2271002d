/* debugger/targets/adapter/glancer_frames.c: glances at a frame, and looks only into the variables that have moved. */
#include "debugger/targets/adapter/glancer.h"

/* A local or an operand. Everything is owned, so that its address stays its own. */
typedef struct {
    PyObject *name; /* NULL for an operand. */
    PyObject *variable;
    Reading reading;
} Held;

typedef struct {
    Held *items;
    size_t count, capacity;
    uintptr_t moment, touch_count; /* The glancer's, when all of them were right. */
} HeldRow;

struct FrameSight {
    PyObject *executor; /* Owned, like the next. */
    PyObject *values;   /* The dict of `locals`, or NULL. It is replaced, and never changed. */
    HeldRow locals, operands;
};

static void release_held(Held held) {
    Py_XDECREF(held.name);
    Py_XDECREF(held.variable);
    Py_XDECREF(held.reading.value);
    Py_XDECREF(held.reading.cache);
}

static void shorten(HeldRow *row, size_t count) {
    while (row->count > count) {
        release_held(row->items[--row->count]);
    }
}

/* The rows keep their memory, for the next frame at this depth. */
static void drop_frame(Glancer *self) {
    FrameSight *frame = &self->frames[--self->frame_count];
    shorten(&frame->locals, 0);
    shorten(&frame->operands, 0);
    Py_CLEAR(frame->values);
    Py_CLEAR(frame->executor);
}

/* Reading or releasing a variable may run a finalizer, and so another translation. The frames outlast that. */
void glancer_forget_frames(Glancer *self) {
    self->must_forget_frames = self->is_glancing;
    if (!self->is_glancing) {
        self->is_glancing = true;
        while (self->frame_count > 0) {
            drop_frame(self);
        }
        self->is_glancing = false;
    }
}

/* Makes it the latest. Those that came after it were its callees, which have mostly returned. */
static FrameSight *frame_of(Glancer *self, PyObject *executor) {
    size_t count = self->frame_count;
    while (count > 0 && self->frames[count - 1].executor != executor) {
        count--;
    }
    while (count > 0 && self->frame_count > count) {
        drop_frame(self);
    }
    if (count == 0) {
        if (self->frame_count == self->frame_capacity) {
            self->frames = reallocate(self->frames, ++self->frame_capacity, sizeof *self->frames);
            self->frames[self->frame_count] = (FrameSight){0};
        }
        self->frames[self->frame_count++].executor = Py_NewRef(executor);
    }
    return &self->frames[self->frame_count - 1];
}

static bool still_holds(const Glancer *self, const HeldRow *row, const Held *held) {
    const Reading *reading = &held->reading;
    if (row->moment != self->moment && (!reading->is_steady || self->touch_count - row->touch_count > RECENT_TOUCHES)) {
        return false;
    }
    for (uintptr_t touch = row->touch_count; touch < self->touch_count; touch++) {
        uintptr_t address = self->recent_touches[touch % RECENT_TOUCHES];
        if (address == (uintptr_t)held->variable || address == (uintptr_t)reading->value || address == reading->real) {
            return false;
        }
    }
    return !glancer_is_filled(self, reading->cache);
}

/* Makes the row have this variable at `index`, which is at most its count. Returns 1 if that place has another name or
 * value than it had, 0 if not, and -1 with an exception set. */
static int hold(Glancer *self, PyObject *executor, HeldRow *row, size_t index, PyObject *name, PyObject *variable) {
    Held old = index < row->count ? row->items[index] : (Held){0};
    if (old.variable == variable && old.name == name && still_holds(self, row, &old)) {
        return 0;
    }
    Held held = {Py_XNewRef(name), Py_NewRef(variable)};
    held.reading = glancer_read(self, executor, variable, name != NULL);
    if (held.reading.value == NULL) {
        release_held(held);
        return -1;
    }
    if (index == row->capacity) {
        row->capacity = 2 * row->capacity + 16;
        row->items = reallocate(row->items, row->capacity, sizeof *row->items);
    }
    row->count = Py_MAX(row->count, index + 1);
    row->items[index] = held;
    bool is_changed = held.name != old.name || held.reading.value != old.reading.value;
    release_held(old);
    return is_changed;
}

static PyObject *dict_of(const Glancer *self, const HeldRow *locals) {
    OWNED values = PyDict_New();
    for (size_t index = 0; values != NULL && index < locals->count; index++) {
        const Held *held = &locals->items[index];
        if (held->reading.value != self->unbound && PyDict_SetItem(values, held->name, held->reading.value) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(values);
}

static int read_locals(Glancer *self, FrameSight *frame) {
    OWNED values = frame->values; /* Should this fail, the frame has none that could be out of date. */
    frame->values = NULL;
    OWNED variables = PyObject_GenericGetAttr(frame->executor, self->locals_name);
    if (variables == NULL || !PyDict_Check(variables)) {
        return variables ? (PyErr_Format(PyExc_TypeError, "%U is not a dict", self->locals_name), -1) : -1;
    }
    uintptr_t moment = self->moment, touch_count = self->touch_count;
    size_t count = 0;
    bool is_changed = values == NULL;
    PyObject *name, *variable;
    for (Py_ssize_t position = 0; PyDict_Next(variables, &position, &name, &variable); count++) {
        int status = hold(self, frame->executor, &frame->locals, count, name, variable);
        if (status < 0) {
            return -1;
        }
        is_changed |= status;
    }
    is_changed |= count < frame->locals.count;
    shorten(&frame->locals, count);
    frame->locals.moment = moment;
    frame->locals.touch_count = touch_count;
    frame->values = is_changed ? dict_of(self, &frame->locals) : Py_NewRef(values);
    return frame->values ? 0 : -1;
}

static PyObject *read_stack(Glancer *self, FrameSight *frame, PyObject *operands) {
    uintptr_t moment = self->moment, touch_count = self->touch_count;
    size_t count = 0;
    FOR_EACH(operand, operands) {
        if (hold(self, frame->executor, &frame->operands, count++, NULL, operand) < 0) {
            return NULL;
        }
    }
    shorten(&frame->operands, count);
    frame->operands.moment = moment;
    frame->operands.touch_count = touch_count;
    PyObject *stack = PyTuple_New((Py_ssize_t)count);
    for (size_t index = 0; stack != NULL && index < count; index++) {
        PyTuple_SET_ITEM(stack, index, Py_NewRef(frame->operands.items[index].reading.value));
    }
    return stack;
}

static PyObject *glance(Glancer *self, PyObject *executor, PyObject *operands, bool afresh) {
    glancer_sweep(self);
    bool was_latest = self->frame_count > 0 && self->frames[self->frame_count - 1].executor == executor;
    FrameSight *frame = frame_of(self, executor);
    if ((afresh || !was_latest || frame->values == NULL) && read_locals(self, frame) < 0) {
        return NULL;
    }
    OWNED stack = read_stack(self, frame, operands);
    return stack ? PyTuple_Pack(3, frame->values, stack, self->naming) : NULL;
}

PyObject *glancer_glance(PyObject *object, PyObject *const *arguments, Py_ssize_t count) {
    Glancer *self = (Glancer *)object;
    if (count != 3) {
        return PyErr_Format(PyExc_TypeError, "glance() takes an executor, its operands and a flag");
    }
    if (self->is_glancing) {
        return PyErr_Format(PyExc_RuntimeError, "a glance is in progress");
    }
    self->is_glancing = true;
    PyObject *answer = glance(self, arguments[0], arguments[1], arguments[2] != Py_False);
    self->is_glancing = false;
    if (self->must_forget_frames) {
        glancer_forget_frames(self);
    }
    return answer;
}

PyObject *glancer_touch_arrays(PyObject *object, PyObject *unused) {
    Glancer *self = (Glancer *)object;
    const HeldRow *operands = self->frame_count > 0 ? &self->frames[self->frame_count - 1].operands : NULL;
    self->moment++;
    for (size_t index = 0; operands != NULL && index < operands->count; index++) {
        glancer_touch_array(self, &operands->items[index].reading);
    }
    Py_RETURN_NONE;
}
