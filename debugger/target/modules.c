#include "debugger/target/modules.h"

#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/user_place.h"

enum { MODULE_DEPTH_LIMIT = 64 };

static bool has_module_base(PyTypeObject *type) {
    FOR_EACH(base, type->tp_mro) {
        const char *name = ((PyTypeObject *)base)->tp_name;
        if (strcmp(name, "Module") == 0 || strcmp(name, "Layer") == 0) {
            return true;
        }
    }
    return false;
}

/* A module's dict of children, borrowed; NULL for any other object. The dict identifies the module, since a translator
 * shows a module that the traced code has changed as a shallow copy. */
static PyObject *children_of(PyObject *value) {
    OWNED fields = value != NULL && has_module_base(Py_TYPE(value)) ? PyObject_GenericGetDict(value, NULL) : NULL;
    PyErr_Clear();
    PyObject *children = field(fields, "_modules") ? field(fields, "_modules") : field(fields, "_sub_layers");
    return children != NULL && PyDict_Check(children) ? children : NULL;
}

/* Borrowed: the path of a module in `paths`, or NULL. */
static PyObject *path_of(PyObject *paths, PyObject *module) {
    OWNED key = children_of(module) ? PyLong_FromVoidPtr(children_of(module)) : NULL;
    return key ? PyDict_GetItem(paths, key) : NULL;
}

/* Enters a module and all beneath it in `paths`. One that is there already keeps its path. */
static void add_paths(PyObject *paths, PyObject *module, const char *path, int depth) {
    TEXT_SCOPE;
    PyObject *children = children_of(module), *name, *child;
    if (children == NULL || depth > MODULE_DEPTH_LIMIT || path_of(paths, module) != NULL) {
        return;
    }
    OWNED key = PyLong_FromVoidPtr(children);
    OWNED text = key ? string_from(path) : NULL;
    if (text == NULL || PyDict_SetItem(paths, key, text) < 0) {
        return;
    }
    for (Py_ssize_t position = 0; PyDict_Next(children, &position, &name, &child);) {
        /* By torch.compile, or by torch.export. */
        bool is_wrapped = strcmp(bytes_of(name), "_orig_mod") == 0 || strcmp(bytes_of(name), "_export_root") == 0;
        const char *inner = is_wrapped ? path : text_format("%s%s%s", path, path[0] ? "." : "", bytes_of(name));
        add_paths(paths, child, inner, depth + 1);
    }
}

/* A new reference to the `self` of a frame being translated, if that is a module; otherwise NULL. */
static PyObject *module_at(Target *target, int level) {
    TargetFrame frame;
    if (target->type->locals == NULL || target->type->frame(target, level, &frame) <= 0 ||
        strcmp(bytes_of(item_at(routine_local_names(frame.routine), 0)), "self") != 0) {
        return NULL;
    }
    OWNED locals = target->type->locals(target, level);
    PyErr_Clear();
    return children_of(field(locals, "self")) ? Py_NewRef(field(locals, "self")) : NULL;
}

/* Adds the modules that plain Python is calling, from the innermost out. Only the frameworks' own frames are read,
 * since reading a frame's variables can keep their values alive for longer. */
static void add_calling_modules(PyObject *modules) {
    OWNED frame = Py_XNewRef(PyEval_GetFrame());
    while (frame != NULL) {
        OWNED code = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
        const char *file = bytes_of(((PyCodeObject *)code)->co_filename);
        const char *function = bytes_of(((PyCodeObject *)code)->co_qualname);
        bool is_call = strcmp(function, "Module._call_impl") == 0 || strcmp(function, "Layer.__call__") == 0;
        OWNED locals = is_call && code_is_library(file, function) ? PyFrame_GetLocals((PyFrameObject *)frame) : NULL;
        if (locals != NULL && list_add(modules, PyMapping_GetItemString(locals, "self")) < 0) {
            PyErr_Clear();
        }
        Py_SETREF(frame, (PyObject *)PyFrame_GetBack((PyFrameObject *)frame));
    }
}

/* The longest path to a module from a global of the calling code, for blocks that a plain loop calls; or "". */
static const char *path_from_globals(PyObject *module) {
    OWNED frame = (PyObject *)model_caller();
    OWNED globals = frame ? PyFrame_GetGlobals((PyFrameObject *)frame) : NULL;
    OWNED values = globals ? PyDict_Values(globals) : NULL;
    const char *longest = "";
    FOR_EACH(value, values) {
        OWNED paths = children_of(value) && value != module ? PyDict_New() : NULL;
        if (paths != NULL) {
            add_paths(paths, value, "", 0);
            const char *path = bytes_of(path_of(paths, module));
            longest = strlen(path) > strlen(longest) ? path : longest;
        }
    }
    return longest;
}

void modules_name_frames(Target *target, PyObject *stack) {
    TEXT_SCOPE;
    OWNED modules = PyList_New(0); /* For each level a module or None, and then those of the callers. */
    OWNED paths = PyDict_New();
    bool has_module = false;
    for (int level = 0; modules != NULL && level < length_of(stack); level++) {
        OWNED module = module_at(target, level);
        has_module |= module != NULL;
        (void)list_add(modules, Py_NewRef(or_none(module)));
    }
    if (has_module && paths != NULL) {
        add_calling_modules(modules);
        for (Py_ssize_t index = length_of(modules) - 1; index >= 0; index--) {
            PyObject *module = item_at(modules, index);
            if (module != Py_None && path_of(paths, module) == NULL) {
                add_paths(paths, module, path_from_globals(module), 0);
            }
        }
        for (Py_ssize_t level = 0; level < length_of(stack); level++) {
            Location *frame = AS(Location, item_at(stack, level));
            PyObject *module = item_at(modules, level), *path = path_of(paths, module);
            if (path != NULL && set_member(&frame->module_class, PyType_GetName(Py_TYPE(module))) == 0) {
                Py_XSETREF(frame->module, PyUnicode_GET_LENGTH(path) > 0 ? Py_NewRef(path) : NULL);
            }
        }
    }
    PyErr_Clear();
}

void modules_name_event(EventRecord *event) {
    FOR_EACH_AS(Location, frame, event->stack) {
        if (PyObject_RichCompareBool(or_none(frame->file), or_none(event->file), Py_EQ) > 0 &&
            PyObject_RichCompareBool(or_none(frame->function), or_none(event->function), Py_EQ) > 0) {
            Py_XSETREF(event->module_class, Py_XNewRef(frame->module_class));
            Py_XSETREF(event->module, Py_XNewRef(frame->module));
            return;
        }
    }
}

const char *module_text(PyObject *module_class, PyObject *module) {
    if (module_class == NULL) {
        return "";
    }
    return module ? text_format(" of %s (%s)", text_of(module_class), text_of(module))
                  : text_format(" of %s", text_of(module_class));
}
