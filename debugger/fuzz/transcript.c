#include "debugger/fuzz/transcript.h"

#include <ctype.h>

enum { DEEPEST_VALUE = 40, LONGEST_STREAM = 20 };

/* The run in progress. `output` is NULL between runs, when finalisers may still print. */
static struct {
    FILE *output;
    PyObject *globals;
    int observations;
} run;

typedef struct {
    PyObject *numbers; /* The address of each mutable object met so far -> its number. */
    PyObject *kept;    /* Keeps those addresses from being reused. */
    int depth;
} Walk;

/* Describing never fails: whatever cannot be read is written as "?", the same in both runs. */
static void describe(Walk *walk, PyObject *value);

/* Steals `text`, which may be NULL. Addresses differ between runs, so they are left out. */
static void write_text(PyObject *text) {
    const char *bytes = text == NULL ? NULL : PyUnicode_AsUTF8(text);
    if (bytes == NULL) {
        PyErr_Clear();
        bytes = "?";
    }
    for (const char *address; (address = strstr(bytes, " at 0x")) != NULL;) {
        fwrite(bytes, 1, (size_t)(address - bytes), run.output);
        for (bytes = address + strlen(" at 0x"); isxdigit((unsigned char)*bytes);) {
            bytes++;
        }
    }
    fputs(bytes, run.output);
    Py_XDECREF(text);
}

/* Steals `value`, which may be NULL. */
static void describe_part(Walk *walk, const char *label, PyObject *value) {
    if (value == NULL) {
        PyErr_Clear();
        return;
    }
    fputs(label, run.output);
    describe(walk, value);
    Py_DECREF(value);
}

static void describe_items(Walk *walk, PyObject *iterable) {
    PyObject *items = PySequence_Fast(iterable, "");
    fputc('[', run.output);
    for (Py_ssize_t index = 0; items != NULL && index < PySequence_Fast_GET_SIZE(items); index++) {
        describe_part(walk, index > 0 ? ", " : "", Py_NewRef(PySequence_Fast_GET_ITEM(items, index)));
    }
    fputc(']', run.output);
    PyErr_Clear();
    Py_XDECREF(items);
}

static void describe_exception(Walk *walk, PyObject *exception) {
    describe_part(walk, " ", PyObject_Str(exception));
    PyObject *traceback = PyException_GetTraceback(exception);
    PyTracebackObject *entry = traceback == Py_None ? NULL : (PyTracebackObject *)traceback;
    for (; entry != NULL; entry = entry->tb_next) {
        PyCodeObject *code = PyFrame_GetCode(entry->tb_frame);
        fputs(" in ", run.output);
        write_text(Py_NewRef(code->co_name));
        describe_part(walk, ":", PyObject_GetAttrString((PyObject *)entry, "tb_lineno"));
        Py_DECREF(code);
    }
    Py_XDECREF(traceback);
    describe_part(walk, " context ", PyException_GetContext(exception));
    describe_part(walk, " cause ", PyException_GetCause(exception));
}

static void describe_array(Walk *walk, PyObject *array) {
    PyObject *dtype = PyObject_GetAttrString(array, "dtype");
    /* Far quicker than the dtype's repr. */
    PyObject *code = dtype == NULL ? NULL : PyObject_GetAttrString(dtype, "str");
    PyErr_Clear();
    write_text(code != NULL || dtype == NULL ? code : PyObject_Repr(dtype));
    Py_XDECREF(dtype);
    describe_part(walk, " shape ", PyObject_GetAttrString(array, "shape"));
    describe_part(walk, " grad ", PyObject_GetAttrString(array, "requires_grad"));
    PyObject *elements = PyObject_CallMethod(array, "tolist", NULL);
    fputc(' ', run.output);
    write_text(elements == NULL ? NULL : PyObject_Repr(elements));
    Py_XDECREF(elements);
}

static bool is_private(PyObject *name) {
    return !PyUnicode_Check(name) || PyUnicode_GET_LENGTH(name) == 0 || PyUnicode_READ_CHAR(name, 0) == '_';
}

static bool is_programs_class(PyTypeObject *type) {
    if (!PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) || type->tp_dict == NULL) {
        return false;
    }
    PyObject *module = PyDict_GetItemString(type->tp_dict, "__module__");
    return module != NULL && module == PyDict_GetItemString(run.globals, "__name__");
}

/* The numbers among a class's attributes, or the slots of its `instance`. */
static void describe_members(Walk *walk, PyTypeObject *type, PyObject *instance) {
    PyObject *name, *member;
    for (Py_ssize_t position = 0; PyDict_Next(type->tp_dict, &position, &name, &member);) {
        if (instance != NULL && Py_IS_TYPE(member, &PyMemberDescr_Type)) {
            describe_part(walk, " ", PyObject_GenericGetAttr(instance, name));
        } else if (instance == NULL && PyNumber_Check(member) && !is_private(name)) {
            describe_part(walk, " ", PyTuple_Pack(2, name, member));
        }
    }
}

/* Writes the object's number. Returns true if the object was met before, so that there is no more to say. */
static bool write_identity(Walk *walk, PyObject *value) {
    PyObject *address = PyLong_FromVoidPtr(value);
    PyObject *fresh = PyLong_FromSsize_t(PyDict_GET_SIZE(walk->numbers));
    Py_ssize_t before = PyDict_GET_SIZE(walk->numbers);
    PyObject *number = address && fresh ? PyDict_SetDefault(walk->numbers, address, fresh) : NULL;
    if (number != NULL && PyList_Append(walk->kept, value) == 0) {
        fprintf(run.output, "#%ld", PyLong_AsLong(number));
    }
    PyErr_Clear();
    Py_XDECREF(address);
    Py_XDECREF(fresh);
    return PyDict_GET_SIZE(walk->numbers) == before;
}

static void describe_contents(Walk *walk, PyObject *value) {
    PyTypeObject *type = Py_TYPE(value);
    if (PyList_Check(value) || PyAnySet_Check(value)) {
        describe_items(walk, value);
    } else if (PyDict_Check(value)) {
        PyObject *items = PyMapping_Items(value);
        describe_items(walk, items == NULL ? Py_None : items);
        Py_XDECREF(items);
    } else if (PyExceptionInstance_Check(value)) {
        describe_exception(walk, value);
    } else if (PyCell_Check(value)) {
        describe_part(walk, " ", PyCell_Get(value));
    } else if (PyMethod_Check(value)) {
        describe_part(walk, " of ", Py_NewRef(PyMethod_GET_SELF(value)));
    } else if (PyType_Check(value)) {
        fprintf(run.output, " %s", ((PyTypeObject *)value)->tp_name);
        if (is_programs_class((PyTypeObject *)value)) {
            describe_members(walk, (PyTypeObject *)value, NULL);
        }
    } else if (PyModule_Check(value)) {
        describe_part(walk, " ", Py_XNewRef(PyDict_GetItemString(PyModule_GetDict(value), "n")));
    } else if (is_programs_class(type) || strcmp(type->tp_name, "types.SimpleNamespace") == 0) {
        describe_part(walk, " ", PyObject_GenericGetDict(value, NULL));
        if (is_programs_class(type)) {
            describe_members(walk, type, value);
        }
    } else if (PyObject_HasAttrString((PyObject *)type, "tolist")) {
        fputc(' ', run.output);
        describe_array(walk, value);
    }
}

static bool is_immutable_scalar(PyObject *value) {
    return value == Py_None || PyLong_Check(value) || PyFloat_Check(value) || PyComplex_Check(value) ||
           PyUnicode_Check(value) ||
           (strncmp(Py_TYPE(value)->tp_name, "numpy.", 6) == 0 && PyNumber_Check(value) && !PySequence_Check(value));
}

/* An iterator that stands in for a builtin one differs in type() but not in __class__; see docs/exactness.md. */
static void write_class_name(PyObject *value) {
    PyTypeObject *type = Py_TYPE(value);
    bool asks = PyIter_Check(value) && !is_programs_class(type);
    PyObject *claimed = asks ? PyObject_GetAttrString(value, "__class__") : NULL;
    fputs((claimed != NULL && PyType_Check(claimed) ? (PyTypeObject *)claimed : type)->tp_name, run.output);
    PyErr_Clear();
    Py_XDECREF(claimed);
}

static void describe(Walk *walk, PyObject *value) {
    if (++walk->depth > DEEPEST_VALUE) {
        fputs("...", run.output);
    } else if (is_immutable_scalar(value)) {
        write_text(PyObject_Repr(value));
    } else if (PyTuple_Check(value)) {
        fputs(Py_TYPE(value)->tp_name, run.output);
        describe_items(walk, value);
    } else if (!PyType_Check(value) && !is_programs_class(Py_TYPE(value)) && !PyMethod_Check(value) &&
               PyCallable_Check(value)) {
        /* A function and its captured form must read alike. */
        describe_part(walk, "function ", PyObject_GetAttrString(value, "__qualname__"));
        PyObject *closure = PyFunction_Check(value) ? PyFunction_GET_CLOSURE(value) : NULL;
        describe_part(walk, " closure ", Py_XNewRef(closure));
    } else {
        write_class_name(value);
        if (!write_identity(walk, value)) {
            describe_contents(walk, value);
        }
    }
    walk->depth--;
}

/* A generator that the entry point returns does its work only now. */
static PyObject *drain(PyObject *generator) {
    PyObject *items = PyList_New(0);
    for (bool more = true; more && items != NULL && PyList_GET_SIZE(items) < LONGEST_STREAM;) {
        PyObject *item;
        more = PyIter_Send(generator, Py_None, &item) == PYGEN_NEXT;
        item = item != NULL ? item : PyErr_GetRaisedException();
        if (PyList_Append(items, item) < 0) {
            Py_CLEAR(items);
        }
        Py_DECREF(item);
    }
    return items;
}

static PyObject *observe(PyObject *self, PyObject *value) {
    if (run.output == NULL) {
        Py_RETURN_NONE;
    }
    PyObject *result = PyGen_Check(value) ? drain(value) : Py_NewRef(value);
    Walk walk = {.numbers = PyDict_New(), .kept = PyList_New(0)};
    PyObject *globals = result && walk.numbers && walk.kept ? PyDict_Items(run.globals) : NULL;
    if (globals != NULL) {
        fprintf(run.output, "observation %d: ", ++run.observations);
        describe(&walk, result);
        for (Py_ssize_t index = 0; index < PyList_GET_SIZE(globals); index++) {
            PyObject *name = PyTuple_GET_ITEM(PyList_GET_ITEM(globals, index), 0);
            if (!is_private(name) && PyUnicode_CompareWithASCIIString(name, "capture") != 0) {
                fprintf(run.output, "\nobservation %d, global ", run.observations);
                write_text(Py_NewRef(name));
                describe_part(&walk, ": ", Py_NewRef(PyTuple_GET_ITEM(PyList_GET_ITEM(globals, index), 1)));
            }
        }
        fputc('\n', run.output);
    }
    Py_XDECREF(result);
    Py_XDECREF(walk.numbers);
    Py_XDECREF(walk.kept);
    if (globals == NULL) {
        return NULL;
    }
    Py_DECREF(globals);
    Py_RETURN_NONE;
}

static PyObject *write_output(PyObject *self, PyObject *text) {
    if (run.output != NULL) {
        write_text(PyObject_Str(text));
    }
    Py_RETURN_NONE;
}

static PyObject *show_warning(PyObject *self, PyObject *arguments) {
    PyObject *message, *category, *file, *line, *unused;
    if (!PyArg_UnpackTuple(arguments, "showwarning", 4, 6, &message, &category, &file, &line, &unused, &unused)) {
        return NULL;
    }
    if (run.output != NULL) {
        write_text(PyUnicode_FromFormat("warning at %S:%S: %R\n", file, line, message));
    }
    Py_RETURN_NONE;
}

static PyMethodDef hooks[] = {
    {"observe", observe, METH_O},
    {"write", write_output, METH_O},
    {"showwarning", show_warning, METH_VARARGS},
    {NULL},
};

/* The collector is off during a run, since capture allocates differently and would move its finalisers. */
static const char take_over[] = "import gc, io, sys, warnings\n"
                                "sys.stdout, sys.stderr = hooks, io.StringIO()\n"
                                "hooks.flush = sys.stderr.flush\n"
                                "warnings.showwarning = hooks.showwarning\n"
                                "warnings.simplefilter('always')\n"
                                "gc.freeze()\n"
                                "gc.disable()\n";

/* A borrowed module of the hooks, installed on first use. */
static PyObject *installed_hooks(void) {
    static PyObject *installed;
    if (installed == NULL) {
        PyObject *module = PyModule_New("hooks");
        PyObject *names =
            module && PyModule_AddFunctions(module, hooks) == 0 ? Py_BuildValue("{sO}", "hooks", module) : NULL;
        PyObject *done = names == NULL ? NULL : PyRun_String(take_over, Py_file_input, names, names);
        installed = done == NULL ? NULL : Py_NewRef(module);
        Py_XDECREF(done);
        Py_XDECREF(names);
        Py_XDECREF(module);
    }
    return installed;
}

char *transcribe_run(PyObject *code, PyObject *capture) {
    PyObject *module = installed_hooks();
    if (module == NULL) {
        return NULL;
    }
    run.globals = Py_BuildValue("{sssOsOsN}", "__name__", "__program__", "__builtins__", PyEval_GetBuiltins(),
                                "capture", capture, "observe", PyObject_GetAttrString(module, "observe"));
    if (run.globals == NULL) {
        return NULL;
    }
    char *text = NULL;
    size_t size;
    run.observations = 0;
    run.output = open_memstream(&text, &size);
    if (run.output != NULL) {
        PyObject *result = PyEval_EvalCode(code, run.globals, run.globals);
        result = result != NULL ? result : PyErr_GetRaisedException();
        Py_XDECREF(observe(NULL, result));
        Py_DECREF(result);
        if (fclose(run.output) != 0 || PyErr_Occurred()) {
            free(text);
            text = NULL;
        }
        run.output = NULL;
    }
    PyErr_Clear();
    Py_CLEAR(run.globals);
    PyGC_Enable();
    PyGC_Collect();
    PyGC_Disable();
    if (text == NULL) {
        PyErr_NoMemory();
    }
    return text;
}
