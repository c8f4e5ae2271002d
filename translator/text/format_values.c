/* translator/text/format_values.c: places, types and values as text. */
#include "translator/text/format.h"

#include "translator/inspect.h"

int site_line(Site site) {
    int line = site.code->annotations[site.instruction].position.line;
    return line > 0 ? line : site.code->object->co_firstlineno;
}

PyObject *(*translator_file_label)(PyObject *path);

void format_site(TextBuffer *buffer, Site site) {
    if (site.code == NULL) {
        text_buffer_add_text(buffer, "<the captured callable>");
        return;
    }
    PyObject *path = site.code->object->co_filename;
    Py_ssize_t length = PyUnicode_GET_LENGTH(path);
    PyObject *label = translator_file_label ? translator_file_label(path) : NULL;
    if (label == NULL) {
        label = PyUnicode_Substring(path, PyUnicode_FindChar(path, '/', 0, length, -1) + 1, length);
    }
    text_buffer_add_new(buffer, label);
    format_into(buffer, ":%d", site_line(site));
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

/* Recent names are remembered, since NumPy writes a dtype's name in Python, which takes microseconds. */
void format_dtype(TextBuffer *buffer, PyObject *dtype) {
    static struct { PyObject *dtype, *name; } remembered[REMEMBERED_DTYPES];
    static unsigned oldest;
    for (int i = 0; i < REMEMBERED_DTYPES; i++) {
        if (remembered[i].dtype == dtype) {
            text_buffer_add_name(buffer, remembered[i].name);
            return;
        }
    }
    PyObject *name = dtype_name(dtype);
    if (name != NULL && PyUnicode_FindChar(name, '(', 0, PY_SSIZE_T_MAX, 1) < 0) { /* Fields can be renamed. */
        unsigned place = oldest++ % REMEMBERED_DTYPES;
        Py_XSETREF(remembered[place].name, Py_NewRef(name));
        Py_XSETREF(remembered[place].dtype, Py_NewRef(dtype));
    }
    text_buffer_add_new(buffer, name);
}

void format_metadata(TextBuffer *buffer, PyObject *metadata, int symbolic, int first_symbol) {
    if (metadata == NULL) {
        text_buffer_add_text(buffer, "array");
        return;
    }
    PyObject *shape = PyTuple_GET_ITEM(metadata, 1);
    format_dtype(buffer, PyTuple_GET_ITEM(metadata, 0));
    text_buffer_add_byte(buffer, '[');
    for (int i = 0; shape != Py_None && i < PyTuple_GET_SIZE(shape); i++) {
        PyObject *size = PyTuple_GET_ITEM(shape, i);
        if (i > 0) {
            text_buffer_add_byte(buffer, ',');
        }
        if (i < 31 && symbolic >> i & 1) {
            format_into(buffer, "s%d", first_symbol++);
        } else if (PyLong_CheckExact(size)) {
            text_buffer_add_number(buffer, PyLong_AsLongLong(size));
        } else {
            text_buffer_add_new(buffer, PyObject_Repr(size));
        }
    }
    text_buffer_add_byte(buffer, ']');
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

static void format_repr(TextBuffer *buffer, PyObject *value) {
    PyObject *text = is_printable(value, 0) ? PyObject_Repr(value) : NULL;
    if (text != NULL && is_censored(value)) {
        Py_SETREF(text, translator_censor->mask(text));
    }
    if (text == NULL) {
        PyErr_Clear(); /* An int can be too long to print. */
        format_into(buffer, "<%s>", Py_TYPE(value)->tp_name);
    } else if (PyUnicode_GET_LENGTH(text) > LONGEST_VALUE) {
        text_buffer_add_new(buffer, PyUnicode_Substring(text, 0, LONGEST_VALUE - 3));
        text_buffer_add_text(buffer, "...");
        Py_DECREF(text);
    } else {
        text_buffer_add_new(buffer, text);
    }
}

void format_value(TextBuffer *buffer, PyObject *value) {
    if (value == NULL) {
        text_buffer_add_text(buffer, "absent");
    } else if (PyType_Check(value)) {
        text_buffer_add_text(buffer, ((PyTypeObject *)value)->tp_name);
    } else if (PyCode_Check(value)) {
        format_into(buffer, "<code %U>", ((PyCodeObject *)value)->co_qualname);
    } else if (PyFunction_Check(value) || is_builtin_function(value) || is_field(value) ||
               Py_TYPE(value)->tp_flags & Py_TPFLAGS_METHOD_DESCRIPTOR) {
        text_buffer_add_new(buffer, callable_name(value));
    } else if (is_kernel(value)) {
        format_into(buffer, "<kernel %U>", ((Kernel *)value)->signature->name);
    } else if (PyModule_Check(value) && PyDict_GetItem(PyModule_GetDict(value), NAME(name)) != NULL) {
        format_into(buffer, "<module %V>", PyDict_GetItem(PyModule_GetDict(value), NAME(name)));
    } else if (library_nature(Py_TYPE(value)) == NATURE_ARRAY) {
        PyObject *metadata = array_metadata(value);
        format_metadata(buffer, metadata, 0, 0);
        Py_XDECREF(metadata);
    } else {
        format_repr(buffer, value);
    }
}
