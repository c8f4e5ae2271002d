/* translator/text/format_values.c: places, types and values in words. */
#include "translator/text/format.h"

#include "translator/inspect.h"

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

void spell_metadata(Words *words, PyObject *metadata, int symbolic, int first_symbol) {
    if (metadata == NULL) {
        words_add_text(words, "array");
        return;
    }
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
            words_add_number(words, PyLong_AsLongLong(size));
        } else {
            words_add_new(words, PyObject_Repr(size));
        }
    }
    words_add_byte(words, ']');
}

static bool is_printable(PyObject *value, int depth) {
    bool printable = PyTuple_Check(value) && class_is_frozen(Py_TYPE(value)) && depth < DEEPEST_OPERAND;
    for (Py_ssize_t i = 0; printable && i < PyTuple_GET_SIZE(value); i++) {
        printable = is_printable(PyTuple_GET_ITEM(value, i), depth + 1);
    }
    return printable || is_constant(value) || library_nature(Py_TYPE(value)) == NATURE_VALUE;
}

const Censor *translator_censor;

static bool is_censored(PyObject *value) {
    return translator_censor != NULL && (PyUnicode_Check(value) || PyBytes_Check(value) || PyTuple_Check(value));
}

void note_guarded_value(const Segment *segment, uint32_t index, PyObject *value) {
    if (value != NULL && is_censored(value)) {
        OWNED source = source_text(segment, index);
        translator_censor->note(source, value);
    }
}

static void spell_repr(Words *words, PyObject *value) {
    PyObject *text = is_printable(value, 0) ? PyObject_Repr(value) : NULL;
    if (text != NULL && is_censored(value)) {
        Py_SETREF(text, translator_censor->mask(text));
    }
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
    } else if (PyType_Check(value)) {
        words_add_text(words, ((PyTypeObject *)value)->tp_name);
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
