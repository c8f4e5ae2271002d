#include "debugger/support/structs.h"

#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_EACH_FIELD(row, instance)                                                                                  \
    for (const Field *row = type_of(instance)->fields, *end = row + type_of(instance)->field_count; row < end; row++)
#define MEMBER(Type, instance, row) (*(Type *)((char *)(instance) + (row)->offset))
// NOLINTEND(bugprone-macro-parentheses)

static const StructType *type_of(const void *instance) {
    return ((const StructHead *)instance)->type;
}

static bool holds_string(const Field *row) {
    return row->kind == FIELD_TEXT || row->kind == FIELD_STATEMENT || row->kind == FIELD_NAME;
}

static bool holds_object(const Field *row) {
    return holds_string(row) || row->kind == FIELD_DATA || row->kind == FIELD_LIST || row->kind == FIELD_INLINE;
}

/* Borrowed. NULL if the member is absent, or is no object. */
static PyObject *object_in(const void *instance, const Field *row) {
    return holds_object(row) ? MEMBER(PyObject *, instance, row) : NULL;
}

/* ---- Owning ---- */

static void struct_free(PyObject *instance) {
    FOR_EACH_FIELD(row, instance) {
        Py_XDECREF(object_in(instance, row));
    }
    free(instance);
}

static PyTypeObject python_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "sotdb._core.Struct",
    .tp_basicsize = sizeof(StructHead),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = struct_free,
};

/* All of its members are zero. */
static void *allocate_struct(const StructType *type) {
    if (PyType_Ready(&python_type) < 0) {
        Py_FatalError("out of memory");
    }
    StructHead *head = allocate(1, type->size);
    head->type = type;
    return PyObject_Init(&head->base, &python_type);
}

void *struct_new(const StructType *type) {
    void *instance = allocate_struct(type);
    FOR_EACH_FIELD(row, instance) {
        if (row->kind == FIELD_NUMBER) {
            MEMBER(long, instance, row) = -1;
        } else if (row->kind == FIELD_INLINE) {
            MEMBER(PyObject *, instance, row) = struct_new(row->part());
        }
    }
    return instance;
}

void *struct_checked(PyObject *object, const StructType *type) {
    if (object != NULL && (!Py_IS_TYPE(object, &python_type) || type_of(object) != type)) {
        Py_FatalError("an object is not the struct that it is taken for");
    }
    return object;
}

void release_struct(void *variable) {
    Py_XDECREF(*(PyObject **)variable);
}

int set_member(PyObject **member, PyObject *value) {
    OWNED owned = value;
    if (owned == NULL) {
        return -1;
    }
    Py_XSETREF(*member, owned == Py_None ? NULL : Py_NewRef(owned));
    return 0;
}

int add_struct(PyObject **list, const void *instance) {
    if (*list == NULL && instance != NULL) {
        *list = PyList_New(0);
    }
    return list_add(*list, Py_XNewRef((PyObject *)instance));
}

/* ---- Copying ---- */

static void assign_member(void *to, const void *from, const Field *row) {
    if (holds_object(row)) {
        Py_XSETREF(MEMBER(PyObject *, to, row), Py_XNewRef(object_in(from, row)));
    } else if (row->kind == FIELD_NUMBER || row->kind == FIELD_COUNT) {
        MEMBER(long, to, row) = MEMBER(long, from, row);
    } else if (row->kind == FIELD_REAL) {
        MEMBER(double, to, row) = MEMBER(double, from, row);
    } else if (row->kind == FIELD_FLAG) {
        MEMBER(bool, to, row) = MEMBER(bool, from, row);
    } else {
        MEMBER(unsigned, to, row) = MEMBER(unsigned, from, row);
    }
}

void *struct_copy(const void *instance) {
    void *copy = allocate_struct(type_of(instance));
    FOR_EACH_FIELD(row, instance) {
        assign_member(copy, instance, row);
    }
    return copy;
}

void struct_assign(void *to, const void *from, Form form) {
    FOR_EACH_FIELD(row, from) {
        if (row->forms & form) {
            assign_member(to, from, row);
        }
    }
}

static PyObject *cut_list(PyObject *items, Form form, Py_ssize_t most_characters, Py_ssize_t most_items) {
    OWNED copies = PyList_New(0);
    for (Py_ssize_t index = 0; index < Py_MIN(length_of(items), most_items); index++) {
        if (list_add(copies, struct_cut(item_at(items, index), form, most_characters, most_items)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(copies);
}

void *struct_cut(const void *instance, Form form, Py_ssize_t most_characters, Py_ssize_t most_items) {
    OWNED copy = struct_new(type_of(instance));
    struct_assign(copy, instance, form);
    FOR_EACH_FIELD(row, copy) {
        PyObject *whole = object_in(copy, row), *cut;
        if (whole == NULL || row->kind == FIELD_DATA) {
            continue;
        }
        if (row->kind == FIELD_LIST) {
            cut = cut_list(whole, form, most_characters, most_items);
        } else if (row->kind == FIELD_INLINE) {
            cut = struct_cut(whole, form, most_characters, most_items);
        } else {
            cut = PyUnicode_Substring(whole, 0, most_characters);
        }
        if (set_member(&MEMBER(PyObject *, copy, row), cut) < 0) {
            return NULL;
        }
    }
    return Py_NewRef(copy);
}

/* ---- To plain data ---- */

PyObject *number_or_none(long number) {
    return number < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(number);
}

static bool is_absent(const void *instance, const Field *row) {
    if (row->kind == FIELD_NAMED) {
        return row->names[MEMBER(unsigned, instance, row)][0] == '\0';
    }
    return row->kind == FIELD_NUMBER ? MEMBER(long, instance, row) < 0 : holds_object(row) && !object_in(instance, row);
}

static PyObject *member_data(const void *instance, const Field *row, Form form) {
    if (row->kind != FIELD_LIST && is_absent(instance, row)) {
        Py_RETURN_NONE;
    }
    switch (row->kind) {
    case FIELD_LIST:
        return structs_to_data(object_in(instance, row), form);
    case FIELD_NUMBER:
    case FIELD_COUNT:
        return PyLong_FromLong(MEMBER(long, instance, row));
    case FIELD_REAL:
        return PyFloat_FromDouble(MEMBER(double, instance, row));
    case FIELD_FLAG:
        return PyBool_FromLong(MEMBER(bool, instance, row));
    case FIELD_ENUM:
        return PyLong_FromUnsignedLong(MEMBER(unsigned, instance, row));
    case FIELD_NAMED:
        return string_from(row->names[MEMBER(unsigned, instance, row)]);
    default:
        return Py_NewRef(object_in(instance, row));
    }
}

static int write_members(PyObject *dict, const void *instance, Form form) {
    FOR_EACH_FIELD(row, instance) {
        bool is_unset = row->kind == FIELD_FLAG ? !MEMBER(bool, instance, row) : is_absent(instance, row);
        if (!(row->forms & form) || ((row->forms & IF_PRESENT) && is_unset)) {
            continue;
        }
        int status = row->kind == FIELD_INLINE ? write_members(dict, object_in(instance, row), form)
                                               : field_set(dict, row->key, member_data(instance, row, form));
        if (status < 0) {
            return -1;
        }
    }
    return 0;
}

/* A dict keeps each key where it was first set. */
PyObject *struct_to_ordered_data(const void *instance, Form form, const char *order) {
    OWNED dict = PyDict_New();
    while (dict != NULL && *order != '\0') {
        size_t length = strcspn(order, " ");
        OWNED key = PyUnicode_FromStringAndSize(order, (Py_ssize_t)length);
        if (key == NULL || PyDict_SetItem(dict, key, Py_None) < 0) {
            return NULL;
        }
        order = skip_spaces(order + length);
    }
    return dict == NULL || write_members(dict, instance, form) < 0 ? NULL : Py_NewRef(dict);
}

PyObject *struct_to_data(const void *instance, Form form) {
    return struct_to_ordered_data(instance, form, "");
}

PyObject *structs_to_data(PyObject *instances, Form form) {
    OWNED rows = PyList_New(0);
    FOR_EACH(item, instances) {
        const StructType *type = type_of(item);
        if (list_add(rows, type->item_data ? type->item_data(item, form) : struct_to_data(item, form)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(rows);
}

/* ---- From plain data ---- */

static int read_list(PyObject **list, const StructType *type, PyObject *rows, Form form) {
    FOR_EACH(row, rows) {
        OWNED item = struct_new(type);
        if (struct_from_data(item, row, form) < 0 || add_struct(list, item) < 0) {
            return -1;
        }
    }
    return 0;
}

static void read_name(unsigned *member, const char *const *names, PyObject *name) {
    for (unsigned index = 0; names[index] != NULL; index++) {
        if (PyUnicode_CompareWithASCIIString(name, names[index]) == 0) {
            *member = index;
        }
    }
}

static int read_member(void *instance, const Field *row, PyObject *data, Form form) {
    if (row->kind == FIELD_INLINE) {
        return struct_from_data(object_in(instance, row), data, form);
    }
    PyObject *value = field(data, row->key);
    bool is_string = value != NULL && PyUnicode_Check(value);
    if (row->kind == FIELD_LIST) {
        return read_list(&MEMBER(PyObject *, instance, row), row->part(), value, form);
    }
    if (holds_string(row) && is_string) {
        return set_member(&MEMBER(PyObject *, instance, row), Py_NewRef(value));
    }
    if (row->kind == FIELD_NAMED && is_string) {
        read_name(&MEMBER(unsigned, instance, row), row->names, value);
    } else if (row->kind == FIELD_NUMBER && number_of(value) >= 0 && number_of(value) <= INT_MAX) {
        MEMBER(long, instance, row) = number_of(value);
    } else if (row->kind == FIELD_FLAG) {
        MEMBER(bool, instance, row) = value == Py_True;
    }
    return 0;
}

int struct_from_data(void *instance, PyObject *data, Form form) {
    FOR_EACH_FIELD(row, instance) {
        if ((row->forms & form) && read_member(instance, row, data, form) < 0) {
            return -1;
        }
    }
    return 0;
}

/* ---- Secrets ---- */

void struct_learn_secrets(const void *instance) {
    FOR_EACH_FIELD(row, instance) {
        PyObject *object = object_in(instance, row);
        if (row->kind == FIELD_TEXT || row->kind == FIELD_STATEMENT) {
            secrets_learn_data(object);
        } else if (row->kind == FIELD_INLINE) {
            struct_learn_secrets(object);
        } else if (row->kind == FIELD_LIST) {
            FOR_EACH(item, object) {
                struct_learn_secrets(item);
            }
        }
    }
}

static int mask_member(PyObject **member, FieldKind kind) {
    if (kind == FIELD_TEXT) {
        return set_member(member, secrets_mask_string(*member, TEXT_IS_PROSE));
    }
    if (kind == FIELD_STATEMENT) {
        return set_member(member, secrets_mask_statement_string(*member));
    }
    FOR_EACH(item, kind == FIELD_LIST ? *member : NULL) {
        if (struct_mask_secrets(item) < 0) {
            return -1;
        }
    }
    return kind == FIELD_INLINE ? struct_mask_secrets(*member) : 0;
}

int struct_mask_secrets(void *instance) {
    FOR_EACH_FIELD(row, instance) {
        if (object_in(instance, row) != NULL && mask_member(&MEMBER(PyObject *, instance, row), row->kind) < 0) {
            return -1;
        }
    }
    return 0;
}
