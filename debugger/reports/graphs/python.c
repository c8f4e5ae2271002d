/* debugger/reports/graphs/python.c: a graph as a Python file that runs without sotdb, on example inputs of its own
 * making.
 *
 * The program's own text, such as a name or a path, appears only in comments and in string literals. */
#include "debugger/reports/graphs/export.h"
#include "debugger/support/errors.h"
#include "debugger/support/protected.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"
#include "debugger/target/show.h"

/* For each library's example_maker. Weights are scaled and vectors are positive, so that a deep model stays finite. */
static const char example_values[] = "def example_values(uniform, shape):\n"
                                     "    if len(shape) < 2:\n"
                                     "        uniform *= 0.5\n"
                                     "        uniform += 0.5\n"
                                     "        return uniform\n"
                                     "    return (uniform * 2 - 1) / math.sqrt(max(math.prod(shape[1:]), 1))\n";

static const char native[] =
    "def native(library, symbol, returns, arguments):\n"
    "    \"\"\"A C kernel. Each argument is (name, role, type, shape); a shape that is no list counts elements.\"\"\"\n"
    "    function = ctypes.CDLL(library)[symbol]\n"
    "    function.restype = returns\n"
    "    outputs = [name for name, role, _, _ in arguments if role == 'out']\n"
    "    order = [name for name, role, _, _ in arguments if role not in ('out', 'inferred')] + outputs\n"
    "\n"
    "    def call(*positional, **named):\n"
    "        values, passed, shapes, tensor = dict(zip(order, positional), **named), {}, {}, None\n"
    "        arrays = [each for each in arguments if each[3] is not None]\n"
    "        for name, role, dtype, shape in sorted(arrays, key=lambda each: order.index(each[0])):\n"
    "            lengths = shape if isinstance(shape, list) else [shape]\n"
    "            if values.get(name) is None:\n"
    "                like = None if lengths is shape else shapes.get(shape)\n"
    "                array = numpy.zeros([values.get(n, n) for n in lengths] if like is None else like, dtype)\n"
    "                values[name] = array if tensor is None else sys.modules['torch'].from_numpy(array)\n"
    "            array = numpy.asarray(values[name])\n"
    "            tensor = values[name] if hasattr(values[name], 'data_ptr') else tensor\n"
    "            found = list(array.shape) if lengths is shape else [array.size]\n"
    "            if lengths is not shape and isinstance(shape, str) and shape not in values:\n"
    "                shapes[shape] = array.shape\n"
    "            wanted = [values.setdefault(n, m) if isinstance(n, str) else n for n, m in zip(lengths, found)]\n"
    "            if array.dtype != dtype or not array.flags.c_contiguous or (len(lengths), wanted) != (len(found), "
    "found):\n"
    "                raise ValueError(f'{symbol}: {name} must be a contiguous {dtype} array of shape {shape}')\n"
    "            passed[name] = ctypes.c_void_p(array.ctypes.data)\n"
    "        result = function(*(passed[n] if n in passed else getattr(ctypes, t)(values[n]) for n, _, t, _ in "
    "arguments))\n"
    "        results = [result] * (returns is not None) + [values[name] for name in outputs]\n"
    "        return tuple(results) if len(results) > 1 else results[0] if results else None\n"
    "\n"
    "    return call\n";

static const char ending[] = "if __name__ == '__main__':\n"
                             "    for name, value in zip(OUTPUTS, graph(*example_inputs())):\n"
                             "        print(name, '=', repr(value))\n";

static const char *quoted(PyObject *value) {
    OWNED literal = PyObject_ASCII(or_none(value));
    return literal ? bytes_of(literal) : "None";
}

/* Code is ASCII, and must not be escaped as text for a terminal is. */
static const char *code_in(PyObject *row, const char *key) {
    return field(row, key) ? bytes_of(field(row, key)) : "None";
}

static int add_imports(Buffer *output, PyObject *source) {
    OWNED own = length_of(field(source, "kernels")) > 0
                    ? Py_BuildValue("[sssss]", "itertools", "math", "ctypes", "numpy", "sys")
                    : Py_BuildValue("[ss]", "itertools", "math");
    OWNED all = own ? PySequence_Concat(own, field(source, "modules")) : NULL;
    OWNED modules = all ? list_from(PySet_New(all)) : NULL;
    if (modules == NULL || PyList_Sort(modules) < 0) {
        return -1;
    }
    FOR_EACH(module, modules) {
        buffer_format(output, "import %s\n", bytes_of(module));
    }
    return 0;
}

static void add_tables(Buffer *output, PyObject *source) {
    PyObject *inputs = field(source, "inputs");
    buffer_format(output, "\nFORMAT = %d\n\n# Where the program had each input.\nINPUTS = [\n", EXPORT_FORMAT);
    FOR_EACH(input, inputs) {
        buffer_format(output, "    %s,\n", quoted(field(input, "source")));
    }
    buffer_format(output, "]\nOUTPUTS = %s\n", quoted(field(source, "outputs")));
}

static void add_graph(Buffer *output, PyObject *source) {
    PyObject *inputs = field(source, "inputs"), *statements = field(source, "statements");
    PyObject *contexts = field(source, "contexts"), *outputs = field(source, "outputs");
    buffer_add(output, length_of(inputs) > 0 ? "\n\ndef graph(\n" : "\n\ndef graph(");
    FOR_EACH(input, inputs) {
        buffer_format(output, "    %s,  # %s\n", code_in(input, "name"), field_text(input, "type"));
    }
    buffer_add(output, "):\n");
    const char *indent = length_of(contexts) > 0 ? "        " : "    ";
    if (length_of(contexts) > 0) {
        buffer_format(output, "    with %s:\n", text_join(contexts, ", "));
    }
    FOR_EACH(statement, statements) {
        const char *place = place_text(statement);
        buffer_format(output, "%s%s%s%s\n", indent, code_in(statement, "code"), place[0] ? "  # " : "", place);
    }
    buffer_format(output, "%sreturn (%s%s)\n", indent, text_join(outputs, ", "), length_of(outputs) == 1 ? "," : "");
}

static void add_kernels(Buffer *output, PyObject *kernels) {
    if (length_of(kernels) > 0) {
        buffer_format(output, "\n\n%s\n", native);
    }
    FOR_EACH(kernel, kernels) {
        buffer_format(output, "\n%s = native(%s, %s, %s, [\n", code_in(kernel, "name"),
                      quoted(field(kernel, "library")), quoted(field(kernel, "symbol")), code_in(kernel, "returns"));
        PyObject *arguments = field(kernel, "arguments");
        FOR_EACH(argument, arguments) {
            buffer_format(output, "    %s,\n", bytes_of(argument));
        }
        buffer_add(output, "])\n");
    }
}

static void add_examples(Buffer *output, PyObject *source) {
    buffer_format(output, "\n\n%s", example_values);
    PyObject *makers = field(source, "example_makers");
    FOR_EACH(maker, makers) {
        buffer_format(output, "\n\n%s", bytes_of(maker));
    }
    buffer_add(output, "\n\ndef example_inputs():\n    global seeds\n    seeds = itertools.count()\n    return [\n");
    PyObject *inputs = field(source, "inputs");
    FOR_EACH(input, inputs) {
        if (field(input, "library") != NULL) {
            buffer_format(output, "        %s_example(%s, %s)%s,", code_in(input, "library"), code_in(input, "shape"),
                          code_in(input, "dtype"), field_is_true(input, "is_scalar") ? "[()]" : "");
        } else {
            buffer_format(output, "        %s,", code_in(input, "example"));
        }
        bool is_missing = field(input, "library") == NULL && field(input, "example") == NULL;
        buffer_format(output, "  # %s%s\n", code_in(input, "name"), is_missing ? ": fill this in" : "");
    }
    buffer_add(output, "    ]\n");
}

/* Masks the secrets in the file. The graph's guards are read first, since their names tell which constants are
 * secrets. */
static void mask_constants(Buffer *output, PyObject *entry) {
    Py_XDECREF(PyErr_Occurred() ? NULL : graph_entry_part(entry, GRAPH_GUARDS));
    Buffer storage = {0};
    if (secrets_mask(view_in(output), TEXT_IS_SOURCE, &storage).start != output->bytes) {
        buffer_set(output, view_in(&storage));
    }
    free(storage.bytes);
}

int export_python(Buffer *output, PyObject *entries) {
    if (length_of(entries) != 1) {
        return fail("a Python file holds one graph; name one of those that 'info graphs' lists");
    }
    PyObject *entry = item_at(entries, 0);
    const TargetType *type = graph_entry_type(entry);
    if (type->graph_source == NULL) {
        return target_cannot(type, "a graph as Python");
    }
    OWNED summary = graph_entry_part(entry, GRAPH_SUMMARY);
    OWNED source = summary ? type->graph_source(item_at(entry, 1)) : NULL;
    if (source == NULL && summary != NULL && PyErr_ExceptionMatches(PyExc_ValueError)) {
        OWNED cause = PyErr_GetRaisedException();
        return fail("%s cannot stand alone: %s", field_text(summary, "name"), text_of(cause));
    }
    if (source == NULL) {
        return -1;
    }
    /* Python reads an encoding from a comment in the first two lines, so the place comes after them. */
    buffer_format(
        output,
        EXPORTED_PYTHON_OPENING
        "for the shapes and the path of one call. It needs no sotdb.\n\n"
        "graph() takes the INPUTS and returns the OUTPUTS. example_inputs() makes inputs of the right kinds.\n"
        "%s\"\"\"\n\n# %s%s%s\n\n",
        field_is_true(source, "has_autocast") ? "It ran under autocast, which the caller must switch on.\n" : "",
        field_text(summary, "name"), field(summary, "file") ? ", from " : "", place_text(summary));
    if (add_imports(output, source) < 0) {
        return -1;
    }
    add_tables(output, source);
    add_graph(output, source);
    add_kernels(output, field(source, "kernels"));
    add_examples(output, source);
    buffer_format(output, "\n\n%s", ending);
    mask_constants(output, entry);
    return PyErr_Occurred() ? -1 : 0;
}
