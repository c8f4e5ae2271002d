/* debugger/commands/kernels.c: commands for native kernels. */
#include "debugger/commands/commands.h"
#include "debugger/session/expressions.h"
#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/target/describe_value.h"
#include "translator/kernels/kernel.h"
#include "translator/kernels/search.h"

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
        const Kernel *kernel = (Kernel *)each;
        bool is_named = strcmp(PyBytes_AS_STRING(kernel->full_name), text) == 0 ||
                        PyUnicode_CompareWithASCIIString(kernel->signature->name, text) == 0;
        known = is_named ? each : known;
    }
    return known ? Py_NewRef(known) : kernel_on_the_path(text);
}

/* Shows the `inout` arrays, whose new contents are otherwise nowhere to be seen. */
static void show_changed(const Kernel *kernel, PyObject *positional, PyObject *named) {
    for (int index = 0; index < kernel->required; index++) {
        const KernelArgument *argument = &kernel->signature->arguments[kernel->parameters[index]];
        PyObject *value =
            index < length_of(positional) ? item_at(positional, index) : PyDict_GetItem(named, argument->name);
        if (argument->role == ARGUMENT_INOUT) {
            say("%s (a copy) = %s\n", text_of(argument->name), value_describe(NULL, value, DETAIL_FULL));
        }
    }
}

static void show_results(const Kernel *kernel, PyObject *result) {
    int has_value = kernel->signature->returns != KERNEL_VOID,
        count = has_value + kernel->parameter_count - kernel->required;
    for (int index = 0; index < count; index++) {
        const char *name = "returned";
        if (index >= has_value) {
            name = text_of(kernel->signature->arguments[kernel->parameters[kernel->required + index - has_value]].name);
        }
        say("%s = %s\n", name, value_describe(NULL, count == 1 ? result : item_at(result, index), DETAIL_FULL));
    }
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
    if (result == NULL) {
        return -1;
    }
    show_results((Kernel *)kernel, result);
    show_changed((Kernel *)kernel, positional, named);
    return 0;
}

int run_info_kernels(const char *arguments) {
    OWNED kernels = kernels_loaded();
    const Manifest *shown = NULL;
    FOR_EACH(each, kernels) {
        const Kernel *kernel = (Kernel *)each;
        if (kernel->manifest != shown) {
            shown = kernel->manifest;
            say_styled(STYLE_PLACE, "%s", text_of(shown->path));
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
