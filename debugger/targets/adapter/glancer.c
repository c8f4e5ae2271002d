/* debugger/targets/adapter/glancer.c: `_core.Glancer`, which answers TargetType.glance from what it has seen before.
 *
 * A recording needs every variable of a frame at every step, and nearly all are as they were. So the adapter is asked
 * only about a variable that is new, or whose value may be out of date. See Glancer in python/sotdb/_core.pyi. */
#include "debugger/targets/adapter/adapter.h"
#include "vm/table.h"

/* So many variables are read between two sweeps: few, so that the dead go before the garbage collector ages them. */
enum { SWEEP_INTERVAL = 32 };

/* A container with more is read again after every change to anything. */
enum { MOST_PARTS = 256 };

enum { MOST_SIGNS = 16 };

typedef struct {
    PyObject *variable; /* Owned, so that its address stays its own; like the next two. */
    PyObject *value;
    PyObject *cache;  /* Of a variable that was lazy when it was read, or NULL. */
    uintptr_t real;   /* The address of what a lazy variable had already become, or 0. */
    uintptr_t moment; /* When the value was last known to be right. */
    uintptr_t *parts; /* Owned, or NULL: the addresses of the variables and values in a container, and then 0. */
    bool can_change;  /* Without it or any of its parts being touched. */
} Sight;

typedef struct {
    PyObject ob_base;
    PyObject *read, *read_graph, *unbound, *array_class, *stand_in_class;
    PyObject *locals_name, *cache_name, *real_name, *builder_name;
    PyObject *local_rules, *operand_rules;  /* class -> Rule */
    PyObject *executor, *operands, *locals; /* Of the last glance, or NULL. */
    PyObject *graph, *builder, *signs;      /* Of the last graph read, or NULL. */
    long readings[MOST_SIGNS];              /* Of those signs, at that time. */
    Sight *sights;
    size_t count, capacity;
    size_t swept, survivors; /* How many were left by the last sweep, and by the last of them all. */
    WordTable places;        /* The address of a variable -> one more than the index of its sight. */
    WordTable touched;       /* An address -> the moment at which it was last touched. */
    uintptr_t moment;
    /* Of the container that is being read: its parts so far, and whether any can change without being touched. */
    uintptr_t parts[MOST_PARTS];
    size_t part_count;
    bool parts_can_change;
} Glancer;

/* As Rule in python/sotdb/adapters/dynamo_glances.py. Any other rule gives the value at once. */
enum { RULE_PLAIN, RULE_LAZY, RULE_CELL, RULE_VIEW, RULE_CONTAINER };

static void release_sight(Sight sight) {
    Py_XDECREF(sight.variable);
    Py_XDECREF(sight.value);
    Py_XDECREF(sight.cache);
    free(sight.parts);
}

/* Lets go of the variables that nothing else holds. Most last for an instruction or two. */
static void sweep(Glancer *self) {
    bool is_whole = self->swept > 2 * self->survivors;
    size_t kept = is_whole ? 0 : self->swept, dead_count = 0;
    Sight *dead = allocate(self->count - kept, sizeof *dead);
    for (size_t index = kept; index < self->count; index++) {
        Sight sight = self->sights[index];
        if (Py_REFCNT(sight.variable) == 1) {
            table_remove(&self->places, (uintptr_t)sight.variable);
            dead[dead_count++] = sight;
        } else {
            self->sights[kept++] = sight;
            (void)table_put(&self->places, (uintptr_t)sight.variable, kept);
        }
    }
    self->count = self->swept = kept;
    self->survivors = is_whole ? kept : self->survivors;
    while (dead_count > 0) { /* Last, since it may run any code. */
        release_sight(dead[--dead_count]);
    }
    free(dead);
}

/* ---- What makes a value out of date ---- */

static bool is_container(PyObject *value) {
    return PyList_Check(value) || PyTuple_Check(value) || PyDict_Check(value) || PySet_Check(value);
}

static bool is_compound(const Glancer *self, PyObject *value) {
    return is_container(value) || Py_IS_TYPE(value, (PyTypeObject *)self->stand_in_class) ||
           PyObject_TypeCheck(value, (PyTypeObject *)self->array_class);
}

static bool can_change(const Glancer *self, PyObject *value) {
    PyObject *item;
    if (PyDict_Check(value)) {
        for (Py_ssize_t position = 0; PyDict_Next(value, &position, NULL, &item);) {
            if (is_compound(self, item)) {
                return true;
            }
        }
        return false;
    }
    if (PyList_CheckExact(value) || PyTuple_CheckExact(value)) {
        for (Py_ssize_t index = 0; (item = item_at(value, index)) != NULL; index++) {
            if (is_compound(self, item)) {
                return true;
            }
        }
        return false;
    }
    return is_container(value) || PyObject_TypeCheck(value, (PyTypeObject *)self->array_class);
}

static bool was_touched(const Glancer *self, const Sight *sight, uintptr_t address) {
    return address != 0 && table_get(&self->touched, address) > sight->moment;
}

static bool had_part_touched(const Glancer *self, const Sight *sight) {
    for (const uintptr_t *part = sight->parts; part != NULL && *part != 0; part++) {
        if (was_touched(self, sight, *part)) {
            return true;
        }
    }
    return false;
}

static Sight *sight_of(const Glancer *self, PyObject *variable) {
    uintptr_t place = table_get(&self->places, (uintptr_t)variable);
    return place == 0 ? NULL : &self->sights[place - 1];
}

/* Borrowed. NULL, with no exception set, if it is not known or may be out of date. */
static PyObject *remembered(const Glancer *self, PyObject *variable) {
    Sight *sight = sight_of(self, variable);
    if (sight == NULL) {
        return NULL;
    }
    if (sight->moment != self->moment && (sight->can_change || was_touched(self, sight, (uintptr_t)variable) ||
                                          was_touched(self, sight, (uintptr_t)sight->value) ||
                                          was_touched(self, sight, sight->real) || had_part_touched(self, sight))) {
        return NULL;
    }
    sight->moment = self->moment;
    OWNED real = sight->cache ? PyObject_GenericGetAttr(sight->cache, self->real_name) : Py_NewRef(Py_None);
    if (real == NULL) {
        PyErr_Clear();
    }
    return real == Py_None ? sight->value : NULL;
}

/* ---- Reading ---- */

static int remember(Glancer *self, PyObject *variable, PyObject *value, long rule) {
    OWNED cache = rule == RULE_LAZY ? PyObject_GenericGetAttr(variable, self->cache_name) : NULL;
    OWNED real = cache ? PyObject_GenericGetAttr(cache, self->real_name) : NULL;
    if (rule == RULE_LAZY && real == NULL) {
        return -1;
    }
    Sight *sight = sight_of(self, variable);
    if (sight == NULL) {
        if (self->count == self->capacity) {
            self->capacity = 2 * self->capacity + SWEEP_INTERVAL;
            self->sights = reallocate(self->sights, self->capacity, sizeof *self->sights);
        }
        if (!table_put(&self->places, (uintptr_t)variable, self->count + 1)) {
            PyErr_NoMemory();
            return -1;
        }
        *(sight = &self->sights[self->count++]) = (Sight){0};
    }
    /* The items of a subclass of dict or list belong to another variable, which is the one that is touched. */
    bool is_view = rule == RULE_VIEW ||
                   (rule != RULE_CONTAINER && real != Py_None && is_container(value) && !PyTuple_Check(value));
    Sight old = *sight;
    *sight = (Sight){.variable = Py_NewRef(variable),
                     .value = Py_NewRef(value),
                     .cache = real == Py_None ? Py_NewRef(cache) : NULL,
                     .real = real == Py_None ? 0 : (uintptr_t)real,
                     .moment = self->moment,
                     .can_change = is_view || (rule == RULE_CELL ? is_compound(self, value) : can_change(self, value))};
    if (rule == RULE_CONTAINER && sight->can_change && !self->parts_can_change) {
        sight->can_change = false;
        sight->parts = memcpy(allocate(self->part_count + 1, sizeof *self->parts), self->parts,
                              self->part_count * sizeof *self->parts);
    }
    release_sight(old);
    return 0;
}

static PyObject *rule_for(PyObject *rules, PyObject *variable) {
    PyObject *rule = PyDict_GetItem(rules, (PyObject *)Py_TYPE(variable));
    return rule ? Py_NewRef(rule) : PyObject_GetItem(rules, (PyObject *)Py_TYPE(variable));
}

static PyObject *apply(PyObject *rule, PyObject *variable) {
    return length_of(rule) == 1 ? Py_NewRef(item_at(rule, 0)) : PyObject_CallOneArg(rule, variable);
}

static PyObject *value_of(Glancer *self, PyObject *executor, PyObject *variable, bool is_local) {
    OWNED held = Py_NewRef(variable);
    OWNED rule = rule_for(is_local ? self->local_rules : self->operand_rules, variable);
    if (rule == NULL || !PyLong_Check(rule)) {
        return rule ? apply(rule, variable) : NULL;
    }
    PyObject *known = remembered(self, variable);
    if (known != NULL) {
        return Py_NewRef(known);
    }
    PyObject *arguments[] = {executor, variable, number_of(rule) == RULE_CELL ? Py_True : Py_False};
    self->part_count = 0;
    self->parts_can_change = false;
    OWNED value = PyObject_Vectorcall(self->read, arguments, COUNT_OF(arguments), NULL);
    return value && remember(self, variable, value, number_of(rule)) == 0 ? Py_NewRef(value) : NULL;
}

/* The last glance's own dict if it is still right, which is cheaper to check than to make. */
static PyObject *locals_of(Glancer *self, PyObject *executor) {
    OWNED variables = PyObject_GenericGetAttr(executor, self->locals_name);
    OWNED last = Py_XNewRef(self->locals);
    if (variables == NULL || !PyDict_Check(variables)) {
        return variables ? PyErr_Format(PyExc_TypeError, "%U is not a dict", self->locals_name) : NULL;
    }
    bool is_shared = last != NULL && executor == self->executor;
    OWNED locals = is_shared ? Py_NewRef(last) : PyDict_New();
    Py_ssize_t bound = 0;
    PyObject *key, *variable;
    for (Py_ssize_t position = 0; locals != NULL && PyDict_Next(variables, &position, &key, &variable);) {
        OWNED name = Py_NewRef(key);
        OWNED value = value_of(self, executor, variable, true);
        if (value == NULL) {
            return NULL;
        }
        bound += value != self->unbound;
        if (value == self->unbound || (is_shared && PyDict_GetItem(locals, name) == value)) {
            continue;
        }
        if (is_shared && locals == last) {
            Py_SETREF(locals, PyDict_Copy(last));
        }
        if (locals == NULL || PyDict_SetItem(locals, name, value) < 0) {
            return NULL;
        }
    }
    if (is_shared && locals != NULL && PyDict_GET_SIZE(locals) != bound) { /* One has been deleted. */
        Py_CLEAR(self->locals);
        return locals_of(self, executor);
    }
    return Py_XNewRef(locals);
}

/* ---- Methods ---- */

static PyObject *glancer_glance(PyObject *object, PyObject *const *arguments, Py_ssize_t count) {
    Glancer *self = (Glancer *)object;
    if (count != 3) {
        return PyErr_Format(PyExc_TypeError, "glance() takes an executor, its operands and a flag");
    }
    PyObject *executor = arguments[0], *operands = arguments[1];
    if (self->count > self->swept + SWEEP_INTERVAL) {
        sweep(self);
    }
    bool has_locals = arguments[2] == Py_False && executor == self->executor && self->locals != NULL;
    OWNED locals = has_locals ? Py_NewRef(self->locals) : locals_of(self, executor);
    OWNED stack = locals ? PyList_New(0) : NULL;
    if (stack == NULL) {
        return NULL;
    }
    Py_XSETREF(self->locals, Py_NewRef(locals));
    Py_XSETREF(self->executor, Py_NewRef(executor));
    Py_XSETREF(self->operands, Py_NewRef(operands));
    FOR_EACH(operand, operands) {
        if (list_add(stack, value_of(self, executor, operand, false)) < 0) {
            return NULL;
        }
    }
    return PyTuple_Pack(2, locals, stack);
}

static void note_part(Glancer *self, PyObject *variable, PyObject *value, long rule) {
    bool is_followed = rule == RULE_CONTAINER || !is_compound(self, value) ||
                       (rule == RULE_PLAIN && Py_IS_TYPE(value, (PyTypeObject *)self->stand_in_class));
    self->parts_can_change |= !is_followed || self->part_count + 2 > MOST_PARTS;
    if (!self->parts_can_change) {
        self->parts[self->part_count++] = (uintptr_t)variable;
        self->parts[self->part_count++] = (uintptr_t)value;
    }
}

/* A container is always read again, since how much of it shows depends on what it is inside. */
static PyObject *glancer_items(PyObject *object, PyObject *const *arguments, Py_ssize_t count) {
    Glancer *self = (Glancer *)object;
    if (count != 3) {
        return PyErr_Format(PyExc_TypeError, "items() takes variables, a function and its last argument");
    }
    OWNED variables = PySequence_List(arguments[0]);
    for (Py_ssize_t index = 0; index < length_of(variables); index++) {
        PyObject *variable = item_at(variables, index);
        OWNED rule = rule_for(self->operand_rules, variable);
        if (rule == NULL) {
            return NULL;
        }
        PyObject *known = PyLong_Check(rule) ? remembered(self, variable) : NULL;
        PyObject *value = !PyLong_Check(rule) ? apply(rule, variable)
                          : known && !is_container(known)
                              ? Py_NewRef(known)
                              : PyObject_Vectorcall(arguments[1], (PyObject *[]){variable, arguments[2]}, 2, NULL);
        if (value != NULL && PyLong_Check(rule)) {
            note_part(self, variable, value, number_of(rule));
        }
        if (value == NULL || PyList_SetItem(variables, index, value) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(variables);
}

/* A number that changes with the attribute: with its value if it is a number, its length if it is a list or a dict, and
 * otherwise only its identity. */
static long read_sign(PyObject *sign) {
    OWNED value = PyObject_GetAttr(item_at(sign, 0), item_at(sign, 1));
    if (value == NULL || PyLong_Check(value)) {
        return number_of(value);
    }
    Py_ssize_t length = PyDict_Check(value) ? PyDict_GET_SIZE(value) : PyList_Check(value) ? PyList_GET_SIZE(value) : 0;
    return (long)(table_mix((uintptr_t)value, length) >> 1);
}

static bool has_graph_of(const Glancer *self, PyObject *builder) {
    Py_ssize_t index = 0;
    while (builder == self->builder && index < length_of(self->signs) &&
           read_sign(item_at(self->signs, index)) == self->readings[index]) {
        index++;
    }
    return index > 0 && index == length_of(self->signs);
}

static PyObject *glancer_graph(PyObject *object, PyObject *executor) {
    Glancer *self = (Glancer *)object;
    OWNED builder = PyObject_GetAttr(executor, self->builder_name);
    if (builder != NULL && has_graph_of(self, builder)) {
        return Py_NewRef(self->graph);
    }
    Py_CLEAR(self->signs);
    OWNED answer = PyErr_Occurred() ? NULL : PyObject_CallOneArg(self->read_graph, executor);
    PyObject *graph, *signs;
    if (answer == NULL || !PyArg_ParseTuple(answer, "OO!", &graph, &PyTuple_Type, &signs)) {
        return NULL;
    }
    for (Py_ssize_t index = 0; index < length_of(signs); index++) {
        if (index == MOST_SIGNS || length_of(item_at(signs, index)) != 2) {
            return PyErr_Format(PyExc_TypeError, "a graph has up to %d signs, each an object and a name", MOST_SIGNS);
        }
        self->readings[index] = read_sign(item_at(signs, index));
        if (PyErr_Occurred()) {
            return NULL;
        }
    }
    Py_XSETREF(self->graph, Py_NewRef(graph));
    Py_XSETREF(self->builder, Py_NewRef(builder));
    Py_XSETREF(self->signs, Py_NewRef(signs));
    return Py_NewRef(graph);
}

static void touch(Glancer *self, PyObject *object) {
    if (object != Py_None) {
        (void)table_put(&self->touched, (uintptr_t)object, self->moment);
    }
}

static PyObject *glancer_touch(PyObject *object, PyObject *const *arguments, Py_ssize_t count) {
    Glancer *self = (Glancer *)object;
    self->moment++;
    for (Py_ssize_t index = 0; self->count > 0 && index < count; index++) {
        const Sight *sight = sight_of(self, arguments[index]);
        touch(self, arguments[index]);
        touch(self, sight ? sight->value : Py_None);
    }
    Py_RETURN_NONE;
}

static PyObject *glancer_touch_arrays(PyObject *object, PyObject *unused) {
    Glancer *self = (Glancer *)object;
    self->moment++;
    FOR_EACH(operand, self->operands) {
        const Sight *sight = sight_of(self, operand);
        if (sight != NULL && Py_IS_TYPE(sight->value, (PyTypeObject *)self->stand_in_class)) {
            touch(self, operand);
            touch(self, sight->value);
        }
    }
    Py_RETURN_NONE;
}

static PyObject *glancer_forget(PyObject *object, PyObject *unused) {
    Glancer *self = (Glancer *)object;
    Sight *sights = self->sights;
    size_t count = self->count;
    self->sights = NULL;
    self->count = self->capacity = self->swept = self->survivors = 0;
    table_clear(&self->places);
    table_clear(&self->touched);
    Py_CLEAR(self->executor);
    Py_CLEAR(self->operands);
    Py_CLEAR(self->locals);
    Py_CLEAR(self->signs);
    Py_CLEAR(self->graph);
    Py_CLEAR(self->builder);
    while (count > 0) {
        release_sight(sights[--count]);
    }
    free(sights);
    Py_RETURN_NONE;
}

/* Like a port, which holds it, it is never freed. */
static PyObject *glancer_new(PyTypeObject *class, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"read",    "local_rules", "operand_rules",  "locals_name", "cache_name",   "real_name",
                            "unbound", "array_class", "stand_in_class", "read_graph",  "builder_name", NULL};
    OWNED object = class->tp_alloc(class, 0);
    Glancer *self = (Glancer *)object;
    if (self == NULL ||
        !PyArg_ParseTupleAndKeywords(
            arguments, keywords, "OO!O!UUUOO!O!OU", names, &self->read, &PyDict_Type, &self->local_rules, &PyDict_Type,
            &self->operand_rules, &self->locals_name, &self->cache_name, &self->real_name, &self->unbound, &PyType_Type,
            &self->array_class, &PyType_Type, &self->stand_in_class, &self->read_graph, &self->builder_name)) {
        return NULL;
    }
    PyObject *const kept[] = {
        object,          self->read,    self->local_rules, self->operand_rules,  self->locals_name, self->cache_name,
        self->real_name, self->unbound, self->array_class, self->stand_in_class, self->read_graph,  self->builder_name};
    for (size_t index = 0; index < COUNT_OF(kept); index++) {
        Py_INCREF(kept[index]);
    }
    return Py_NewRef(object);
}

int glancer_initialize(PyObject *module) {
    static PyMethodDef methods[] = {
        {"glance", AS_METHOD(glancer_glance), METH_FASTCALL, "The locals and the stack of a frame."},
        {"graph", glancer_graph, METH_O, "The graph that a frame is adding to."},
        {"items", AS_METHOD(glancer_items), METH_FASTCALL, "The values of a container's variables."},
        {"touch", AS_METHOD(glancer_touch), METH_FASTCALL, "Note that these are written to."},
        {"touch_arrays", glancer_touch_arrays, METH_NOARGS, "The same for the arrays among the last operands."},
        {"forget", glancer_forget, METH_NOARGS, "Let go of every variable."},
        {NULL},
    };
    static PyType_Slot slots[] = {{Py_tp_doc, "Remembers the values of another translator's variables."},
                                  {Py_tp_new, glancer_new},
                                  {Py_tp_methods, methods},
                                  {0}};
    static PyType_Spec specification = {"sotdb._core.Glancer", sizeof(Glancer), 0, Py_TPFLAGS_DEFAULT, slots};
    OWNED class = PyType_FromSpec(&specification);
    return class ? PyModule_AddType(module, (PyTypeObject *)class) : -1;
}
