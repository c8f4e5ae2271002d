/* debugger/commands/kernels.c: commands for native kernels. */
#include "translator/kernels.h"
#include "debugger/commands/commands.h"
#include "debugger/session/expressions.h"
#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/describe_value.h"

static PyObject *kernel_on_the_path(const char *name) {
    OWNED found = kernel_find(name);
    if (found == Py_None) {
        set_error("there is no kernel '%s' in this frame, among those loaded, or on SOTDB_KERNEL_PATH",
                  text_cut(name, 80));
    }
    OWNED kernels = found != NULL && found != Py_None
                        ? call_python("sotdb._core", "load_kernels", "O", field(found, "manifest"))
                        : NULL;
    return kernels ? PyObject_GetAttrString(kernels, strrchr(field_text(found, "name"), '.') + 1) : NULL;
}

/* The kernel that `text` names: its value in the selected frame if that is a kernel, or else a kernel of that name. */
static PyObject *kernel_meant(const char *text) {
    OWNED value = expression_evaluate(text);
    PyErr_Clear();
    OWNED kernels = is_kernel(value) ? NULL : kernels_loaded();
    PyObject *known = is_kernel(value) ? value : NULL;
    FOR_EACH(each, kernels) {
        known = kernel_is_named(each, text) ? each : known;
    }
    return known ? Py_NewRef(known) : kernel_on_the_path(text);
}

/* Shows the `inout` arrays, whose new contents are otherwise nowhere to be seen. */
static int show_changed(PyObject *kernel, PyObject *positional, PyObject *named) {
    OWNED changed = kernel_changed_arguments(kernel, positional, named);
    FOR_EACH(pair, changed) {
        say("%s (a copy) = %s\n", text_of(item_at(pair, 0)), value_describe(NULL, item_at(pair, 1), DETAIL_FULL));
    }
    return changed ? 0 : -1;
}

static int show_results(PyObject *kernel, PyObject *result) {
    OWNED names = kernel_result_names(kernel);
    for (Py_ssize_t index = 0; index < length_of(names); index++) {
        const char *name = item_at(names, index) == Py_None ? "returned" : text_of(item_at(names, index));
        PyObject *value = length_of(names) == 1 ? result : item_at(result, index);
        say("%s = %s\n", name, value_describe(NULL, value, DETAIL_FULL));
    }
    return names ? 0 : -1;
}

int run_call(const char *arguments) {
    const char *parenthesis = strchr(arguments, '(');
    if (parenthesis == NULL || parenthesis == arguments) {
        return fail("give a kernel and its arguments, as in 'call smooth(x, 0.5)'; 'info kernels' lists the kernels");
    }
    OWNED_TEXT name = text_copy(text_trim(text_format("%.*s", (int)(parenthesis - arguments), arguments)));
    OWNED kernel = expression_check(arguments) < 0 ? NULL : kernel_meant(name);
    OWNED given = kernel ? expression_copied_arguments(parenthesis) : NULL;
    PyObject *positional = item_at(given, 0), *named = item_at(given, 1);
    console_flush();
    OWNED result = given ? PyObject_Call(kernel, positional, named) : NULL;
    return result == NULL || show_results(kernel, result) < 0 ? -1 : show_changed(kernel, positional, named);
}

int run_info_kernels(const char *arguments) {
    OWNED kernels = kernels_loaded();
    PyObject *shown = NULL;
    FOR_EACH(kernel, kernels) {
        if (kernel_manifest_path(kernel) != shown) {
            shown = kernel_manifest_path(kernel);
            say_styled(STYLE_PLACE, "%s", text_of(shown));
            say("\n");
        }
        OWNED signature = kernel_signature_text(kernel);
        say("  %s\n", text_of(signature));
    }
    if (kernels != NULL && length_of(kernels) == 0) {
        say("No kernel has been loaded.\n");
    }
    return PyErr_Occurred() ? -1 : 0;
}
