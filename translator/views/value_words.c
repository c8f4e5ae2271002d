/* translator/views/value_words.c: places, types and values in words. */
#include "translator/views/spelling.h"

enum { REMEMBERED_FLOATS = 64, DEEPEST_SUBSCRIPT = 2 };

int site_line(Site site) {
    int line = site.code->annotations[site.instruction].position.line;
    return line > 0 ? line : site.code->object->co_firstlineno;
}

void spell_site(Words *words, Site site) {
    if (site.code == NULL) {
        words_add_text(words, "<the captured callable>");
        return;
    }
    PyObject *path = site.code->object->co_filename;
    Py_ssize_t length = PyUnicode_GET_LENGTH(path);
    words_add_new(words, PyUnicode_Substring(path, PyUnicode_FindChar(path, '/', 0, length, -1) + 1, length));
    spell(words, ":%d", site_line(site));
}

static PyObject *dtype_name(PyObject *dtype) {
    static const char *const short_forms[][2] = {
        {"bfloat", "bf"}, {"float", "f"}, {"complex", "c"}, {"uint", "u"}, {"int", "i"}};
    PyObject *text = PyObject_Str(dtype);
    const char *name = text == NULL ? NULL : PyUnicode_AsUTF8(text);
    if (name == NULL) {
        Py_XDECREF(text);
        return NULL;
    }
    name = strrchr(name, '.') == NULL ? name : strrchr(name, '.') + 1;
    const char *prefix = "";
    for (size_t i = 0; prefix[0] == '\0' && i < COUNT_OF(short_forms); i++) {
        if (strncmp(name, short_forms[i][0], strlen(short_forms[i][0])) == 0) {
            prefix = short_forms[i][1];
            name += strlen(short_forms[i][0]);
        }
    }
    Py_SETREF(text, PyUnicode_FromFormat("%s%s", prefix, name));
    return text;
}

/* NumPy writes a dtype's name in Python, which takes microseconds. */
void spell_dtype(Words *words, PyObject *dtype) {
    static struct { PyObject *dtype, *name; } remembered[REMEMBERED_DTYPES];
    static unsigned oldest;
    for (int i = 0; i < REMEMBERED_DTYPES; i++) {
        if (remembered[i].dtype == dtype) {
            words_add_name(words, remembered[i].name);
            return;
        }
    }
    PyObject *name = dtype_name(dtype);
    if (name != NULL && PyUnicode_FindChar(name, '(', 0, PY_SSIZE_T_MAX, 1) < 0) { /* Fields can be renamed. */
        unsigned place = oldest++ % REMEMBERED_DTYPES;
        Py_XSETREF(remembered[place].name, Py_NewRef(name));
        Py_XSETREF(remembered[place].dtype, Py_NewRef(dtype));
    }
    words_add_new(words, name);
}

static void spell_dtype_and_shape(Words *words, PyObject *metadata, int symbolic, int first_symbol) {
    PyObject *shape = PyTuple_GET_ITEM(metadata, 1);
    spell_dtype(words, PyTuple_GET_ITEM(metadata, 0));
    words_add_byte(words, '[');
    for (int i = 0; shape != Py_None && i < PyTuple_GET_SIZE(shape); i++) {
        PyObject *size = PyTuple_GET_ITEM(shape, i);
        if (i > 0) {
            words_add_byte(words, ',');
        }
        if (i < 31 && symbolic >> i & 1) {
            spell(words, "s%d", first_symbol++);
        } else if (PyLong_CheckExact(size)) {
            spell_value(words, size);
        } else {
            words_add_new(words, PyObject_Repr(size));
        }
    }
    words_add_byte(words, ']');
}

/* Arrays of one shape share their metadata, so its latest texts are remembered. */
void spell_metadata(Words *words, PyObject *metadata, int symbolic, int first_symbol) {
    static struct {
        PyObject *metadata;
        uint8_t length;
        char text[23];
    } remembered[REMEMBERED_SHAPES];
    size_t place = ((uintptr_t)metadata >> 6) % REMEMBERED_SHAPES, start = words->length;
    if (metadata == NULL) {
        words_add_text(words, "array");
        return;
    }
    if (symbolic == 0 && remembered[place].metadata == metadata) {
        words_add_bytes(words, remembered[place].text, remembered[place].length);
        return;
    }
    spell_dtype_and_shape(words, metadata, symbolic, first_symbol);
    size_t length = words->length - start;
    if (symbolic == 0 && !words->failed && length <= sizeof remembered->text &&
        memchr(words->bytes + start, '(', length) == NULL) { /* As in spell_dtype(). */
        remembered[place].length = (uint8_t)length;
        memcpy(remembered[place].text, words->bytes + start, length);
        Py_XSETREF(remembered[place].metadata, Py_NewRef(metadata));
    }
}

static bool is_printable(PyObject *value, int depth) {
    bool printable = PyTuple_Check(value) && class_is_frozen(Py_TYPE(value)) && depth < DEEPEST_OPERAND;
    for (Py_ssize_t i = 0; printable && i < PyTuple_GET_SIZE(value); i++) {
        printable = is_printable(PyTuple_GET_ITEM(value, i), depth + 1);
    }
    return printable || is_constant(value) || library_nature(Py_TYPE(value)) == NATURE_VALUE;
}

/* Whether repr() would only put it in quotes. */
static bool is_simple_string(PyObject *value) {
    if (!PyUnicode_CheckExact(value) || !PyUnicode_IS_ASCII(value) || PyUnicode_GET_LENGTH(value) > LONGEST_VALUE - 2) {
        return false;
    }
    const char *text = PyUnicode_DATA(value);
    for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(value); i++) {
        if (text[i] < ' ' || text[i] > '~' || text[i] == '\'' || text[i] == '\\') {
            return false;
        }
    }
    return true;
}

/* Finding the shortest digits takes a microsecond, and a model has only a few floats. */
static void spell_float(Words *words, PyObject *value) {
    static struct {
        uint64_t bits;
        PyObject *text;
    } remembered[REMEMBERED_FLOATS];
    uint64_t bits;
    memcpy(&bits, &((PyFloatObject *)value)->ob_fval, sizeof bits);
    size_t place = table_mix(bits, 0) % REMEMBERED_FLOATS;
    if (remembered[place].text == NULL || remembered[place].bits != bits) {
        Py_XSETREF(remembered[place].text, PyObject_Repr(value));
        remembered[place].bits = bits;
    }
    words_add_new(words, Py_XNewRef(remembered[place].text));
}

/* As repr(), for what indexes or sizes an array. Returns false, perhaps having added something, for anything else. */
static bool spell_subscript(Words *words, PyObject *value, int depth) {
    int overflow = 1;
    long long number = PyLong_CheckExact(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : 0;
    if (overflow == 0) {
        words_add_number(words, number);
        return true;
    }
    if (value == Py_None || value == Py_Ellipsis || PyBool_Check(value)) {
        words_add_text(words, value == Py_None    ? "None"
                              : value == Py_True  ? "True"
                              : value == Py_False ? "False"
                                                  : "Ellipsis");
        return true;
    }
    bool is_slice = PySlice_Check(value);
    if (depth == DEEPEST_SUBSCRIPT ||
        !(is_slice || (PyTuple_CheckExact(value) && PyTuple_GET_SIZE(value) <= LONGEST_VALUE))) {
        return false;
    }
    Py_ssize_t count = is_slice ? 3 : PyTuple_GET_SIZE(value);
    words_add_text(words, is_slice ? "slice(" : "(");
    for (Py_ssize_t i = 0; i < count; i++) {
        const PySliceObject *slice = (PySliceObject *)value;
        PyObject *item = !is_slice ? PyTuple_GET_ITEM(value, i)
                         : i == 0  ? slice->start
                         : i == 1  ? slice->stop
                                   : slice->step;
        if (i > 0) {
            words_add_text(words, ", ");
        }
        if (!spell_subscript(words, item, is_slice ? DEEPEST_SUBSCRIPT : depth + 1)) {
            return false;
        }
    }
    if (count == 1) {
        words_add_byte(words, ',');
    }
    words_add_byte(words, ')');
    return true;
}

/* The commonest values, as the general way would give them. */
static bool spell_common_value(Words *words, PyObject *value) {
    size_t start = words->length;
    if (spell_subscript(words, value, 0) && words->length - start <= LONGEST_VALUE) {
        return true;
    }
    words->length = start;
    if (PyFloat_CheckExact(value)) {
        spell_float(words, value);
    } else if (PyType_Check(value)) {
        words_add_text(words, ((PyTypeObject *)value)->tp_name);
    } else if (is_simple_string(value)) {
        words_add_byte(words, '\'');
        words_add_name(words, value);
        words_add_byte(words, '\'');
    } else {
        return false;
    }
    return true;
}

static void spell_repr(Words *words, PyObject *value) {
    PyObject *text = is_printable(value, 0) ? PyObject_Repr(value) : NULL;
    if (text == NULL) {
        PyErr_Clear(); /* An int can be too long to print. */
        spell(words, "<%s>", Py_TYPE(value)->tp_name);
    } else if (PyUnicode_GET_LENGTH(text) > LONGEST_VALUE) {
        words_add_new(words, PyUnicode_Substring(text, 0, LONGEST_VALUE - 3));
        words_add_text(words, "...");
        Py_DECREF(text);
    } else {
        words_add_new(words, text);
    }
}

void spell_value(Words *words, PyObject *value) {
    if (value == NULL) {
        words_add_text(words, "absent");
    } else if (spell_common_value(words, value)) {
        return;
    } else if (PyCode_Check(value)) {
        spell(words, "<code %U>", ((PyCodeObject *)value)->co_qualname);
    } else if (PyFunction_Check(value) || is_builtin_function(value) || is_field(value) ||
               Py_TYPE(value)->tp_flags & Py_TPFLAGS_METHOD_DESCRIPTOR) {
        words_add_new(words, callable_name(value));
    } else if (is_kernel(value)) {
        spell(words, "<kernel %U>", ((Kernel *)value)->signature->name);
    } else if (PyModule_Check(value) && PyDict_GetItem(PyModule_GetDict(value), NAME(name)) != NULL) {
        spell(words, "<module %V>", PyDict_GetItem(PyModule_GetDict(value), NAME(name)));
    } else if (library_nature(Py_TYPE(value)) == NATURE_ARRAY) {
        PyObject *metadata = array_metadata(value);
        spell_metadata(words, metadata, 0, 0);
        Py_XDECREF(metadata);
    } else {
        spell_repr(words, value);
    }
}
