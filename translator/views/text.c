#include "translator/views/text.h"

#include "translator/constants.h"
#include "translator/kernels/kernel.h"
#include "translator/rebuild.h"

#include <stdarg.h>
#include <string.h>

enum { LONGEST_VALUE = 60, DEEPEST_OPERAND = 6 };

void append_new(PyObject **list, PyObject *item) {
    if (*list != NULL && (item == NULL || PyList_Append(*list, item) < 0)) {
        Py_CLEAR(*list);
    }
    Py_XDECREF(item);
}

PyObject *join_new(const char *separator, PyObject *list) {
    PyObject *glue = list == NULL ? NULL : PyUnicode_FromString(separator);
    PyObject *joined = glue == NULL ? NULL : PyUnicode_Join(glue, list);
    Py_XDECREF(glue);
    Py_XDECREF(list);
    return joined;
}

PyObject *compose(const char *format, ...) {
    PyObject *pieces = PyList_New(0);
    va_list arguments;
    va_start(arguments, format);
    while (*format != '\0') {
        size_t plain = strcspn(format, "%");
        append_new(&pieces, plain > 0          ? PyUnicode_FromStringAndSize(format, (Py_ssize_t)plain)
                            : format[1] == 'U' ? va_arg(arguments, PyObject *)
                            : format[1] == 's' ? PyUnicode_FromString(va_arg(arguments, const char *))
                                               : PyUnicode_FromFormat("%d", va_arg(arguments, int)));
        format += plain > 0 ? plain : 2;
    }
    va_end(arguments);
    return join_new("", pieces);
}

static int site_line(Site site) {
    /* The prologue of a function has no line of its own. */
    int line = site.code->instructions[site.instruction].position.line;
    return line > 0 ? line : site.code->object->co_firstlineno;
}

PyObject *site_place(Site site) {
    if (site.code == NULL) {
        return Py_BuildValue("{sOsOsO}", "file", Py_None, "line", Py_None, "function", Py_None);
    }
    return Py_BuildValue("{sOsisO}", "file", site.code->object->co_filename, "line", site_line(site), "function",
                         site.code->object->co_name);
}

PyObject *site_text(Site site) {
    if (site.code == NULL) {
        return PyUnicode_FromString("<the captured callable>");
    }
    PyObject *path = site.code->object->co_filename;
    Py_ssize_t length = PyUnicode_GET_LENGTH(path);
    return compose("%U:%d", PyUnicode_Substring(path, PyUnicode_FindChar(path, '/', 0, length, -1) + 1, length),
                   site_line(site));
}

static PyObject *dtype_text(PyObject *dtype) {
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
    Py_SETREF(text, compose("%s%s", prefix, name));
    return text;
}

static PyObject *dimensions_text(PyObject *shape, int symbolic, int first_symbol, const char *separator) {
    PyObject *sizes = PyList_New(0);
    for (int i = 0; shape != Py_None && i < PyTuple_GET_SIZE(shape); i++) {
        bool named = i < 31 && symbolic >> i & 1;
        append_new(&sizes, named ? compose("s%d", first_symbol++) : PyObject_Repr(PyTuple_GET_ITEM(shape, i)));
    }
    return join_new(separator, sizes);
}

PyObject *metadata_text(PyObject *metadata, int symbolic, int first_symbol) {
    if (metadata == NULL) {
        return PyUnicode_FromString("array");
    }
    return compose("%U[%U]", dtype_text(PyTuple_GET_ITEM(metadata, 0)),
                   dimensions_text(PyTuple_GET_ITEM(metadata, 1), symbolic, first_symbol, ","));
}

static bool is_printable(PyObject *value, int depth) {
    bool printable = PyTuple_Check(value) && class_is_frozen(Py_TYPE(value)) && depth < DEEPEST_OPERAND;
    for (Py_ssize_t i = 0; printable && i < PyTuple_GET_SIZE(value); i++) {
        printable = is_printable(PyTuple_GET_ITEM(value, i), depth + 1);
    }
    return printable || is_constant(value) || library_nature(Py_TYPE(value)) == NATURE_VALUE;
}

PyObject *value_text(PyObject *value) {
    if (value == NULL) {
        return PyUnicode_FromString("absent");
    }
    if (PyType_Check(value) || PyFunction_Check(value) || is_builtin_function(value) || is_field(value) ||
        Py_TYPE(value)->tp_flags & Py_TPFLAGS_METHOD_DESCRIPTOR) {
        return callable_name(value);
    }
    if (is_kernel(value)) {
        return compose("<kernel %U>", Py_NewRef(((Kernel *)value)->signature->name));
    }
    if (PyCode_Check(value)) {
        return compose("<code %U>", Py_NewRef(((PyCodeObject *)value)->co_qualname));
    }
    if (PyModule_Check(value) && PyDict_GetItem(PyModule_GetDict(value), NAME(name)) != NULL) {
        return compose("<module %U>", value_text(PyDict_GetItem(PyModule_GetDict(value), NAME(name))));
    }
    if (library_nature(Py_TYPE(value)) == NATURE_ARRAY) {
        PyObject *metadata = array_metadata(value), *text = metadata_text(metadata, 0, 0);
        Py_XDECREF(metadata);
        return text;
    }
    PyObject *text = is_printable(value, 0) ? PyObject_Repr(value) : NULL;
    if (text == NULL) {
        PyErr_Clear(); /* An int can be too long to print. */
        return compose("<%s>", Py_TYPE(value)->tp_name);
    }
    if (PyUnicode_GET_LENGTH(text) > LONGEST_VALUE) {
        Py_SETREF(text, compose("%U...", PyUnicode_Substring(text, 0, LONGEST_VALUE - 3)));
    }
    return text;
}

static PyObject *constant_at(const Segment *segment, Operand operand) {
    return operand < 0 ? segment->constants.items[~operand] : NULL;
}

/* The guard that loaded a register, or NULL if a statement made it. */
static const Guard *loader_of(const Segment *segment, Operand operand) {
    const Node *node = operand > 0 ? &segment->nodes.items[operand] : NULL;
    bool loaded = node != NULL && !node->from_statement && node->kind != NODE_TOKEN && node->maker >= 0 &&
                  (uint32_t)node->maker < segment->guards.count;
    return loaded ? &segment->guards.items[node->maker] : NULL;
}

/* The class that a guard on a type expects is borrowed, and may have died with its weak reference. */
PyObject *expected_type(const Segment *segment, const Guard *guard) {
    for (const Guard *earlier = guard;
         segment->notes.items[guard - segment->guards.items].heap_type && earlier-- > segment->guards.items;) {
        if (earlier->source == SOURCE_WEAK && weak_target(constant_at(segment, earlier->key)) == guard->expected) {
            return guard->expected;
        }
    }
    return segment->notes.items[guard - segment->guards.items].heap_type ? NULL : guard->expected;
}

static bool is_method(PyObject *callable) {
    return Py_IS_TYPE(callable, &PyMethodDescr_Type) || Py_IS_TYPE(callable, &PyWrapperDescr_Type);
}

static PyObject *field_text(const Segment *segment, Operand operand) {
    const Guard *loader = loader_of(segment, operand);
    PyObject *field = loader != NULL ? loader->expected : constant_at(segment, operand);
    bool is_named = field != NULL && (Py_IS_TYPE(field, &PyMemberDescr_Type) || Py_IS_TYPE(field, &PyGetSetDescr_Type));
    return loader != NULL && loader->source == ACCESS_CLASS_ITEM ? PyObject_Str(constant_at(segment, loader->key))
           : is_named                                            ? Py_NewRef(PyDescr_NAME(field))
                                                                 : PyUnicode_FromString("<field>");
}

static PyObject *origin_text(const Segment *segment, Operand operand) {
    const Guard *loader = loader_of(segment, operand);
    return loader == NULL ? operand_text(segment, operand)
                          : source_text(segment, (uint32_t)(loader - segment->guards.items));
}

PyObject *named_entry_text(const Segment *segment, Operand owner, PyObject *name) {
    const Guard *dictionary = loader_of(segment, owner);
    if (dictionary != NULL && PyUnicode_Check(name)) {
        const Guard *holder = dictionary->source == ACCESS_ITEM ? loader_of(segment, dictionary->owner) : NULL;
        PyObject *holder_name = dictionary->source == ACCESS_ITEM ? constant_at(segment, dictionary->key) : NULL;
        if (dictionary->source == ACCESS_GLOBALS || dictionary->source == ACCESS_BUILTINS) {
            return Py_NewRef(name);
        }
        if (dictionary->source == ACCESS_NAMESPACE) {
            return compose("%U.%U", origin_text(segment, dictionary->owner), Py_NewRef(name));
        }
        if (holder_name != NULL && holder != NULL && holder->source == ACCESS_NAMESPACE &&
            library_is_plumbing(holder_name)) {
            return compose("%U.%U", origin_text(segment, holder->owner), Py_NewRef(name));
        }
    }
    return compose("%U[%U]", origin_text(segment, owner), value_text(name));
}

static PyObject *entry_text(const Segment *segment, Operand owner, Operand key) {
    return key < 0 ? named_entry_text(segment, owner, constant_at(segment, key))
                   : compose("%U[%U]", origin_text(segment, owner), origin_text(segment, key));
}

static PyObject *index_text(const Segment *segment, const Guard *guard) {
    const Guard *sequence = loader_of(segment, guard->owner);
    if (sequence == NULL || sequence->source != ACCESS_CONTENTS) {
        return compose("%U[%d]", origin_text(segment, guard->owner), guard->index);
    }
    if (guard->key != 0) {
        return entry_text(segment, sequence->owner, guard->key);
    }
    return segment->nodes.items[sequence->owner].is_dictionary
               ? compose("list(%U)[%d]", origin_text(segment, sequence->owner), guard->index / 2)
               : compose("%U[%d]", origin_text(segment, sequence->owner), guard->index);
}

static PyObject *query_text(const Segment *segment, const Guard *guard) {
    PyObject *arguments = PyList_New(0);
    Operand operands[] = {guard->key, guard->extra};
    for (size_t i = 0; i < COUNT_OF(operands) && operands[i] != 0 && operands[i] != OPERAND_NULL; i++) {
        append_new(&arguments, origin_text(segment, operands[i]));
    }
    return compose("%U(%U)", origin_text(segment, guard->owner), join_new(", ", arguments));
}

PyObject *source_text(const Segment *segment, uint32_t index) {
    static const char *const forms[ACCESS_COUNT] = {
        [ACCESS_LENGTH] = "len(%U)",           [ACCESS_CONTENTS] = "%U",
        [ACCESS_NAMESPACE] = "%U.__dict__",    [ACCESS_CELL] = "%U.cell_contents",
        [ACCESS_REFERENT] = "referent(%U)",    [ACCESS_SELF] = "%U.__self__",
        [ACCESS_FUNCTION] = "%U.__func__",     [ACCESS_CODE] = "%U.__code__",
        [ACCESS_GLOBALS] = "%U.__globals__",   [ACCESS_BUILTINS] = "%U.__builtins__",
        [ACCESS_DEFAULTS] = "%U.__defaults__", [ACCESS_KEYWORD_DEFAULTS] = "%U.__kwdefaults__",
        [ACCESS_CLOSURE] = "%U.__closure__",   [ACCESS_CONTEXT] = "%U.get()"};
    const Guard *guard = &segment->guards.items[index];
    const GuardNote *note = &segment->notes.items[index];
    if (note->label != NULL) {
        return Py_NewRef(note->label);
    }
    switch (guard->source) {
    case SOURCE_SLOT:
        return guard->index == SLOT_FUNCTION     ? compose("<function of frame %d>", guard->owner)
               : guard->index < SLOT_FIRST_LOCAL ? compose("<state of frame %d>", guard->owner)
                                                 : compose("<value computed at %U>", site_text(note->site));
    case SOURCE_REGISTER:
        return origin_text(segment, guard->owner);
    case SOURCE_WEAK:
        return value_text(weak_target(constant_at(segment, guard->key)));
    case SOURCE_OUTER_EXCEPTION:
        return PyUnicode_FromString("sys.exception()");
    case ACCESS_MODULES:
        return PyUnicode_FromString("sys.modules");
    case ACCESS_ITEM:
        return entry_text(segment, guard->owner, guard->key);
    case ACCESS_INDEX:
        return index_text(segment, guard);
    case ACCESS_QUERY:
        return query_text(segment, guard);
    case ACCESS_MEMBERSHIP:
        return compose("%U in %U", origin_text(segment, guard->key), origin_text(segment, guard->owner));
    case ACCESS_FINALIZER:
        return compose("a finalizer on what is replaced in %U", origin_text(segment, guard->owner));
    case ACCESS_SUBTYPE:
        return compose("issubclass(%U, %U)", origin_text(segment, guard->owner), origin_text(segment, guard->key));
    case ACCESS_CLASS_ITEM:
        return compose("%U.%U", origin_text(segment, guard->owner), PyObject_Str(constant_at(segment, guard->key)));
    case ACCESS_DESCRIPTOR:
        return compose("%U.%U", origin_text(segment, guard->owner), field_text(segment, guard->key));
    default:
        return compose(forms[guard->source], origin_text(segment, guard->owner));
    }
}

PyObject *guard_text(const Segment *segment, uint32_t index) {
    const Guard *guard = &segment->guards.items[index];
    PyObject *source = source_text(segment, index);
    bool is_a_question = guard->source == ACCESS_MEMBERSHIP || guard->source == ACCESS_SUBTYPE;
    switch ((Check)guard->check) {
    case CHECK_TYPE:
        return compose("type(%U) is %U", source, value_text(expected_type(segment, guard)));
    case CHECK_VALUE:
    case CHECK_STATE:
        return is_a_question ? source : compose("%U == %U", source, value_text(guard->expected));
    case CHECK_IDENTITY:
    case CHECK_DEFINITION:
        return compose("%U is %U", source, value_text(guard->expected));
    case CHECK_WEAK:
        return compose("%U is %U", source, value_text(weak_target(guard->expected)));
    case CHECK_SAME:
    case CHECK_DIFFERENT:
        return compose(guard->check == CHECK_SAME ? "%U is %U" : "%U is not %U", source,
                       origin_text(segment, guard->other));
    case CHECK_SIZE:
        return compose("len(%U) == %d", source,
                       guard->other / (segment->nodes.items[guard->owner].is_dictionary ? 2 : 1));
    case CHECK_ARRAY:
        return compose("%U is %U", source,
                       metadata_text(guard->expected, guard->other, segment->notes.items[index].first_symbol));
    case CHECK_NO_FINALIZER:
        return compose("%U has no finalizer", source);
    case CHECK_ABSENT:
        return compose(is_a_question ? "not %U" : "%U is absent", source);
    default:
        return compose("%U is bound", source);
    }
}

static PyObject *operands_text(const Segment *segment, const Statement *statement, uint32_t first, int depth);
static PyObject *nested_operand_text(const Segment *segment, Operand operand, int depth);

/* A container that a statement builds only to pass it on is written out in place. */
static PyObject *built_text(const Segment *segment, const Statement *builder, int depth) {
    if (depth > DEEPEST_OPERAND) {
        return PyUnicode_FromString("...");
    }
    if (builder->kind == STATEMENT_TUPLE || builder->kind == STATEMENT_LIST) {
        const char *form = builder->kind == STATEMENT_LIST ? "[%U]" : builder->operand_count == 1 ? "(%U,)" : "(%U)";
        return compose(form, operands_text(segment, builder, 0, depth + 1));
    }
    PyObject *callable = constant_at(segment, builder->callable);
    Operand first = builder->operand_count == 0 ? OPERAND_NULL : segment->operands.items[builder->first_operand];
    if (callable == rebuilders[REBUILD_EMPTY]) {
        return compose("<new %U>", origin_text(segment, first));
    }
    if (callable == rebuilders[REBUILD_CONTAINER]) {
        return compose("%U(%U)", origin_text(segment, first), operands_text(segment, builder, 1, depth + 1));
    }
    return callable == (PyObject *)&PySlice_Type
               ? compose("slice(%U)", operands_text(segment, builder, 0, depth + 1))
               : compose("<new %U>", callable == NULL ? PyUnicode_FromString("generator") : value_text(callable));
}

static PyObject *nested_operand_text(const Segment *segment, Operand operand, int depth) {
    if (operand < 0) {
        return value_text(constant_at(segment, operand));
    }
    const Node *node = &segment->nodes.items[operand];
    if (node->kind == NODE_TEMPORARY && (node->from_statement || node->maker < 0)) {
        return built_text(
            segment, node->maker < 0 ? &segment->exit.items[-node->maker - 1] : &segment->statements.items[node->maker],
            depth);
    }
    return register_text(segment, operand);
}

PyObject *operand_text(const Segment *segment, Operand operand) {
    return nested_operand_text(segment, operand, 0);
}

PyObject *register_text(const Segment *segment, Register number) {
    const Node *node = &segment->nodes.items[number];
    if (node->kind == NODE_RESULT || node->kind == NODE_VARIABLE) {
        return compose(node->kind == NODE_RESULT ? "v%d" : "s%d", node->symbol);
    }
    return loader_of(segment, number) == NULL ? PyUnicode_FromString("<token>") : origin_text(segment, number);
}

static PyObject *operands_text(const Segment *segment, const Statement *statement, uint32_t first, int depth) {
    PyObject *keywords = constant_at(segment, statement->keywords), *items = PyList_New(0);
    uint32_t positional = statement->operand_count - (keywords == NULL ? 0 : (uint32_t)PyTuple_GET_SIZE(keywords));
    for (uint32_t i = first; i < statement->operand_count; i++) {
        PyObject *text = nested_operand_text(segment, segment->operands.items[statement->first_operand + i], depth);
        append_new(&items, i < positional
                               ? text
                               : compose("%U=%U", Py_NewRef(PyTuple_GET_ITEM(keywords, i - positional)), text));
    }
    return join_new(", ", items);
}

static PyObject *nth_operand_text(const Segment *segment, const Statement *statement, uint32_t index) {
    return operand_text(segment, segment->operands.items[statement->first_operand + index]);
}

PyObject *statement_name(const Segment *segment, const Statement *statement) {
    PyObject *callable = constant_at(segment, statement->callable);
    if (statement->name != NULL || callable == NULL) {
        return statement->name != NULL ? PyUnicode_FromString(statement->name)
                                       : operand_text(segment, statement->callable);
    }
    return is_builtin_function(callable) ? PyUnicode_FromString(((PyCFunctionObject *)callable)->m_ml->ml_name)
           : is_method(callable)         ? Py_NewRef(PyDescr_NAME(callable))
                                         : value_text(callable);
}

PyObject *statement_text(const Segment *segment, const Statement *statement) {
    PyObject *callable = constant_at(segment, statement->callable);
    if (callable == OBJECT(getattr)) {
        return compose("%U.%s", nth_operand_text(segment, statement, 0), statement->name);
    }
    if (callable != NULL && is_method(callable) && statement->operand_count > 0) {
        return compose("%U.%U(%U)", nth_operand_text(segment, statement, 0), statement_name(segment, statement),
                       operands_text(segment, statement, 1, 0));
    }
    return compose(is_kernel(callable) ? "native %U(%U)" : "%U(%U)", statement_name(segment, statement),
                   operands_text(segment, statement, 0, 0));
}

static PyObject *part_text(const Segment *segment, const Part **cursor, bool as_types) {
    const Part *part = (*cursor)++;
    if (part->kind == PART_SEQUENCE) {
        PyObject *items = PyList_New(0);
        for (int i = 0; i < part->number; i++) {
            append_new(&items, part_text(segment, cursor, as_types));
        }
        return compose(part->number == 1 ? "(%U,)" : "(%U)", join_new(", ", items));
    }
    if (part->kind == PART_CONSTANT) {
        return value_text(as_types ? (PyObject *)Py_TYPE(part->expected) : part->expected);
    }
    if (!as_types) {
        return operand_text(segment, part->number);
    }
    return part->kind == PART_VARIABLE ? value_text(part->expected) : metadata_text(part->metadata, 0, 0);
}

PyObject *result_text(const Segment *segment, const Statement *statement, bool as_types) {
    const Part *cursor = segment->parts.items + statement->first_part;
    return part_text(segment, &cursor, as_types);
}

PyObject *effect_text(const Segment *segment, const Statement *effect) {
    PyObject *callable = constant_at(segment, effect->callable);
    const Operand *operands = segment->operands.items + effect->first_operand;
    PyObject *name = is_method(callable) ? PyDescr_NAME(callable) : NULL;
    bool on_field = name == NAME(set) || name == NAME(delete);
    if (!on_field && name != NAME(setitem) && name != NAME(delitem)) {
        return statement_text(segment, effect);
    }
    PyObject *place = on_field ? compose("%U.%U", origin_text(segment, operands[1]), field_text(segment, operands[0]))
                               : entry_text(segment, operands[0], operands[1]);
    return effect->operand_count == 2 ? compose("del %U", place)
                                      : compose("%U = %U", place, nth_operand_text(segment, effect, 2));
}
