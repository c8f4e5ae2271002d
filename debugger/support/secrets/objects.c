/* debugger/support/secrets/objects.c: learns from the program's objects, its environment and its command line. */
#include "debugger/support/pydata.h"
#include "debugger/support/secrets/parts.h"

enum { MOST_VARIABLES = 1000, MOST_ENTRIES = 200, MOST_ITEMS = 100, MOST_VISITS = 5000, SETTINGS_DEPTH = 3 };

StringView bytes_in(PyObject *value, PyObject **holder) {
    if (value == NULL) {
        return (StringView){0};
    }
    if (PyByteArray_Check(value)) {
        return (StringView){PyByteArray_AS_STRING(value), PyByteArray_GET_SIZE(value)};
    }
    if (PyUnicode_Check(value) && PyUnicode_IS_ASCII(value)) {
        return (StringView){PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value)};
    }
    if (PyUnicode_Check(value)) {
        PyObject *pending = PyErr_GetRaisedException();
        *holder = PyUnicode_AsEncodedString(value, "utf-8", "surrogateescape");
        if (*holder == NULL) {
            PyErr_Clear();
            *holder = PyUnicode_AsEncodedString(value, "utf-8", "surrogatepass");
        }
        value = *holder;
        PyErr_SetRaisedException(pending);
    }
    return value && PyBytes_Check(value) ? (StringView){PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value)}
                                         : (StringView){0};
}

/* "api_key" of "self.config['api_key']", and "passwords" of "passwords[0]". */
static StringView last_name(StringView expression) {
    size_t end = expression.length;
    while (end > 0 && !Py_ISALPHA(expression.start[end - 1])) {
        end--;
    }
    size_t start = end;
    while (start > 0 && (is_name_character(expression.start[start - 1]) || expression.start[start - 1] == '-')) {
        start--;
    }
    return end == 0 ? view_of("") : view_between(expression, start, end);
}

static void learn_under(Secrecy secrecy, StringView name, StringView value) {
    if (is_secret_under(secrecy, value) && !is_its_own_name(name, value)) {
        remember_secret(value);
    }
}

bool secrets_may_be_under(StringView name) {
    return secrecy_of_name(last_name(name), false) != NAME_IS_ORDINARY;
}

/* ---- Command lines ---- */

static void learn_setting(StringView name, StringView value) {
    learn_under(secrecy_of_name(last_name(name), true), view_of(""), value);
}

/* "--token=X", "TOKEN=X", "db.password=X", "--env=TOKEN=X"; and "X" after "--token". */
static void learn_argument(StringView previous, StringView word) {
    if (view_starts(previous, "-") && !view_has(previous, "=") && !view_starts(word, "--")) {
        learn_setting(previous, word);
    }
    StringView value = view_after(word, "=");
    if (value.start != NULL) {
        learn_setting(view_before(word, "="), value);
    }
    secrets_learn_text(word, TEXT_IS_VALUE);
}

void learn_arguments(PyObject *words) {
    for (Py_ssize_t index = 0; index < length_of(words); index++) {
        OWNED previous = NULL;
        OWNED word = NULL;
        learn_argument(bytes_in(index > 0 ? item_at(words, index - 1) : NULL, &previous),
                       bytes_in(item_at(words, index), &word));
    }
}

/* The environment is read again only when its entries' addresses change, as `setenv` makes them do. */
void learn_from_process(void) {
    static uint64_t learned_environment;
    static bool has_learned_arguments;
    uint64_t addresses = 1;
    for (char **entry = environ; entry != NULL && *entry != NULL; entry++) {
        addresses = addresses * 31 + (uintptr_t)*entry;
    }
    for (char **entry = environ; addresses != learned_environment && entry != NULL && *entry != NULL; entry++) {
        StringView value = view_after(view_of(*entry), "=");
        learn_setting(view_before(view_of(*entry), "="), value);
        secrets_learn_text(value, TEXT_IS_VALUE);
    }
    learned_environment = addresses;
    if (!has_learned_arguments) {
        has_learned_arguments = true;
        learn_arguments(PySys_GetObject("orig_argv"));
        learn_arguments(PySys_GetObject("argv"));
    }
}

/* ---- Objects ---- */

static bool is_string(PyObject *value) {
    return PyUnicode_Check(value) || PyBytes_Check(value) || PyByteArray_Check(value);
}

static bool has_fields(PyObject *value) {
    PyTypeObject *type = Py_TYPE(value);
    return !PyType_Check(value) && !PyModule_Check(value) && !PyFunction_Check(value) &&
           (type->tp_dictoffset != 0 || (type->tp_flags & Py_TPFLAGS_MANAGED_DICT));
}

/* The names of the fields of a named tuple, or NULL. */
static PyObject *field_names(PyObject *sequence) {
    FOR_EACH(base, PyTuple_Check(sequence) && !PyTuple_CheckExact(sequence) ? Py_TYPE(sequence)->tp_mro : NULL) {
        PyObject *names = field(((PyTypeObject *)base)->tp_dict, "_fields");
        if (names != NULL) {
            return Py_NewRef(names);
        }
    }
    return NULL;
}

/* Learns a string, and also its repr, which escapes backslashes, quotes and line ends: guards and messages quote
 * that. */
static void learn_string(Secrecy secrecy, StringView name, PyObject *string) {
    OWNED holder = NULL;
    StringView value = bytes_in(string, &holder);
    size_t count = secrets_count();
    learn_under(secrecy, name, value);
    if (secrets_count() > count && (PyUnicode_CheckExact(string) || PyBytes_CheckExact(string))) {
        OWNED spelling = PyObject_Repr(string);
        OWNED spelling_holder = NULL;
        StringView quoted = bytes_in(spelling, &spelling_holder);
        remember_secret(spelling ? view_between(quoted, 1 + PyBytes_Check(string), quoted.length - 1) : value);
    }
}

/* `inherited` is the secrecy of the name of a list or a tuple that holds the value. */
static void learn_value(PyObject *name, PyObject *value, Secrecy inherited, int depth, int *visits) {
    bool is_sequence = PyList_Check(value) || PyTuple_Check(value);
    if (is_string(value) || (is_sequence && Py_SIZE(value) > 0)) {
        OWNED holder = NULL;
        StringView word = last_name(bytes_in(name, &holder));
        Secrecy own = secrecy_of_name(word, false);
        inherited = Py_MAX(own, inherited);
        if (!is_sequence && inherited != NAME_IS_ORDINARY) {
            learn_string(inherited, word, value);
        }
    }
    if ((depth <= 0 && inherited == NAME_IS_ORDINARY) || depth < -1 || ++*visits > MOST_VISITS) {
        return;
    }
    if (is_sequence) {
        OWNED names = field_names(value);
        for (Py_ssize_t index = 0; index < Py_MIN(Py_SIZE(value), MOST_ITEMS); index++) {
            OWNED item = Py_NewRef(item_at(value, index));
            PyObject *previous = index > 0 ? item_at(value, index - 1) : NULL;
            if (previous != NULL && PyUnicode_Check(previous) && PyUnicode_Check(item) &&
                PyUnicode_IS_ASCII(previous) && view_starts(bytes_in(previous, NULL), "--")) {
                OWNED holder = NULL;
                learn_argument(bytes_in(previous, NULL), bytes_in(item, &holder));
            }
            learn_value(item_at(names, index), item, inherited, depth - 1, visits);
        }
        return;
    }
    if (!PyDict_Check(value) && !has_fields(value)) {
        return;
    }
    /* The entries of `credentials = {"prod": ...}` are secrets too, unless their own names say otherwise. */
    OWNED holder = NULL;
    bool holds_secrets = PyDict_Check(value) && PyDict_GET_SIZE(value) > 0 &&
                         secrecy_of_name(last_name(bytes_in(name, &holder)), false) == NAME_IS_SECRET;
    OWNED entries = PyDict_Check(value) ? Py_NewRef(value) : PyObject_GenericGetDict(value, NULL);
    PyObject *key, *item;
    Py_ssize_t position = 0;
    for (int count = 0; entries != NULL && count < MOST_ENTRIES && PyDict_Next(entries, &position, &key, &item);
         count++) {
        OWNED held_key = Py_NewRef(key);
        OWNED held_item = Py_NewRef(item);
        learn_value(key, item, holds_secrets ? NAME_MAY_BE_TOKEN : NAME_IS_ORDINARY, depth - 1, visits);
    }
}

void secrets_learn_value(PyObject *name, PyObject *value, int depth) {
    if (value != NULL) {
        PyObject *pending = PyErr_GetRaisedException();
        int visits = 0;
        learn_value(name, value, NAME_IS_ORDINARY, depth, &visits);
        PyErr_SetRaisedException(pending);
    }
}

void secrets_learn_main(void) {
    PyObject *main = field(PyImport_GetModuleDict(), "__main__");
    OWNED values = main && PyModule_Check(main) ? PyDict_Items(PyModule_GetDict(main)) : NULL;
    FOR_EACH(pair, values) {
        secrets_learn_value(item_at(pair, 0), item_at(pair, 1), SETTINGS_DEPTH);
    }
}

/* ---- Environments ---- */

void secrets_learn_environment(PyObject *variables) {
    PyObject *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(variables, &position, &name, &value);) {
        OWNED name_holder = NULL;
        OWNED value_holder = NULL;
        learn_setting(bytes_in(name, &name_holder), bytes_in(value, &value_holder));
    }
}

/* `os.environ` keeps its entries as bytes, which hardly any other dict has under a name in capitals. A copy is told by
 * two of the usual names. */
bool is_environment(PyObject *value) {
    enum { ENOUGH_USUAL = 2, MOST_OTHER_VALUES = 8 };
    PyObject *key, *item;
    int count = 0, usual = 0, others = 0;
    for (Py_ssize_t position = 0; PyDict_Check(value) && PyDict_Next(value, &position, &key, &item);) {
        if (++count > MOST_VARIABLES || (!is_string(item) && ++others > MOST_OTHER_VALUES)) {
            break;
        }
        OWNED holder = NULL;
        StringView name = is_string(item) ? bytes_in(key, &holder) : (StringView){0};
        bool is_encoded = PyBytes_Check(key) && PyBytes_Check(item) && name.length > 2;
        usual += name.length > 0 && is_usual_variable(name);
        if (usual == ENOUGH_USUAL || (is_encoded && is_plain_word(name) && is_in_capitals(name))) {
            return true;
        }
    }
    return false;
}
