#include "translator/views/words.h"

#include "translator/constants.h"
#include "translator/kernels/kernel.h"
#include "translator/rebuild.h"
#include "translator/views/text.h"

#include <stdarg.h>
#include <string.h>

enum { LONGEST_VALUE = 60, DEEPEST_OPERAND = 6, REMEMBERED_DTYPES = 8 };

static void spell_value(Words *words, PyObject *value);
static void spell_operand(Words *words, Operand operand, int depth);
static void spell_operands(Words *words, const Statement *statement, uint32_t first, int depth);
static void spell_origin(Words *words, Operand operand);

static bool grow(Words *words, size_t length) {
    size_t capacity = 2 * (words->length + length) + 128;
    char *bytes = PyMem_RawRealloc(words->bytes, capacity);
    words->failed |= bytes == NULL;
    if (bytes != NULL) {
        words->bytes = bytes;
        words->capacity = capacity;
    }
    return bytes != NULL;
}

static inline void add_byte(Words *words, char byte) {
    if (words->length < words->capacity || grow(words, 1)) {
        words->bytes[words->length++] = byte;
    }
}

static void add_bytes(Words *words, const char *bytes, size_t length) {
    if (words->length + length < words->capacity || grow(words, length)) {
        memcpy(words->bytes + words->length, bytes, length);
        words->length += length;
    }
}

static void add_text(Words *words, const char *text) {
    add_bytes(words, text, strlen(text));
}

static void add_number(Words *words, long long number) {
    char digits[24], *first = digits + sizeof digits;
    unsigned long long rest = number < 0 ? 0 - (unsigned long long)number : (unsigned long long)number;
    do {
        *--first = (char)('0' + rest % 10);
    } while ((rest /= 10) > 0);
    if (number < 0) {
        *--first = '-';
    }
    add_bytes(words, first, digits + sizeof digits - first);
}

/* Steals `string`, which may be NULL after a failure. */
static void add_new(Words *words, PyObject *string) {
    if (string != NULL && PyUnicode_IS_ASCII(string)) {
        add_bytes(words, PyUnicode_DATA(string), PyUnicode_GET_LENGTH(string));
    } else {
        PyObject *bytes = string == NULL ? NULL : PyUnicode_AsEncodedString(string, "utf-8", "surrogatepass");
        words->failed |= bytes == NULL;
        PyErr_Clear();
        if (bytes != NULL) {
            add_bytes(words, PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes));
        }
        Py_XDECREF(bytes);
    }
    Py_XDECREF(string);
}

static void refer_to_source(Words *words, uint32_t index) {
    if (index >= words->referable) {
        spell_source(words, index);
        return;
    }
    add_byte(words, WORD_SOURCE_OF);
    for (; index >= 128; index >>= 7) {
        add_byte(words, (char)(index | 128));
    }
    add_byte(words, (char)index);
}

void spell(Words *words, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    for (; *format != '\0'; format++) {
        switch (*format == '%' ? *++format : 0) {
        case 's':
            add_text(words, va_arg(arguments, const char *));
            break;
        case 'd':
            add_number(words, va_arg(arguments, int));
            break;
        case 'U':
            add_new(words, PyObject_Str(va_arg(arguments, PyObject *)));
            break;
        case 'V':
            spell_value(words, va_arg(arguments, PyObject *));
            break;
        case 'A':
            spell_operand(words, va_arg(arguments, Operand), 0);
            break;
        case 'O':
            spell_origin(words, va_arg(arguments, Operand));
            break;
        case 'S':
            refer_to_source(words, va_arg(arguments, uint32_t));
            break;
        default:
            add_byte(words, *format);
        }
    }
    va_end(arguments);
}

PyObject *words_finish(Words *words) {
    PyObject *text = words->failed ? PyErr_NoMemory()
                     : words->length == 0
                         ? PyUnicode_New(0, 0)
                         : PyUnicode_DecodeUTF8(words->bytes, (Py_ssize_t)words->length, "surrogatepass");
    PyMem_RawFree(words->bytes);
    *words = (Words){words->segment};
    return text;
}

/* ---- Values ---- */

int site_line(Site site) {
    int line = site.code->instructions[site.instruction].position.line;
    return line > 0 ? line : site.code->object->co_firstlineno;
}

void spell_site(Words *words, Site site) {
    if (site.code == NULL) {
        add_text(words, "<the captured callable>");
        return;
    }
    PyObject *path = site.code->object->co_filename;
    Py_ssize_t length = PyUnicode_GET_LENGTH(path);
    add_new(words, PyUnicode_Substring(path, PyUnicode_FindChar(path, '/', 0, length, -1) + 1, length));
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
            add_new(words, Py_NewRef(remembered[i].name));
            return;
        }
    }
    PyObject *name = dtype_name(dtype);
    if (name != NULL && PyUnicode_FindChar(name, '(', 0, PY_SSIZE_T_MAX, 1) < 0) { /* Fields can be renamed. */
        unsigned place = oldest++ % REMEMBERED_DTYPES;
        Py_XSETREF(remembered[place].name, Py_NewRef(name));
        Py_XSETREF(remembered[place].dtype, Py_NewRef(dtype));
    }
    add_new(words, name);
}

void spell_metadata(Words *words, PyObject *metadata, int symbolic, int first_symbol) {
    if (metadata == NULL) {
        add_text(words, "array");
        return;
    }
    PyObject *shape = PyTuple_GET_ITEM(metadata, 1);
    spell_dtype(words, PyTuple_GET_ITEM(metadata, 0));
    add_byte(words, '[');
    for (int i = 0; shape != Py_None && i < PyTuple_GET_SIZE(shape); i++) {
        PyObject *size = PyTuple_GET_ITEM(shape, i);
        if (i > 0) {
            add_byte(words, ',');
        }
        if (i < 31 && symbolic >> i & 1) {
            spell(words, "s%d", first_symbol++);
        } else if (PyLong_CheckExact(size)) {
            spell_value(words, size);
        } else {
            add_new(words, PyObject_Repr(size));
        }
    }
    add_byte(words, ']');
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

/* The commonest values, as the general way would give them. */
static bool spell_common_value(Words *words, PyObject *value) {
    int overflow = 1;
    long long number = PyLong_CheckExact(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : 0;
    if (overflow == 0) {
        add_number(words, number);
    } else if (value == Py_None || PyBool_Check(value)) {
        add_text(words, value == Py_None ? "None" : value == Py_True ? "True" : "False");
    } else if (PyType_Check(value)) {
        add_text(words, ((PyTypeObject *)value)->tp_name);
    } else if (is_simple_string(value)) {
        spell(words, "'%U'", value);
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
        add_new(words, PyUnicode_Substring(text, 0, LONGEST_VALUE - 3));
        add_text(words, "...");
        Py_DECREF(text);
    } else {
        add_new(words, text);
    }
}

static void spell_value(Words *words, PyObject *value) {
    if (value == NULL) {
        add_text(words, "absent");
    } else if (spell_common_value(words, value)) {
        return;
    } else if (PyCode_Check(value)) {
        spell(words, "<code %U>", ((PyCodeObject *)value)->co_qualname);
    } else if (PyFunction_Check(value) || is_builtin_function(value) || is_field(value) ||
               Py_TYPE(value)->tp_flags & Py_TPFLAGS_METHOD_DESCRIPTOR) {
        add_new(words, callable_name(value));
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

/* ---- Guards ---- */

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
    /* While the segment is being recorded, its registers keep their objects, and so their classes, alive. */
    if (!segment->notes.items[guard - segment->guards.items].heap_type ||
        (segment->nodes.items[guard->target].object != NULL &&
         (PyObject *)Py_TYPE(segment->nodes.items[guard->target].object) == guard->expected)) {
        return guard->expected;
    }
    for (const Guard *earlier = guard; earlier-- > segment->guards.items;) {
        if (earlier->source == SOURCE_WEAK && weak_target(constant_at(segment, earlier->key)) == guard->expected) {
            return guard->expected;
        }
    }
    return NULL;
}

static bool is_method(PyObject *callable) {
    return Py_IS_TYPE(callable, &PyMethodDescr_Type) || Py_IS_TYPE(callable, &PyWrapperDescr_Type);
}

static void spell_field(Words *words, Operand owner, Operand operand) {
    const Segment *segment = words->segment;
    const Guard *loader = loader_of(segment, operand);
    PyObject *field = loader != NULL ? loader->expected : constant_at(segment, operand);
    bool is_named = field != NULL && (Py_IS_TYPE(field, &PyMemberDescr_Type) || Py_IS_TYPE(field, &PyGetSetDescr_Type));
    PyObject *name = loader != NULL && loader->source == ACCESS_CLASS_ITEM ? constant_at(segment, loader->key)
                     : is_named                                            ? PyDescr_NAME(field)
                                                                           : NULL;
    spell(words, name != NULL ? "%O.%U" : "%O.<field>", owner, name);
}

static void spell_origin(Words *words, Operand operand) {
    const Guard *loader = loader_of(words->segment, operand);
    if (loader == NULL) {
        spell_operand(words, operand, 0);
    } else {
        refer_to_source(words, (uint32_t)(loader - words->segment->guards.items));
    }
}

void spell_named_entry(Words *words, Operand owner, PyObject *name) {
    const Segment *segment = words->segment;
    const Guard *dictionary = PyUnicode_Check(name) ? loader_of(segment, owner) : NULL;
    int source = dictionary != NULL ? dictionary->source : -1;
    const Guard *holder = source == ACCESS_ITEM ? loader_of(segment, dictionary->owner) : NULL;
    PyObject *holder_name = source == ACCESS_ITEM ? constant_at(segment, dictionary->key) : NULL;
    if (source == ACCESS_GLOBALS || source == ACCESS_BUILTINS) {
        spell(words, "%U", name);
    } else if (source == ACCESS_NAMESPACE) {
        spell(words, "%O.%U", dictionary->owner, name);
    } else if (holder_name != NULL && holder != NULL && holder->source == ACCESS_NAMESPACE &&
               library_is_plumbing(holder_name)) {
        spell(words, "%O.%U", holder->owner, name);
    } else {
        spell(words, "%O[%V]", owner, name);
    }
}

static void spell_entry(Words *words, Operand owner, Operand key) {
    if (key < 0) {
        spell_named_entry(words, owner, constant_at(words->segment, key));
    } else {
        spell(words, "%O[%O]", owner, key);
    }
}

static void spell_index(Words *words, const Guard *guard) {
    const Guard *sequence = loader_of(words->segment, guard->owner);
    if (sequence == NULL || sequence->source != ACCESS_CONTENTS) {
        spell(words, "%O[%d]", guard->owner, guard->index);
    } else if (guard->key != 0) {
        spell_entry(words, sequence->owner, guard->key);
    } else if (words->segment->nodes.items[sequence->owner].is_dictionary) {
        spell(words, "list(%O)[%d]", sequence->owner, guard->index / 2);
    } else {
        spell(words, "%O[%d]", sequence->owner, guard->index);
    }
}

static void spell_query(Words *words, const Guard *guard) {
    Operand operands[] = {guard->key, guard->extra};
    spell(words, "%O(", guard->owner);
    for (size_t i = 0; i < COUNT_OF(operands) && operands[i] != 0 && operands[i] != OPERAND_NULL; i++) {
        spell(words, i > 0 ? ", %O" : "%O", operands[i]);
    }
    add_byte(words, ')');
}

static void spell_slot(Words *words, const Guard *guard, Site site) {
    if (guard->index < SLOT_FIRST_LOCAL) {
        spell(words, guard->index == SLOT_FUNCTION ? "<function of frame %d>" : "<state of frame %d>", guard->owner);
        return;
    }
    add_text(words, "<value computed at ");
    spell_site(words, site);
    add_byte(words, '>');
}

void spell_source(Words *words, uint32_t index) {
    /* Each is given the guard's owner and then its key. */
    static const char *const forms[] = {[ACCESS_LENGTH] = "len(%O)",
                                        [ACCESS_CONTENTS] = "%O",
                                        [ACCESS_NAMESPACE] = "%O.__dict__",
                                        [ACCESS_CELL] = "%O.cell_contents",
                                        [ACCESS_REFERENT] = "referent(%O)",
                                        [ACCESS_SELF] = "%O.__self__",
                                        [ACCESS_FUNCTION] = "%O.__func__",
                                        [ACCESS_CODE] = "%O.__code__",
                                        [ACCESS_GLOBALS] = "%O.__globals__",
                                        [ACCESS_BUILTINS] = "%O.__builtins__",
                                        [ACCESS_DEFAULTS] = "%O.__defaults__",
                                        [ACCESS_KEYWORD_DEFAULTS] = "%O.__kwdefaults__",
                                        [ACCESS_CLOSURE] = "%O.__closure__",
                                        [ACCESS_CONTEXT] = "%O.get()",
                                        [ACCESS_MODULES] = "sys.modules",
                                        [ACCESS_FINALIZER] = "a finalizer on what is replaced in %O",
                                        [ACCESS_SUBTYPE] = "issubclass(%O, %O)",
                                        [SOURCE_REGISTER] = "%O",
                                        [SOURCE_OUTER_EXCEPTION] = "sys.exception()"};
    const Segment *segment = words->segment;
    const Guard *guard = &segment->guards.items[index];
    const GuardNote *note = &segment->notes.items[index];
    if (note->label != NULL) {
        spell(words, "%U", note->label);
        return;
    }
    switch (guard->source) {
    case SOURCE_SLOT:
        spell_slot(words, guard, note->site);
        break;
    case SOURCE_WEAK:
        spell_value(words, weak_target(constant_at(segment, guard->key)));
        break;
    case ACCESS_ITEM:
        spell_entry(words, guard->owner, guard->key);
        break;
    case ACCESS_INDEX:
        spell_index(words, guard);
        break;
    case ACCESS_QUERY:
        spell_query(words, guard);
        break;
    case ACCESS_MEMBERSHIP:
        spell(words, "%O in %O", guard->key, guard->owner);
        break;
    case ACCESS_CLASS_ITEM:
        spell(words, "%O.%U", guard->owner, constant_at(segment, guard->key));
        break;
    case ACCESS_DESCRIPTOR:
        spell_field(words, guard->owner, guard->key);
        break;
    default:
        spell(words, forms[guard->source], guard->owner, guard->key);
    }
}

void spell_guard(Words *words, uint32_t index) {
    const Segment *segment = words->segment;
    const Guard *guard = &segment->guards.items[index];
    bool is_a_question = guard->source == ACCESS_MEMBERSHIP || guard->source == ACCESS_SUBTYPE;
    add_text(words, guard->check == CHECK_TYPE                      ? "type("
                    : guard->check == CHECK_SIZE                    ? "len("
                    : guard->check == CHECK_ABSENT && is_a_question ? "not "
                                                                    : "");
    if (index < words->referable) {
        add_byte(words, WORD_OWN_SOURCE);
    } else {
        spell_source(words, index);
    }
    switch ((Check)guard->check) {
    case CHECK_TYPE:
        spell(words, ") is %V", expected_type(segment, guard));
        break;
    case CHECK_VALUE:
    case CHECK_STATE:
        spell(words, is_a_question ? "" : " == %V", guard->expected);
        break;
    case CHECK_IDENTITY:
    case CHECK_DEFINITION:
    case CHECK_WEAK:
        spell(words, " is %V", guard->check == CHECK_WEAK ? weak_target(guard->expected) : guard->expected);
        break;
    case CHECK_SAME:
    case CHECK_DIFFERENT:
        spell(words, guard->check == CHECK_SAME ? " is %O" : " is not %O", guard->other);
        break;
    case CHECK_SIZE:
        spell(words, ") == %d", guard->other / (segment->nodes.items[guard->owner].is_dictionary ? 2 : 1));
        break;
    case CHECK_ARRAY:
        add_text(words, " is ");
        spell_metadata(words, guard->expected, guard->other, segment->notes.items[index].first_symbol);
        break;
    case CHECK_NO_FINALIZER:
        add_text(words, " has no finalizer");
        break;
    case CHECK_ABSENT:
        add_text(words, is_a_question ? "" : " is absent");
        break;
    default:
        add_text(words, " is bound");
    }
}

/* ---- Statements ---- */

static void spell_list(Words *words, const char *opening, const Statement *builder, uint32_t first, int depth,
                       const char *closing) {
    add_text(words, opening);
    spell_operands(words, builder, first, depth);
    add_text(words, closing);
}

/* A container that a statement builds only to pass it on is written out in place. */
static void spell_built(Words *words, const Statement *builder, int depth) {
    PyObject *callable = constant_at(words->segment, builder->callable);
    Operand first = builder->operand_count == 0 ? OPERAND_NULL : words->segment->operands.items[builder->first_operand];
    if (depth > DEEPEST_OPERAND) {
        add_text(words, "...");
    } else if (builder->kind == STATEMENT_LIST) {
        spell_list(words, "[", builder, 0, depth + 1, "]");
    } else if (builder->kind == STATEMENT_TUPLE) {
        spell_list(words, "(", builder, 0, depth + 1, builder->operand_count == 1 ? ",)" : ")");
    } else if (callable == rebuilders[REBUILD_EMPTY]) {
        spell(words, "<new %O>", first);
    } else if (callable == rebuilders[REBUILD_CONTAINER]) {
        spell_origin(words, first);
        spell_list(words, "(", builder, 1, depth + 1, ")");
    } else if (callable == (PyObject *)&PySlice_Type) {
        spell_list(words, "slice(", builder, 0, depth + 1, ")");
    } else {
        spell(words, callable == NULL ? "<new generator>" : "<new %V>", callable);
    }
}

static void spell_operand(Words *words, Operand operand, int depth) {
    const Segment *segment = words->segment;
    const Node *node = operand < 0 ? NULL : &segment->nodes.items[operand];
    if (node == NULL) {
        spell_value(words, constant_at(segment, operand));
    } else if (node->kind == NODE_TEMPORARY && (node->from_statement || node->maker < 0)) {
        spell_built(words,
                    node->maker < 0 ? &segment->exit.items[-node->maker - 1] : &segment->statements.items[node->maker],
                    depth);
    } else {
        spell_register(words, operand);
    }
}

void spell_register(Words *words, Register number) {
    const Node *node = &words->segment->nodes.items[number];
    if (node->kind == NODE_RESULT || node->kind == NODE_VARIABLE) {
        spell(words, node->kind == NODE_RESULT ? "v%d" : "s%d", node->symbol);
    } else {
        spell(words, loader_of(words->segment, number) == NULL ? "<token>" : "%O", number);
    }
}

static void spell_operands(Words *words, const Statement *statement, uint32_t first, int depth) {
    PyObject *keywords = constant_at(words->segment, statement->keywords);
    uint32_t positional = statement->operand_count - (keywords == NULL ? 0 : (uint32_t)PyTuple_GET_SIZE(keywords));
    for (uint32_t i = first; i < statement->operand_count; i++) {
        add_text(words, i > first ? ", " : "");
        if (i >= positional) {
            spell(words, "%U=", PyTuple_GET_ITEM(keywords, i - positional));
        }
        spell_operand(words, words->segment->operands.items[statement->first_operand + i], depth);
    }
}

void spell_statement_name(Words *words, const Statement *statement) {
    PyObject *callable = constant_at(words->segment, statement->callable);
    if (statement->name != NULL) {
        add_text(words, statement->name);
    } else if (callable != NULL && is_builtin_function(callable)) {
        add_text(words, ((PyCFunctionObject *)callable)->m_ml->ml_name);
    } else if (callable != NULL && is_method(callable)) {
        spell(words, "%U", PyDescr_NAME(callable));
    } else {
        spell_operand(words, statement->callable, 0);
    }
}

void spell_statement(Words *words, const Statement *statement) {
    PyObject *callable = constant_at(words->segment, statement->callable);
    bool has_receiver =
        callable == OBJECT(getattr) || (callable != NULL && is_method(callable) && statement->operand_count > 0);
    if (has_receiver) {
        spell(words, "%A.", words->segment->operands.items[statement->first_operand]);
    }
    add_text(words, is_kernel(callable) ? "native " : "");
    spell_statement_name(words, statement);
    if (callable != OBJECT(getattr)) {
        spell_list(words, "(", statement, has_receiver, 0, ")");
    }
}

static void spell_part(Words *words, const Part **cursor, bool as_types) {
    const Part *part = (*cursor)++;
    if (part->kind == PART_SEQUENCE) {
        add_byte(words, '(');
        for (int i = 0; i < part->number; i++) {
            add_text(words, i > 0 ? ", " : "");
            spell_part(words, cursor, as_types);
        }
        add_text(words, part->number == 1 ? ",)" : ")");
    } else if (part->kind == PART_CONSTANT) {
        spell_value(words, as_types ? (PyObject *)Py_TYPE(part->expected) : part->expected);
    } else if (!as_types) {
        spell_operand(words, part->number, 0);
    } else if (part->kind == PART_VARIABLE) {
        spell_value(words, part->expected);
    } else {
        spell_metadata(words, part->metadata, 0, 0);
    }
}

void spell_result(Words *words, const Statement *statement, bool as_types) {
    const Part *cursor = words->segment->parts.items + statement->first_part;
    spell_part(words, &cursor, as_types);
}

void spell_effect(Words *words, const Statement *effect) {
    PyObject *callable = constant_at(words->segment, effect->callable);
    const Operand *operands = words->segment->operands.items + effect->first_operand;
    PyObject *name = is_method(callable) ? PyDescr_NAME(callable) : NULL;
    bool on_field = name == NAME(set) || name == NAME(delete);
    if (!on_field && name != NAME(setitem) && name != NAME(delitem)) {
        spell_statement(words, effect);
        return;
    }
    add_text(words, effect->operand_count == 2 ? "del " : "");
    if (on_field) {
        spell_field(words, operands[1], operands[0]);
    } else {
        spell_entry(words, operands[0], operands[1]);
    }
    if (effect->operand_count != 2) {
        spell(words, " = %A", operands[2]);
    }
}
