/* translator/text/source.c: a graph as Python statements; see graph_source() in translator/inspect.h. */
#include "translator/graph/constants.h"
#include "translator/graph/rebuild.h"
#include "translator/inspect.h"
#include "translator/kernels/kernel.h"
#include "translator/text/literals.h"
#include "translator/text/text.h"

/* Besides Python's keywords and builtins, the array libraries, and the names of results. */
#define RESERVED_NAMES "cmath ctypes graph math native operator random"

typedef struct {
    const Segment *segment;
    PyObject **names; /* For each register that has one yet. */
    PyObject *taken, *modules, *inputs, *kernels;
} Writer;

static PyObject *constant_of(const Writer *writer, Operand operand) {
    return operand < 0 ? operand_value(writer->segment, NULL, operand) : NULL;
}

static Operand operand_at(const Writer *writer, const Statement *statement, uint32_t index) {
    return writer->segment->operands.items[statement->first_operand + index];
}

/* ---- Inputs ---- */

static bool is_reserved(PyObject *name) {
    const char *text = PyUnicode_AsUTF8(name);
    OWNED keywords = object_at_path("keyword.kwlist");
    return keywords == NULL || PySequence_Contains(keywords, name) != 0 || is_among(RESERVED_NAMES, name) ||
           is_library_module(name) || PyDict_GetItem(PyEval_GetBuiltins(), name) != NULL ||
           (strchr("vs", text[0]) != NULL && text[1] != '\0' && text[1 + strspn(text + 1, "0123456789")] == '\0');
}

/* Steals `wanted`. "self.layers[0].weight" becomes self_layers_0_weight. */
static PyObject *new_name(Writer *writer, PyObject *wanted) {
    OWNED owned = wanted;
    if (wanted == NULL) {
        return NULL;
    }
    char letters[100] = "input_";
    size_t start = strlen(letters), length = start;
    for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(wanted) && length < sizeof letters - 1; i++) {
        Py_UCS4 letter = PyUnicode_READ_CHAR(wanted, i);
        bool is_plain = letter < 128 && Py_ISALNUM(letter);
        if (is_plain || letters[length - 1] != '_') {
            letters[length++] = is_plain ? (char)letter : '_';
        }
    }
    letters[length - (letters[length - 1] == '_')] = '\0';
    const char *stem = Py_ISALPHA(letters[start]) ? letters + start : letters;
    OWNED name = PyUnicode_FromString(stem);
    if (name != NULL && (is_reserved(name) || PySet_Contains(writer->taken, name) != 0)) {
        /* No other name has two underscores in a row. */
        Py_SETREF(name, PyUnicode_FromFormat("%s__%zd", stem, PySet_GET_SIZE(writer->taken)));
    }
    return name == NULL || PySet_Add(writer->taken, name) < 0 ? NULL : Py_NewRef(name);
}

static PyObject *array_input(Writer *writer, PyObject *type, PyObject *metadata) {
    const Library *library = library_of_type((PyTypeObject *)type);
    if (metadata == NULL || item_at(metadata, 1) == Py_None) {
        return PyErr_Format(PyExc_ValueError, "an input has no shape");
    }
    OWNED module = PyUnicode_FromString(library->table->module);
    bool is_scalar = !PyType_SUPPORTS_WEAKREFS((PyTypeObject *)type);
    if (module == NULL || PySet_Add(writer->modules, module) < 0) {
        return NULL;
    }
    return Py_BuildValue("{sOsNsNsNsO}", "library", module, "type", metadata_text(metadata, 0, 0), "dtype",
                         literal_of(item_at(metadata, 0), writer->modules), "shape",
                         literal_of(item_at(metadata, 1), writer->modules), "is_scalar",
                         is_scalar ? Py_True : Py_False);
}

/* A generator's state is not part of the graph, so any one will do. */
static PyObject *handle_example(Writer *writer, PyTypeObject *type, const Guard *loader) {
    static const LibraryCode python_handles[] = {{"Random", "random.Random(0)"}, {NULL}};
    const Library *library = type ? library_of_type(type) : NULL;
    OWNED example = listed_code(library ? library->table->export.handles : python_handles, type ? type->tp_name : "",
                                writer->modules);
    PyObject *key = loader->source == ACCESS_ITEM ? constant_of(writer, loader->key) : NULL;
    if (example != Py_None || key == NULL || library == NULL || library_nature(type) != NATURE_HANDLE) {
        return Py_XNewRef(example);
    }
    /* A handle that was loaded under a name of the library's, as a ufunc is, stands for itself. */
    OWNED module = object_at_path(library->table->module);
    OWNED names = module ? PyObject_GetAttrString(module, "__dict__") : NULL;
    PyObject *handle = names ? PyDict_GetItem(names, key) : NULL;
    return handle != NULL && Py_IS_TYPE(handle, type) ? path_of(handle, writer->modules) : Py_NewRef(Py_None);
}

/* What the guards fix a register to be, or NULL. Borrowed. */
static PyObject *fixed_value(const Writer *writer, const Guard *loader) {
    if (loader->source == SOURCE_WEAK) {
        return weak_target(constant_of(writer, loader->key));
    }
    if (loader->source == SOURCE_REGISTER) {
        return constant_of(writer, loader->owner);
    }
    if (loader->check == CHECK_WEAK) {
        return weak_target(loader->expected);
    }
    return loader->check == CHECK_VALUE || loader->check == CHECK_IDENTITY ? loader->expected : NULL;
}

/* Names an input and adds it to the list. Steals `input` and `source`. */
static int add_input(Writer *writer, PyObject *input, PyObject *source, Register number) {
    OWNED owned = input;
    OWNED text = source;
    writer->names[number] = input && source ? new_name(writer, Py_NewRef(source)) : NULL;
    if (writer->names[number] == NULL || PyDict_SetItemString(input, "name", writer->names[number]) < 0 ||
        PyDict_SetItemString(input, "source", source) < 0) {
        return -1;
    }
    return PyList_Append(writer->inputs, input);
}

/* Adds the inputs that the guards load, in the order that `sir` lists them. */
static int add_guarded_inputs(Writer *writer) {
    const Segment *segment = writer->segment;
    for (uint32_t i = 0; i < Py_MIN(segment->guards.count, segment->notes.count); i++) {
        const Guard *guard = &segment->guards.items[i];
        PyObject *example = constant_of(writer, segment->notes.items[i].example);
        int status = 0;
        if (guard->check == CHECK_ARRAY) {
            PyObject *input = array_input(writer, segment_array_type(segment, guard->owner), guard->expected);
            status = add_input(writer, input, input ? source_text(segment, i) : NULL, guard->owner);
        } else if (guard->check == CHECK_TYPE && example != NULL && !PyTuple_Check(example)) {
            PyObject *input = Py_BuildValue("{sNsN}", "type", value_text(guard->expected), "example",
                                            literal_of(example, writer->modules));
            status = add_input(writer, input, input ? source_text(segment, i) : NULL, guard->target);
        }
        if (status < 0) {
            return -1;
        }
    }
    return 0;
}

/* ---- Expressions ---- */

static PyObject *operand_code(Writer *writer, Operand operand);

static PyObject *arguments_code(Writer *writer, const Statement *statement, uint32_t first) {
    PyObject *keywords = constant_of(writer, statement->keywords), *items = PyList_New(0);
    uint32_t positional = statement->operand_count - (uint32_t)length_of(keywords);
    for (uint32_t i = first; items != NULL && i < statement->operand_count; i++) {
        PyObject *code = operand_code(writer, operand_at(writer, statement, i));
        PyObject *keyword = i < positional || code == NULL ? NULL : item_at(keywords, i - positional);
        bool is_plain = keyword != NULL && PyUnicode_IS_ASCII(keyword) && PyUnicode_IsIdentifier(keyword) &&
                        !is_among("from lambda in is as", keyword);
        append_new(&items, keyword == NULL ? code
                           : is_plain      ? compose("%U=%U", Py_NewRef(keyword), code)
                                           : compose("**{%U: %U}", PyObject_ASCII(keyword), code));
    }
    return join_new(", ", items);
}

static PyObject *container_code(Writer *writer, const Statement *maker) {
    if (constant_of(writer, maker->callable) == rebuilders[REBUILD_CONTAINER]) {
        PyObject *items = operand_code(writer, operand_at(writer, maker, 1));
        bool is_dictionary = constant_of(writer, operand_at(writer, maker, 0)) == (PyObject *)&PyDict_Type;
        return is_dictionary ? compose("dict(zip(*[iter(%U)] * 2))", items) : items;
    }
    return compose(maker->kind == STATEMENT_CALL   ? "slice(%U)"
                   : maker->kind == STATEMENT_LIST ? "[%U]"
                   : maker->operand_count == 1     ? "(%U,)"
                                                   : "(%U)",
                   arguments_code(writer, maker, 0));
}

static PyObject *operand_code(Writer *writer, Operand operand) {
    const Segment *segment = writer->segment;
    if (operand < 0 || writer->names[operand] != NULL) {
        return operand < 0 ? literal_of(constant_of(writer, operand), writer->modules)
                           : Py_NewRef(writer->names[operand]);
    }
    const Node *node = &segment->nodes.items[operand];
    if (node->kind == NODE_TEMPORARY && !node->published) {
        return container_code(writer, &segment->statements.items[node->maker]);
    }
    if (node->from_statement || (uint32_t)node->maker >= segment->guards.count) {
        return PyErr_Format(PyExc_ValueError, "it reads a value that the program's own code made");
    }
    const Guard *loader = &segment->guards.items[node->maker];
    if (fixed_value(writer, loader) != NULL) {
        return literal_of(fixed_value(writer, loader), writer->modules);
    }
    PyObject *type = loader->check == CHECK_TYPE ? expected_type(segment, loader) : NULL;
    PyObject *input = Py_BuildValue("{sNsN}", "type", value_text(type), "example",
                                    handle_example(writer, (PyTypeObject *)type, loader));
    if (add_input(writer, input, input ? source_text(segment, node->maker) : NULL, operand) < 0) {
        return NULL;
    }
    return Py_NewRef(writer->names[operand]);
}

/* Like operand_code(), with brackets where an operator or a dot that binds to the operand needs them. */
static PyObject *tight_code(Writer *writer, Operand operand, bool before_a_dot) {
    PyObject *code = operand_code(writer, operand);
    Py_UCS4 first = code == NULL ? 0 : PyUnicode_READ_CHAR(code, 0);
    return first == '-' || (before_a_dot && first >= '0' && first <= '9') ? compose("(%U)", code) : code;
}

static PyObject *kernel_argument_code(const KernelSignature *signature, const KernelArgument *argument) {
    PyObject *lengths = PyList_New(0);
    for (int i = 0; i < lengths_of(argument); i++) {
        Py_ssize_t length = argument->shape[i];
        append_new(&lengths, length < 0 ? Py_NewRef(signature->arguments[~length].name) : PyLong_FromSsize_t(length));
    }
    OWNED owned = lengths;
    PyObject *shape = !is_array_role(argument->role) ? Py_None : argument->rank < 0 ? item_at(lengths, 0) : lengths;
    const KernelTypeDescription *type = &kernel_types[argument->type];
    return lengths == NULL ? NULL
                           : PyUnicode_FromFormat("(%R, '%s', '%s', %R)", argument->name,
                                                  argument->inferred ? "inferred" : argument_role_names[argument->role],
                                                  is_array_role(argument->role) ? type->name : type->ctype, shape);
}

static PyObject *kernel_code(Writer *writer, PyObject *object) {
    const Kernel *kernel = (Kernel *)object;
    const KernelSignature *signature = kernel->signature;
    if (PyDict_GetItem(writer->kernels, object) == NULL) {
        PyObject *arguments = PyList_New(0);
        for (int i = 0; i < signature->count; i++) {
            append_new(&arguments, kernel_argument_code(signature, &signature->arguments[i]));
        }
        OWNED row = Py_BuildValue(
            "{sNsOsOsNsN}", "name", new_name(writer, compose("native_%U", Py_NewRef(signature->name))), "library",
            kernel->manifest->library, "symbol", signature->symbol, "returns",
            signature->returns == KERNEL_VOID ? PyUnicode_FromString("None")
                                              : compose("ctypes.%s", kernel_types[signature->returns].ctype),
            "arguments", arguments);
        if (row == NULL || PyDict_SetItem(writer->kernels, object, row) < 0) {
            return NULL;
        }
    }
    return Py_NewRef(PyDict_GetItemString(PyDict_GetItem(writer->kernels, object), "name"));
}

/* NumPy's operators that reuse a temporary are sotdb's own functions, which keep the operator's name. */
static int operator_of(PyObject *callable, const Statement *statement) {
    for (int i = 0; callable != NULL && library_function(callable) == NULL && i < OPERATOR_COUNT; i++) {
        PyObject *function = vm_operators[i].function;
        if (callable == function ||
            (statement->name != NULL && strcmp(statement->name, ((PyCFunctionObject *)function)->m_ml->ml_name) == 0)) {
            return i;
        }
    }
    return -1;
}

/* The expression for a statement's function, where that is called by name. `id` is from operator_of(). */
static PyObject *function_code(Writer *writer, const Statement *statement, int id) {
    PyObject *callable = constant_of(writer, statement->callable);
    if (id >= 0) {
        return path_of(vm_operators[id].function, writer->modules);
    }
    if (is_kernel(callable)) {
        return kernel_code(writer, callable);
    }
    bool is_print = statement->name != NULL && strcmp(statement->name, "psdb_print") == 0;
    return is_print ? PyUnicode_FromString("print") : operand_code(writer, statement->callable);
}

static PyObject *call_code(Writer *writer, const Statement *statement) {
    PyObject *callable = constant_of(writer, statement->callable);
    Operand first = statement->operand_count > 0 ? operand_at(writer, statement, 0) : 0;
    int id = operator_of(callable, statement);
    bool is_infix = (id >= 0 && id < OPERATOR_ADD_IN_PLACE && id != OPERATOR_POWER) ||
                    (id >= OPERATOR_LESS && id <= OPERATOR_GREATER_OR_EQUAL);
    bool is_method = callable != NULL && first != 0 &&
                     (Py_IS_TYPE(callable, &PyMethodDescr_Type) || Py_IS_TYPE(callable, &PyWrapperDescr_Type));
    bool is_attribute = callable == OBJECT(getattr) && statement->name != NULL;
    bool starts_with_operand = is_infix || is_method || is_attribute || id == OPERATOR_SUBSCRIPT;
    OWNED head = starts_with_operand ? tight_code(writer, first, !is_infix) : function_code(writer, statement, id);
    if (head == NULL || is_attribute) {
        return head ? compose("%U.%s", Py_NewRef(head), statement->name) : NULL;
    }
    if (is_infix) {
        return compose("%U %U %U", Py_NewRef(head), Py_NewRef(vm_operators[id].symbol),
                       tight_code(writer, operand_at(writer, statement, 1), false));
    }
    if (id == OPERATOR_SUBSCRIPT) {
        return compose("%U[%U]", Py_NewRef(head), arguments_code(writer, statement, 1));
    }
    if (is_method) {
        return compose("%U.%U(%U)", Py_NewRef(head), Py_NewRef(PyDescr_NAME(callable)),
                       arguments_code(writer, statement, 1));
    }
    return compose("%U(%U)", Py_NewRef(head), arguments_code(writer, statement, 0));
}

/* ---- Statements ---- */

static PyObject *target_code(Writer *writer, const Part **cursor) {
    const Part *part = (*cursor)++;
    if (part->kind == PART_SEQUENCE) {
        PyObject *items = PyList_New(0);
        for (int i = 0; i < part->number; i++) {
            append_new(&items, target_code(writer, cursor));
        }
        return compose(part->number == 1 ? "(%U,)" : "(%U)", join_new(", ", items));
    }
    /* On inputs with other strides, an operation that gave back its argument may give a copy. */
    if (part->kind == PART_SAME && part->number > 0 && writer->names[part->number] != NULL) {
        return Py_NewRef(writer->names[part->number]);
    }
    if (part->kind == PART_ARRAY || part->kind == PART_VARIABLE) {
        return Py_XNewRef(writer->names[part->number] = register_text(writer->segment, part->number));
    }
    return PyUnicode_FromString("_");
}

static bool makes(const Segment *segment, const Statement *statement, PartKind kind) {
    for (uint32_t i = 0; i < statement->part_count; i++) {
        if (segment->parts.items[statement->first_part + i].kind == kind) {
            return true;
        }
    }
    return false;
}

/* The arrays that come from a memoizing function of the program's, or from an earlier backward pass, are inputs too. */
static int add_consulted_inputs(Writer *writer, const Statement *statement) {
    for (uint32_t i = 0; i < statement->part_count; i++) {
        const Part *part = &writer->segment->parts.items[statement->first_part + i];
        PyObject *input = part->kind == PART_ARRAY ? array_input(writer, part->expected, part->metadata) : NULL;
        if (part->kind == PART_ARRAY &&
            add_input(writer, input, input ? statement_text(writer->segment, statement) : NULL, part->number) < 0) {
            return -1;
        }
    }
    return 0;
}

/* A statement as Python, or None for one that only checks what was recorded. */
static PyObject *statement_code(Writer *writer, const Statement *statement) {
    const Segment *segment = writer->segment;
    bool has_variable = makes(segment, statement, PART_VARIABLE);
    bool is_gradient = constant_of(writer, statement->callable) == OBJECT(getattr) && statement->name != NULL &&
                       strcmp(statement->name, "grad") == 0;
    if (is_gradient || (statement->kind == STATEMENT_ACTION && statement->name == NULL && !has_variable)) {
        return add_consulted_inputs(writer, statement) < 0 ? NULL : Py_NewRef(Py_None);
    }
    if (statement->part_count == 0 ||
        (statement->kind != STATEMENT_OPERATION && statement->kind != STATEMENT_ACTION && !has_variable)) {
        Py_RETURN_NONE;
    }
    if (statement->name != NULL && strcmp(statement->name, "psdb_assert_true") == 0) {
        return compose("assert %U", arguments_code(writer, statement, 0));
    }
    PyObject *call = call_code(writer, statement);
    const Part *cursor = segment->parts.items + statement->first_part;
    bool binds = has_variable || makes(segment, statement, PART_ARRAY) || makes(segment, statement, PART_SAME);
    return call != NULL && binds ? compose("%U = %U", target_code(writer, &cursor), call) : call;
}

static PyObject *statements_code(Writer *writer) {
    const Segment *segment = writer->segment;
    OWNED rows = PyList_New(0);
    for (uint32_t i = 0; rows != NULL && i < segment->statements.count; i++) {
        const Statement *statement = &segment->statements.items[i];
        OWNED code = statement_code(writer, statement);
        if (code == NULL && PyErr_ExceptionMatches(PyExc_ValueError)) {
            OWNED cause = PyErr_GetRaisedException();
            OWNED place = compose("%U at %U", statement_text(segment, statement), site_text(statement->site));
            return place ? PyErr_Format(PyExc_ValueError, "%U: %S", place, cause) : NULL;
        }
        OWNED row = code != NULL && code != Py_None ? site_place(statement->site) : NULL;
        if (code != Py_None &&
            (row == NULL || PyDict_SetItemString(row, "code", code) < 0 || PyList_Append(rows, row) < 0)) {
            return NULL;
        }
    }
    return Py_XNewRef(rows);
}

static int add_output(const Writer *writer, PyObject *outputs, Operand operand) {
    bool is_made =
        operand > 0 && writer->names[operand] != NULL && writer->segment->nodes.items[operand].from_statement;
    return is_made ? PyDict_SetItem(outputs, writer->names[operand], Py_None) : 0;
}

/* The names of the results that outlive the segment, in the order in which the exit uses them. Without an exit, they
 * are the arrays that are still alive. */
static PyObject *outputs_of(const Writer *writer) {
    const Segment *segment = writer->segment;
    OWNED outputs = PyDict_New();
    int status = outputs ? 0 : -1;
    if (segment->ending == END_NOT_YET || segment->obstacle != NULL) {
        for (Register i = 1; status == 0 && i < (Register)segment->nodes.count; i++) {
            status = add_output(writer, outputs, segment->nodes.items[i].dead ? 0 : i);
        }
        return status < 0 ? NULL : PyDict_Keys(outputs);
    }
    status = status < 0 || segment->ending == END_PAUSE ? status : add_output(writer, outputs, segment->result);
    for (const Statement *each = segment->exit.items; each < segment->exit.items + segment->exit.count; each++) {
        for (uint32_t i = 0; status == 0 && i < each->operand_count; i++) {
            status = add_output(writer, outputs, segment->operands.items[each->first_operand + i]);
        }
    }
    for (uint32_t i = segment_exit_operands(segment); status == 0 && i < segment->operands.count; i++) {
        status = add_output(writer, outputs, segment->operands.items[i]);
    }
    return status < 0 ? NULL : PyDict_Keys(outputs);
}

/* A library's first setting is its gradient mode. Its second says only whether autocast was on. */
static PyObject *contexts_of(Writer *writer, bool *has_autocast) {
    PyObject *contexts = PyList_New(0);
    for (uint32_t i = 0; i < writer->segment->guards.count; i++) {
        const Guard *guard = &writer->segment->guards.items[i];
        PyObject *getter = guard->check == CHECK_STATE ? constant_of(writer, guard->owner) : NULL;
        const LibraryFunction *function = getter ? library_function(getter) : NULL;
        if (function != NULL && function->library != NULL && getter == item_at(function->library->settings, 0)) {
            OWNED module = PyUnicode_FromString(function->library->table->module);
            append_new(&contexts, module == NULL || PySet_Add(writer->modules, module) < 0
                                      ? NULL
                                      : PyUnicode_FromFormat("%U.set_grad_enabled(%R)", module, guard->expected));
        } else if (function != NULL && function->library != NULL && getter == item_at(function->library->settings, 1)) {
            *has_autocast |= guard->expected == Py_True;
        }
    }
    return contexts;
}

static PyObject *example_makers(PyObject *inputs) {
    PyObject *makers = PyList_New(0);
    for (size_t i = 0; library_table_at(i) != NULL; i++) {
        FOR_EACH(input, inputs) {
            PyObject *library = PyDict_GetItemString(input, "library");
            if (library != NULL && is_among(library_table_at(i)->module, library)) {
                append_new(&makers, PyUnicode_FromString(library_table_at(i)->export.example_maker));
                break;
            }
        }
    }
    return makers;
}

PyObject *graph_source(PyObject *graph) {
    const Segment *segment = (Segment *)graph;
    OWNED taken = PySet_New(NULL);
    OWNED modules = taken ? PySet_New(NULL) : NULL;
    OWNED inputs = modules ? PyList_New(0) : NULL;
    OWNED kernels = inputs ? PyDict_New() : NULL;
    uint32_t count = segment->nodes.count;
    Writer writer = {segment, kernels ? PyMem_Calloc(count, sizeof(PyObject *)) : NULL, taken, modules, inputs,
                     kernels};
    if (writer.names == NULL) {
        return PyErr_NoMemory();
    }
    bool has_autocast = false;
    OWNED statements = add_guarded_inputs(&writer) < 0 ? NULL : statements_code(&writer);
    OWNED outputs = statements ? outputs_of(&writer) : NULL;
    OWNED contexts = outputs ? contexts_of(&writer, &has_autocast) : NULL;
    OWNED imports = contexts ? PySequence_List(modules) : NULL;
    for (uint32_t i = 0; i < count; i++) {
        Py_XDECREF(writer.names[i]);
    }
    PyMem_Free(writer.names);
    if (imports == NULL || PyList_Sort(imports) < 0) {
        return NULL;
    }
    return Py_BuildValue("{sOsOsOsOsOsOsNsN}", "modules", imports, "inputs", inputs, "contexts", contexts,
                         "has_autocast", has_autocast ? Py_True : Py_False, "statements", statements, "outputs",
                         outputs, "kernels", PyDict_Values(kernels), "example_makers", example_makers(inputs));
}
