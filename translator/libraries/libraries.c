#include "translator/libraries/libraries.h"

#include "vm/references.h"
#include "vm/table.h"

#include <string.h>

static const LibraryTable *const tables[] = {&numpy_table, &torch_table, &paddle_table};
static struct {
    Library libraries[COUNT_OF(tables)];
    WordTable functions, types, shared;
    Py_ssize_t module_count; /* The length of sys.modules when the late rules were last loaded. */
} registered;

/* A descriptor that was found on an array's own type, so that its C function need not check the array again. */
typedef struct {
    getter get;
    void *closure;
} Field;

typedef struct {
    const PyTypeObject *type;
    Nature nature;
    const Library *library;
    Field dtype, shape; /* For an array. */
} LibraryType;

static bool put(WordTable *table, uintptr_t key, void *value) {
    if (value == NULL || !table_put(table, key, (uintptr_t)value)) {
        PyMem_RawFree(value);
        PyErr_NoMemory();
        return false;
    }
    return true;
}

int libraries_add(const Library *library, const LibraryRule *rule, PyObject *callable, const char *name) {
    if (library_function(callable) != NULL) {
        return 0;
    }
    size_t size = strlen(name) + 1;
    LibraryFunction *function = PyMem_RawMalloc(sizeof(LibraryFunction) + size);
    if (!put(&registered.functions, callable_key(callable), function)) {
        return -1;
    }
    *function = (LibraryFunction){library, rule, Py_NewRef(callable)};
    memcpy(function->name, name, size);
    *library_filter_mark(callable) |= PyFunction_Check(callable);
    return 0;
}

const LibraryTable *library_table_at(size_t index) {
    return index < COUNT_OF(tables) ? tables[index] : NULL;
}

const LibraryFunction *library_function(PyObject *callable) {
    return (const LibraryFunction *)table_get(&registered.functions, callable_key(callable));
}

/* An overload of an operator is a nameless function, held by an object that is named as in "add.Tensor". */
static const char *operator_name(PyCFunctionObject *function, PyObject *holder) {
    bool is_nameless = function->m_ml->ml_name[0] == '\0' && holder != NULL;
    PyObject *namespace = is_nameless ? access_fetch(&(Access){ACCESS_NAMESPACE, holder}) : NULL;
    PyObject *name = namespace ? PyDict_GetItem(namespace, NAME(name)) : NULL;
    Py_XDECREF(namespace);
    const char *text = name != NULL && PyUnicode_Check(name) ? PyUnicode_AsUTF8(name) : NULL;
    return text ? text : function->m_ml->ml_name;
}

const LibraryFunction *library_discover(PyObject *callable, PyObject *holder) {
    static const LibraryRule operation = {.role = ROLE_OPERATION};
    const LibraryFunction *known = library_function(callable);
    PyCFunctionObject *function = (PyCFunctionObject *)callable;
    if (known != NULL || !is_builtin_function(callable) || function->m_self == NULL ||
        PyModule_CheckExact(function->m_self) || function->m_module == NULL || !PyUnicode_Check(function->m_module)) {
        return known;
    }
    const char *module = PyUnicode_AsUTF8(function->m_module);
    PyErr_Clear();
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        const char *registry = registered.libraries[i].table == NULL ? NULL : tables[i]->registry;
        if (registry != NULL && module != NULL && strncmp(module, registry, strlen(registry)) == 0 &&
            libraries_add(&registered.libraries[i], &operation, callable, operator_name(function, holder)) < 0) {
            PyErr_Clear();
        }
    }
    return library_function(callable);
}

static const LibraryType *type_entry(PyTypeObject *type) {
    static const LibraryType *latest;
    if (latest != NULL && latest->type == type) {
        return latest;
    }
    return latest = (const LibraryType *)table_get(&registered.types, (uintptr_t)type);
}

Nature library_listed_nature(PyTypeObject *type) {
    const LibraryType *entry = type_entry(type);
    return entry == NULL ? NATURE_OTHER : entry->nature;
}

const Library *library_of_array(PyObject *array) {
    return type_entry(Py_TYPE(array))->library;
}

const Library *library_of_type(PyTypeObject *type) {
    return type_entry(type) == NULL ? NULL : type_entry(type)->library;
}

bool library_tells_apart(PyTypeObject *type) {
    return library_nature(type) == NATURE_VALUE && library_of_type(type)->table->single != NULL;
}

bool library_is_unshared(PyObject *value) {
    if (!library_tells_apart(Py_TYPE(value))) {
        return false;
    }
    PyObject *mark = PyObject_GetAttrString(value, library_of_type(Py_TYPE(value))->table->single);
    bool is_single = mark != NULL && PyLong_AsLong(mark) == 1;
    Py_XDECREF(mark);
    PyErr_Clear();
    return !is_single;
}

bool library_is_shared(PyObject *object) {
    return table_get(&registered.shared, (uintptr_t)object) != 0;
}

bool library_is_plumbing(PyObject *name) {
    static PyObject *found[4]; /* The builder asks for each parameter and layer of a model. */
    static unsigned oldest;
    for (size_t i = 0; i < COUNT_OF(found); i++) {
        if (found[i] == name) {
            return true;
        }
    }
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        if (is_among(tables[i]->plumbing, name)) {
            PyObject **place = &found[oldest++ % COUNT_OF(found)];
            Py_XSETREF(*place, PyUnicode_CheckExact(name) ? Py_NewRef(name) : NULL);
            return true;
        }
    }
    return false;
}

bool library_has_listeners(const Library *library) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(library->listeners); i++) {
        OWNED count = access_fetch(&(Access){ACCESS_QUERY, PyList_GET_ITEM(library->listeners, i)});
        if (count != NULL && PyObject_IsTrue(count) > 0) {
            return registered.libraries[library->number].has_had_listeners = true;
        }
    }
    return false;
}

static int enter_context(const char *path, void *entered) {
    OWNED class = object_at_path(path);
    OWNED context = class ? PyObject_CallNoArgs(class) : NULL;
    OWNED result = context ? PyObject_CallMethod(context, "__enter__", NULL) : NULL;
    return result == NULL ? -1 : PyList_Append(entered, context);
}

/* Makes a call of sotdb's own, which the program's modes must not hear of. */
static Py_NO_INLINE PyObject *call_muted(const Library *library, PyObject *subject, Field field) {
    OWNED entered = PyList_New(0);
    bool is_muted = entered != NULL && for_each_word(library->table->muting, enter_context, entered) == 0;
    PyObject *value = is_muted ? field.get(subject, field.closure) : NULL, *raised = PyErr_GetRaisedException();
    for (Py_ssize_t i = entered == NULL ? 0 : PyList_GET_SIZE(entered); i-- > 0;) {
        Py_XDECREF(PyObject_CallMethod(PyList_GET_ITEM(entered, i), "__exit__", "OOO", Py_None, Py_None, Py_None));
    }
    PyErr_SetRaisedException(raised);
    return value;
}

static inline PyObject *field_of(PyObject *array, Field field) {
    const Library *library = library_of_array(array);
    bool is_heard = library->has_had_listeners && library_has_listeners(library);
    PyObject *value = is_heard ? call_muted(library, array, field) : field.get(array, field.closure);
    if (value == NULL) {
        PyErr_Clear();
    }
    return value;
}

PyObject *array_dtype(PyObject *array) {
    return field_of(array, type_entry(Py_TYPE(array))->dtype);
}

PyObject *array_shape(PyObject *array) {
    return field_of(array, type_entry(Py_TYPE(array))->shape);
}

static bool is_boxed(const Library *library, PyObject *dtype) {
    PyObject *flag = library->table->boxed == NULL ? NULL : PyObject_GetAttrString(dtype, library->table->boxed);
    Py_XDECREF(flag);
    return flag == Py_True;
}

/* The place among recent answers for these sizes, or NULL if one is not a plain int. */
static PyObject **recent_metadata(PyObject *dtype, PyObject *shape) {
    static PyObject *recent[256];
    uint64_t hash = (uintptr_t)dtype;
    for (Py_ssize_t i = 0; i < Py_SIZE(shape); i++) {
        PyObject *size = PySequence_Fast_ITEMS(shape)[i];
        if (!PyLong_CheckExact(size)) {
            return NULL;
        }
        hash = hash * 1000003 + PyLong_AsUnsignedLongLongMask(size);
    }
    return &recent[table_mix(hash, Py_SIZE(shape)) % COUNT_OF(recent)];
}

static bool is_metadata_of(PyObject *metadata, PyObject *dtype, PyObject *shape) {
    PyObject *sizes = PyTuple_GET_ITEM(metadata, 1);
    bool is_same = PyTuple_GET_ITEM(metadata, 0) == dtype && Py_SIZE(sizes) == Py_SIZE(shape);
    for (Py_ssize_t i = 0; is_same && i < Py_SIZE(shape); i++) {
        PyObject *size = PySequence_Fast_ITEMS(shape)[i];
        is_same =
            size == PyTuple_GET_ITEM(sizes, i) || PyObject_RichCompareBool(size, PyTuple_GET_ITEM(sizes, i), Py_EQ) > 0;
    }
    return is_same;
}

static PyObject *new_metadata(const Library *library, PyObject *dtype, PyObject *shape) {
    /* A nested tensor has no shape. */
    PyObject *sizes = shape == NULL          ? Py_NewRef(Py_None)
                      : PyTuple_Check(shape) ? Py_NewRef(shape)
                                             : PyList_AsTuple(shape);
    PyObject *metadata =
        dtype != NULL && sizes != NULL && !is_boxed(library, dtype) ? PyTuple_Pack(2, dtype, sizes) : NULL;
    Py_XDECREF(sizes);
    PyErr_Clear();
    return metadata;
}

/* Recent answers are shared, since a model has few shapes. A tuple for each array would fill memory and wake the
 * garbage collector. */
PyObject *array_metadata(PyObject *array) {
    const LibraryType *type = type_entry(Py_TYPE(array));
    PyObject *dtype = field_of(array, type->dtype), *shape = field_of(array, type->shape), *metadata;
    bool has_sizes = shape != NULL && (PyTuple_Check(shape) || PyList_Check(shape));
    PyObject **recent = dtype != NULL && has_sizes ? recent_metadata(dtype, shape) : NULL;
    if (recent != NULL && *recent != NULL && is_metadata_of(*recent, dtype, shape)) {
        metadata = Py_NewRef(*recent);
    } else if ((metadata = new_metadata(type->library, dtype, shape)) != NULL && recent != NULL) {
        Py_XSETREF(*recent, Py_NewRef(metadata));
    }
    Py_XDECREF(dtype);
    Py_XDECREF(shape);
    return metadata;
}

static PyObject *make_empty(PyObject *type, void *unused) {
    PyObject *placeholder = PyObject_CallNoArgs(type);
    if (placeholder == NULL && PyErr_ExceptionMatches(PyExc_TypeError)) { /* NumPy wants a shape. */
        PyErr_Clear();
        placeholder = PyObject_CallFunction(type, "i", 0);
    }
    return placeholder;
}

PyObject *array_placeholder(PyTypeObject *type) {
    return call_muted(library_of_type(type), (PyObject *)type, (Field){make_empty});
}

PyObject *library_describe(PyObject *module, PyObject *callable) {
    static const char *const names[ROLE_COUNT] = {
        [ROLE_OPERATION] = "operation", [ROLE_UNPREDICTABLE] = "operation", [ROLE_METADATA] = "metadata",
        [ROLE_ACTION] = "action",       [ROLE_DISPATCH] = "metadata",       [ROLE_COMPILING] = "inlined",
        [ROLE_DATA] = "data",           [ROLE_EXCLUDED] = "excluded",       [ROLE_INLINED] = "inlined",
        [ROLE_REPLACED] = "inlined",    [ROLE_KERNEL] = "operation"};
    if (vm_initialize() < 0 || libraries_refresh() < 0) {
        return NULL;
    }
    const LibraryFunction *function = library_function(callable);
    if (function == NULL) {
        Py_RETURN_NONE;
    }
    Role role = function->rule->role;
    return Py_BuildValue("(sz)", names[role], role == ROLE_DATA ? "it reads an array's data" : function->rule->why);
}

/* Loading. A path that this release of the library lacks is passed over. */

typedef struct {
    Library *library;
    const LibraryRule *rule;
    Nature nature;
    PyObject *owner, *names, *list;
} Loading;

static PyObject *optional_path(const char *path) {
    PyObject *object = object_at_path(path);
    PyErr_Clear();
    return object;
}

static PyObject *get_through_descriptor(PyObject *array, void *descriptor) {
    return Py_TYPE(descriptor)->tp_descr_get(descriptor, array, (PyObject *)Py_TYPE(array));
}

static int find_field(PyObject *type, const char *name, Field *field) {
    PyObject *descriptor = PyObject_GetAttrString(type, name); /* Kept for good. */
    if (descriptor == NULL) {
        return -1;
    }
    const PyGetSetDef *computed =
        Py_IS_TYPE(descriptor, &PyGetSetDescr_Type) ? ((PyGetSetDescrObject *)descriptor)->d_getset : NULL;
    *field = computed != NULL && computed->get != NULL ? (Field){computed->get, computed->closure}
                                                       : (Field){get_through_descriptor, descriptor};
    return 0;
}

static int add_type(const Loading *loading, PyObject *object, bool with_subclasses) {
    PyTypeObject *type = (PyTypeObject *)object;
    LibraryType *entry = PyMem_RawCalloc(1, sizeof(LibraryType));
    if (!put(&registered.types, (uintptr_t)Py_NewRef(type), entry)) {
        return -1;
    }
    *entry = (LibraryType){type, loading->nature, loading->library};
    *library_filter_mark(type) = true;
    if (loading->nature == NATURE_ARRAY &&
        (find_field(object, "dtype", &entry->dtype) < 0 || find_field(object, "shape", &entry->shape) < 0)) {
        return -1;
    }
    PyObject *subclasses = with_subclasses ? PyObject_CallMethod(object, "__subclasses__", NULL) : PyList_New(0);
    int status = subclasses == NULL ? -1 : 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(subclasses); i++) {
        PyTypeObject *subclass = (PyTypeObject *)PyList_GET_ITEM(subclasses, i);
        bool is_new = class_builtin_base(subclass) == subclass && type_entry(subclass) == NULL;
        status = is_new ? add_type(loading, (PyObject *)subclass, true) : 0;
    }
    Py_XDECREF(subclasses);
    return status;
}

static int load_type(const char *word, void *loading) {
    char path[128];
    size_t length = strcspn(word, "+");
    (void)snprintf(path, sizeof path, "%.*s", (int)length, word);
    PyObject *type = optional_path(path);
    bool is_new = type != NULL && PyType_Check(type) && type_entry((PyTypeObject *)type) == NULL;
    int status = is_new ? add_type(loading, type, word[length] == '+') : 0;
    Py_XDECREF(type);
    return status;
}

static int load_into_list(const char *path, void *list) {
    PyObject *object = optional_path(path);
    int status = object == NULL ? 0 : PyList_Append(list, object);
    Py_XDECREF(object);
    return status;
}

static int load_word(const char *word, void *list) {
    OWNED text = PyUnicode_InternFromString(word);
    return text == NULL ? -1 : PyList_Append(list, text);
}

/* A new list of what `load` makes of each word. NULL with an exception set on failure. */
static PyObject *loaded_list(const char *words, int (*load)(const char *word, void *list)) {
    PyObject *list = PyList_New(0);
    if (list != NULL && for_each_word(words, load, list) < 0) {
        Py_CLEAR(list);
    }
    return list;
}

static int load_shared(const char *path, void *unused) {
    PyObject *object = optional_path(path); /* Kept for good. */
    return object == NULL || table_put(&registered.shared, (uintptr_t)object, true) ? 0 : (PyErr_NoMemory(), -1);
}

/* A class also lists what it inherits from the builtin types, whose names have no module in front. */
static bool is_from_a_builtin_type(PyObject *value) {
    bool is_descriptor = Py_IS_TYPE(value, &PyMethodDescr_Type) || Py_IS_TYPE(value, &PyWrapperDescr_Type) ||
                         Py_IS_TYPE(value, &PyGetSetDescr_Type) || Py_IS_TYPE(value, &PyMemberDescr_Type);
    return is_descriptor && class_is_frozen(PyDescr_TYPE(value)) && strchr(PyDescr_TYPE(value)->tp_name, '.') == NULL;
}

static bool suits_a_pattern(const LibraryRule *rule, const char *name, PyObject *value) {
    if (PyFunction_Check(value)) {
        return rule->python && name[0] != '_';
    }
    bool is_function = PyCallable_Check(value) && !PyType_Check(value) && !PyMethod_Check(value) &&
                       class_builtin_base(Py_TYPE(value)) == Py_TYPE(value);
    return strncmp(name, "__", 2) != 0 && (is_function || is_field(value));
}

static int load_attribute(const Loading *loading, const char *name, bool by_pattern) {
    PyObject *owner = loading->owner;
    /* A module's own __getattr__ could import or warn. */
    PyObject *value = PyModule_CheckExact(owner) ? Py_XNewRef(PyDict_GetItemString(PyModule_GetDict(owner), name))
                                                 : PyObject_GetAttrString(owner, name);
    if (value != NULL && Py_IS_TYPE(value, &PyProperty_Type) && loading->rule->opaque) {
        Py_SETREF(value, PyObject_GetAttrString(value, "fget"));
    }
    PyErr_Clear();
    bool wanted =
        value != NULL && !is_from_a_builtin_type(value) && (!by_pattern || suits_a_pattern(loading->rule, name, value));
    int status = wanted ? libraries_add(loading->library, loading->rule, value, name) : 0;
    Py_XDECREF(value);
    return status;
}

static int load_name(const char *word, void *context) {
    Loading *loading = context;
    size_t length = strcspn(word, "*");
    if (word[length] == '\0') {
        return load_attribute(loading, word, false);
    }
    if (loading->names == NULL) {
        PyObject *owner = loading->owner;
        loading->names = PyModule_CheckExact(owner) ? PyDict_Keys(PyModule_GetDict(owner)) : PyObject_Dir(owner);
    }
    int status = loading->names == NULL ? -1 : 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(loading->names); i++) {
        const char *name = PyUnicode_AsUTF8(PyList_GET_ITEM(loading->names, i));
        status = name == NULL ? -1 : strncmp(name, word, length) == 0 ? load_attribute(loading, name, true) : 0;
    }
    return status;
}

static int load_owner(const char *path, void *context) {
    Loading *loading = context;
    /* A package may hide its module behind a function of the same name, and may import it when it is asked for. */
    PyObject *module = loading->rule->late ? PyDict_GetItemString(PyImport_GetModuleDict(), path) : NULL;
    loading->owner = loading->rule->late ? Py_XNewRef(module) : optional_path(path);
    int status = loading->owner == NULL ? 0 : for_each_word(loading->rule->names, load_name, loading);
    Py_CLEAR(loading->owner);
    Py_CLEAR(loading->names);
    return status;
}

static int load_rules(Library *library, bool only_late) {
    const LibraryTable *table = library->table;
    for (const LibraryRule *rule = table->rules; rule < table->rules + table->rule_count; rule++) {
        if ((rule->late || !only_late) && for_each_word(rule->owners, load_owner, &(Loading){library, rule}) < 0) {
            return -1;
        }
    }
    return 0;
}

static int load(Library *library, const LibraryTable *table) {
    *library = (Library){table, (int)(library - registered.libraries)};
    if ((library->settings = loaded_list(table->settings, load_into_list)) == NULL ||
        (library->modes = loaded_list(table->modes, load_into_list)) == NULL ||
        (library->listeners = loaded_list(table->listeners, load_into_list)) == NULL ||
        (library->autocast_getters = loaded_list(table->autocast.getters, load_into_list)) == NULL ||
        (library->autocast_devices = loaded_list(table->autocast.devices, load_word)) == NULL ||
        for_each_word(table->array_types, load_type, &(Loading){library, .nature = NATURE_ARRAY}) < 0 ||
        for_each_word(table->value_types, load_type, &(Loading){library, .nature = NATURE_VALUE}) < 0 ||
        for_each_word(table->handle_types, load_type, &(Loading){library, .nature = NATURE_HANDLE}) < 0 ||
        for_each_word(table->shared, load_shared, NULL) < 0 || load_rules(library, false) < 0) {
        return -1;
    }
    return builtins_register(table->builtins, table->builtin_count);
}

static bool has_finished_importing(const char *name) {
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), name);
    PyObject *specification = module == NULL ? NULL : PyObject_GetAttrString(module, "__spec__");
    PyObject *loading = specification == NULL ? NULL : PyObject_GetAttrString(specification, "_initializing");
    bool finished = specification != NULL && loading != Py_True;
    Py_XDECREF(specification);
    Py_XDECREF(loading);
    PyErr_Clear();
    return finished;
}

int libraries_refresh(void) {
    /* Every library's operations can warn and print. */
    if (registered.shared.count == 0 && for_each_word("sys.__dict__ warnings.__dict__", load_shared, NULL) < 0) {
        return -1;
    }
    Py_ssize_t module_count = PyDict_Size(PyImport_GetModuleDict());
    bool has_imported = module_count != registered.module_count;
    registered.module_count = module_count;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        if (registered.libraries[i].table != NULL && has_imported && load_rules(&registered.libraries[i], true) < 0) {
            return -1;
        }
        if (registered.libraries[i].table == NULL && has_finished_importing(tables[i]->module) &&
            load(&registered.libraries[i], tables[i]) < 0) {
            return -1;
        }
    }
    return 0;
}

const Library *library_numbered(int number) {
    return &registered.libraries[number];
}
