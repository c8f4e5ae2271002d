/* debugger/targets/adapter/glancer.c: remembers the values of variables, for as long as nothing touches them. */
#include "debugger/targets/adapter/glancer.h"

/* So many variables are read between two sweeps: few, so that the dead go before the garbage collector ages them. */
enum { SWEEP_INTERVAL = 32 };

struct Sight {
    PyObject *variable; /* Owned, so that its address stays its own; like the next two. */
    PyObject *value;    /* For a cell, the variable in it. */
    PyObject *cache;    /* Of a lazy variable, or NULL. Once that is filled, the real variable is read instead. */
    uintptr_t naming;   /* The glancer's `naming_count` when it was read. */
    uintptr_t moment;   /* When the value was last known to be right. */
    uintptr_t *parts;   /* Owned, or NULL: the addresses of the variables and values in a container, and then 0. */
    bool can_change;    /* Without it or any of its parts being touched. */
};

/* As Rule in python/sotdb/adapters/dynamo_glances.py. Any other rule gives the value at once. */
enum { RULE_PLAIN, RULE_LAZY, RULE_CELL, RULE_VIEW, RULE_CONTAINER, RULE_TUPLE, RULE_LIST, RULE_DICT };

static void release_sight(Sight sight) {
    Py_XDECREF(sight.variable);
    Py_XDECREF(sight.value);
    Py_XDECREF(sight.cache);
    free(sight.parts);
}

/* Most variables last for an instruction or two. */
void glancer_sweep(Glancer *self) {
    if (self->count <= self->swept + SWEEP_INTERVAL) {
        return;
    }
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
    return table_get(&self->touched, address) > sight->moment;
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

bool glancer_is_filled(const Glancer *self, PyObject *cache) {
    if (cache == NULL) {
        return false;
    }
    OWNED real = PyObject_GenericGetAttr(cache, self->real_name);
    if (real == NULL) {
        PyErr_Clear();
    }
    return real != Py_None;
}

/* NULL, with no exception set, if it is not known or may be out of date. */
static const Sight *remembered(const Glancer *self, PyObject *variable) {
    Sight *sight = sight_of(self, variable);
    if (sight == NULL) {
        return NULL;
    }
    if (sight->moment != self->moment &&
        (sight->can_change || was_touched(self, sight, (uintptr_t)variable) ||
         was_touched(self, sight, (uintptr_t)sight->value) || had_part_touched(self, sight))) {
        return NULL;
    }
    sight->moment = self->moment;
    return sight;
}

/* ---- Reading ---- */

static int remember(Glancer *self, PyObject *variable, PyObject *value, long rule, const Parts *parts) {
    OWNED cache = rule == RULE_LAZY ? PyObject_GenericGetAttr(variable, self->cache_name) : NULL;
    if (rule == RULE_LAZY && cache == NULL) {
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
    bool is_view = rule == RULE_VIEW || (rule != RULE_LAZY && is_container(value) && !PyTuple_Check(value));
    bool is_changeable =
        rule >= RULE_CONTAINER ? parts->can_change : rule != RULE_CELL && (is_view || can_change(self, value));
    Sight old = *sight;
    *sight = (Sight){.variable = Py_NewRef(variable),
                     .value = Py_NewRef(value),
                     .cache = Py_XNewRef(cache),
                     .naming = self->naming_count,
                     .moment = self->moment,
                     .can_change = is_changeable};
    if (rule >= RULE_CONTAINER && !is_changeable && parts->count > 0) {
        sight->parts = memcpy(allocate(parts->count + 1, sizeof *sight->parts), parts->addresses,
                              parts->count * sizeof *sight->parts);
    }
    release_sight(old);
    return 0;
}

static PyObject *rule_for(PyObject *rules, PyObject *variable) {
    PyObject *rule = PyDict_GetItem(rules, (PyObject *)Py_TYPE(variable));
    return rule ? Py_NewRef(rule) : PyObject_GetItem(rules, (PyObject *)Py_TYPE(variable));
}

/* Replaces a lazy variable by its real one, if it has one, and gives the rule for whichever that leaves. */
static PyObject *resolve(const Glancer *self, PyObject *rules, PyObject **variable) {
    OWNED rule = rule_for(rules, *variable);
    if (number_of(rule) != RULE_LAZY) {
        return Py_XNewRef(rule);
    }
    OWNED cache = PyObject_GenericGetAttr(*variable, self->cache_name);
    OWNED real = cache ? PyObject_GenericGetAttr(cache, self->real_name) : NULL;
    if (real == NULL || real == Py_None) {
        return real ? Py_NewRef(rule) : NULL;
    }
    Py_SETREF(*variable, Py_NewRef(real));
    return resolve(self, self->operand_rules, variable);
}

static PyObject *apply(PyObject *rule, PyObject *variable) {
    if (length_of(rule) == 1) {
        return Py_NewRef(item_at(rule, 0));
    }
    OWNED attribute = PyObject_GenericGetAttr(variable, or_none(item_at(rule, 0)));
    PyObject *table = or_none(item_at(rule, 1));
    return attribute == NULL || table == Py_None ? Py_XNewRef(attribute) : PyObject_GetItem(table, attribute);
}

static void note_part(const Glancer *self, Parts *parts, PyObject *variable, PyObject *value, long rule) {
    bool is_followed = rule >= RULE_CONTAINER || !is_compound(self, value) ||
                       (rule == RULE_PLAIN && Py_IS_TYPE(value, (PyTypeObject *)self->stand_in_class));
    parts->can_change |= !is_followed || parts->count + 2 > MOST_PARTS;
    if (!parts->can_change) {
        parts->addresses[parts->count++] = (uintptr_t)variable;
        parts->addresses[parts->count++] = (uintptr_t)value;
    }
}

static PyObject *ask_adapter(Glancer *self, PyObject *executor, PyObject *variable, long rule) {
    PyObject *arguments[] = {executor, variable, rule == RULE_CELL ? Py_True : Py_False};
    self->parts.count = 0;
    self->parts.can_change = false;
    OWNED value = PyObject_Vectorcall(self->read, arguments, COUNT_OF(arguments), NULL);
    return value && remember(self, variable, value, rule, &self->parts) == 0 ? Py_NewRef(value) : NULL;
}

/* The functions for a *flat* container, which holds no other, give NULL with no exception set if it is not flat. */
static PyObject *flat_item(Glancer *self, PyObject *executor, PyObject *item, Parts *parts) {
    OWNED variable = Py_NewRef(item);
    OWNED rule = resolve(self, self->operand_rules, &variable);
    if (rule == NULL || !PyLong_Check(rule)) {
        return rule ? apply(rule, variable) : NULL;
    }
    long number = number_of(rule);
    const Sight *sight = number < RULE_VIEW ? remembered(self, variable) : NULL;
    OWNED value = sight                ? Py_NewRef(sight->value)
                  : number < RULE_VIEW ? ask_adapter(self, executor, variable, number)
                                       : NULL;
    if (value == NULL || is_container(value)) {
        return NULL;
    }
    note_part(self, parts, variable, value, number);
    return Py_NewRef(value);
}

static PyObject *flat_list(Glancer *self, PyObject *executor, PyObject *variables, Parts *parts) {
    OWNED values = PyList_CheckExact(variables) ? PyList_GetSlice(variables, 0, PY_SSIZE_T_MAX) : NULL;
    for (Py_ssize_t index = 0; index < length_of(values); index++) {
        PyObject *value = flat_item(self, executor, item_at(values, index), parts);
        if (value == NULL || PyList_SetItem(values, index, value) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(values);
}

/* Its keys must be strings or integers, which no code of the program's hashes. */
static PyObject *flat_dict(Glancer *self, PyObject *executor, PyObject *variables, Parts *parts) {
    OWNED values = PyDict_CheckExact(variables) ? PyDict_New() : NULL;
    PyObject *wrapper, *variable;
    for (Py_ssize_t position = 0; values != NULL && PyDict_Next(variables, &position, &wrapper, &variable);) {
        OWNED held = Py_NewRef(variable);
        OWNED key_variable = PyObject_GenericGetAttr(wrapper, self->key_name);
        OWNED key = key_variable ? flat_item(self, executor, key_variable, parts) : NULL;
        bool is_plain = key != NULL && (PyUnicode_CheckExact(key) || PyLong_CheckExact(key));
        OWNED value = is_plain ? flat_item(self, executor, variable, parts) : NULL;
        if (value == NULL || PyDict_SetItem(values, key, value) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(values);
}

/* For two tuples, lists or dicts. */
static bool has_same_items(PyObject *one, PyObject *other) {
    if (!Py_IS_TYPE(one, Py_TYPE(other)) || PyObject_Length(one) != PyObject_Length(other)) {
        return false;
    }
    PyObject *keys[2], *items[2];
    for (Py_ssize_t positions[2] = {0}; PyDict_Check(one) && PyDict_Next(one, &positions[0], &keys[0], &items[0]) &&
                                        PyDict_Next(other, &positions[1], &keys[1], &items[1]);) {
        if (keys[0] != keys[1] || items[0] != items[1]) {
            return false;
        }
    }
    Py_ssize_t index = 0;
    while (index < length_of(one) && item_at(one, index) == item_at(other, index)) {
        index++;
    }
    return index == length_of(one);
}

/* Most containers are flat, as the arguments of calls are, and their items have been seen. */
static PyObject *read_flat(Glancer *self, PyObject *executor, PyObject *variable, long rule) {
    Parts parts;
    parts.count = 0;
    parts.can_change = false;
    OWNED variables = PyObject_GenericGetAttr(variable, self->items_name);
    OWNED items = variables ? (rule == RULE_DICT ? flat_dict : flat_list)(self, executor, variables, &parts) : NULL;
    OWNED value = items != NULL && rule == RULE_TUPLE ? PyList_AsTuple(items) : Py_XNewRef(items);
    const Sight *old = value != NULL ? sight_of(self, variable) : NULL;
    if (old != NULL && old->naming == self->naming_count && has_same_items(value, old->value)) {
        Py_SETREF(value, Py_NewRef(old->value)); /* So that it need not be summarised again. */
    }
    return value && remember(self, variable, value, rule, &parts) == 0 ? Py_NewRef(value) : NULL;
}

static Reading reading_of(const Sight *sight) {
    return (Reading){Py_NewRef(sight->value), Py_XNewRef(sight->cache), (uintptr_t)sight->variable,
                     .is_steady = !sight->can_change && sight->parts == NULL};
}

static Reading read_by_rule(Glancer *self, PyObject *executor, PyObject *variable, long rule) {
    const Sight *sight = remembered(self, variable);
    if (sight != NULL) {
        return reading_of(sight);
    }
    OWNED flat = rule > RULE_CONTAINER ? read_flat(self, executor, variable, rule) : NULL;
    OWNED value = flat != NULL || PyErr_Occurred() ? Py_XNewRef(flat) : ask_adapter(self, executor, variable, rule);
    sight = value != NULL ? sight_of(self, variable) : NULL;
    return sight != NULL ? reading_of(sight) : (Reading){Py_XNewRef(value)};
}

Reading glancer_read(Glancer *self, PyObject *executor, PyObject *given, bool is_local) {
    OWNED variable = Py_NewRef(given);
    OWNED rule = resolve(self, is_local ? self->local_rules : self->operand_rules, &variable);
    if (rule == NULL || !PyLong_Check(rule)) {
        return (Reading){rule ? apply(rule, variable) : NULL, .is_steady = true};
    }
    Reading reading = read_by_rule(self, executor, variable, number_of(rule));
    if (number_of(rule) != RULE_CELL || reading.value == NULL || reading.value == self->unbound) {
        return reading;
    }
    OWNED contents = reading.value;
    return glancer_read(self, executor, contents, false);
}

/* ---- Methods ---- */

/* A container is always read again, since how much of it shows depends on what it is inside. */
static PyObject *glancer_items(PyObject *object, PyObject *const *arguments, Py_ssize_t count) {
    Glancer *self = (Glancer *)object;
    if (count != 3) {
        return PyErr_Format(PyExc_TypeError, "items() takes variables, a function and its last argument");
    }
    OWNED variables = PySequence_List(arguments[0]);
    for (Py_ssize_t index = 0; index < length_of(variables); index++) {
        OWNED variable = Py_NewRef(item_at(variables, index));
        OWNED rule = resolve(self, self->operand_rules, &variable);
        if (rule == NULL) {
            return NULL;
        }
        const Sight *sight = PyLong_Check(rule) ? remembered(self, variable) : NULL;
        PyObject *known = sight ? sight->value : NULL;
        PyObject *value = !PyLong_Check(rule) ? apply(rule, variable)
                          : known && !is_container(known)
                              ? Py_NewRef(known)
                              : PyObject_Vectorcall(arguments[1], (PyObject *[]){variable, arguments[2]}, 2, NULL);
        if (value != NULL && PyLong_Check(rule)) {
            note_part(self, &self->parts, variable, value, number_of(rule));
        }
        if (value == NULL || PyList_SetItem(variables, index, value) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(variables);
}

static void touch(Glancer *self, uintptr_t address) {
    if (address != 0 && address != (uintptr_t)Py_None) {
        self->recent_touches[self->touch_count++ % RECENT_TOUCHES] = address;
        (void)table_put(&self->touched, address, self->moment);
    }
}

static PyObject *glancer_touch(PyObject *object, PyObject *const *arguments, Py_ssize_t count) {
    Glancer *self = (Glancer *)object;
    self->moment++;
    for (Py_ssize_t index = 0; self->count > 0 && index < count; index++) {
        const Sight *sight = sight_of(self, arguments[index]);
        touch(self, (uintptr_t)arguments[index]);
        touch(self, sight ? (uintptr_t)sight->value : 0);
    }
    Py_RETURN_NONE;
}

void glancer_touch_array(Glancer *self, const Reading *reading) {
    if (Py_IS_TYPE(reading->value, (PyTypeObject *)self->stand_in_class)) {
        touch(self, reading->real);
        touch(self, (uintptr_t)reading->value);
    }
}

static PyObject *glancer_note_symbol(PyObject *object, PyObject *unused) {
    Glancer *self = (Glancer *)object;
    PyObject *naming = PyList_New(0);
    if (naming == NULL) {
        return NULL;
    }
    self->naming_count++;
    Py_XSETREF(self->naming, naming);
    Py_RETURN_NONE;
}

static PyObject *glancer_forget_values(PyObject *object, PyObject *unused) {
    Glancer *self = (Glancer *)object;
    Sight *sights = self->sights;
    size_t count = self->count;
    self->sights = NULL;
    self->count = self->capacity = self->swept = self->survivors = 0;
    table_clear(&self->places);
    table_clear(&self->touched);
    self->moment++;
    glancer_forget_frames(self);
    while (count > 0) {
        release_sight(sights[--count]);
    }
    free(sights);
    return glancer_note_symbol(object, NULL);
}

static PyObject *glancer_forget(PyObject *object, PyObject *unused) {
    glancer_forget_graph((Glancer *)object);
    return glancer_forget_values(object, NULL);
}

/* Like a port, which holds it, it is never freed. */
static PyObject *glancer_new(PyTypeObject *class, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"read",           "local_rules", "operand_rules", "locals_name", "cache_name",
                            "real_name",      "items_name",  "key_name",      "unbound",     "array_class",
                            "stand_in_class", "read_graph",  "builder_name",  NULL};
    OWNED object = class->tp_alloc(class, 0);
    Glancer *self = (Glancer *)object;
    if (self == NULL ||
        !PyArg_ParseTupleAndKeywords(arguments, keywords, "OO!O!UUUUUOO!O!OU", names, &self->read, &PyDict_Type,
                                     &self->local_rules, &PyDict_Type, &self->operand_rules, &self->locals_name,
                                     &self->cache_name, &self->real_name, &self->items_name, &self->key_name,
                                     &self->unbound, &PyType_Type, &self->array_class, &PyType_Type,
                                     &self->stand_in_class, &self->read_graph, &self->builder_name)) {
        return NULL;
    }
    PyObject *const kept[] = {object,
                              self->read,
                              self->local_rules,
                              self->operand_rules,
                              self->locals_name,
                              self->cache_name,
                              self->real_name,
                              self->items_name,
                              self->key_name,
                              self->unbound,
                              self->array_class,
                              self->stand_in_class,
                              self->read_graph,
                              self->builder_name};
    for (size_t index = 0; index < COUNT_OF(kept); index++) {
        Py_INCREF(kept[index]);
    }
    self->naming = Py_NewRef(Py_None);
    return Py_NewRef(object);
}

int glancer_initialize(PyObject *module) {
    static PyMethodDef methods[] = {
        {"glance", AS_METHOD(glancer_glance), METH_FASTCALL, "The locals and the stack of a frame."},
        {"graph", glancer_graph, METH_O, "The graph that a frame is adding to."},
        {"items", AS_METHOD(glancer_items), METH_FASTCALL, "The values of a container's variables."},
        {"touch", AS_METHOD(glancer_touch), METH_FASTCALL, "Note that these are written to."},
        {"touch_arrays", glancer_touch_arrays, METH_NOARGS, "The same for the arrays among the last operands."},
        {"note_symbol", glancer_note_symbol, METH_NOARGS, "Note that a real array has another symbol."},
        {"forget_values", glancer_forget_values, METH_NOARGS, "Let go of every variable."},
        {"forget", glancer_forget, METH_NOARGS, "Let go of every variable, and of the graph."},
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
