/* translator/text/format_guards.c: guards and their sources as text. */
#include "translator/text/format.h"

/* The class that a guard on a type expects is borrowed, and may have died with its weak reference. */
PyObject *expected_type(const Segment *segment, const Guard *guard) {
    /* While the segment is being built, its registers keep their objects, and so their classes, alive. */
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

bool is_builtin_method(PyObject *callable) {
    return Py_IS_TYPE(callable, &PyMethodDescr_Type) || Py_IS_TYPE(callable, &PyWrapperDescr_Type);
}

void format_field(TextBuffer *buffer, Operand owner, Operand operand) {
    const Segment *segment = buffer->segment;
    const Guard *loader = loader_of(segment, operand);
    PyObject *field = loader != NULL ? loader->expected : constant_at(segment, operand);
    bool is_named = field != NULL && (Py_IS_TYPE(field, &PyMemberDescr_Type) || Py_IS_TYPE(field, &PyGetSetDescr_Type));
    PyObject *name = loader != NULL && loader->source == ACCESS_CLASS_ITEM ? constant_at(segment, loader->key)
                     : is_named                                            ? PyDescr_NAME(field)
                                                                           : NULL;
    format_into(buffer, name != NULL ? "%O.%U" : "%O.<field>", owner, name);
}

void format_origin(TextBuffer *buffer, Operand operand) {
    const Guard *loader = loader_of(buffer->segment, operand);
    if (loader == NULL) {
        format_operand(buffer, operand, 0);
    } else {
        refer_to_source(buffer, (uint32_t)(loader - buffer->segment->guards.items));
    }
}

void format_named_entry(TextBuffer *buffer, Operand owner, PyObject *name) {
    const Segment *segment = buffer->segment;
    const Guard *dictionary = PyUnicode_Check(name) ? loader_of(segment, owner) : NULL;
    int source = dictionary != NULL ? dictionary->source : -1;
    /* A library may keep attributes in a dict of its own, such as a layer's `_parameters`. */
    const Guard *holder = source == ACCESS_ITEM ? loader_of(segment, dictionary->owner) : NULL;
    PyObject *holder_name = source == ACCESS_ITEM ? constant_at(segment, dictionary->key) : NULL;
    if (source == ACCESS_GLOBALS || source == ACCESS_BUILTINS) {
        format_into(buffer, "%U", name);
    } else if (source == ACCESS_NAMESPACE) {
        format_into(buffer, "%O.%U", dictionary->owner, name);
    } else if (holder_name && holder && holder->source == ACCESS_NAMESPACE && library_is_plumbing(holder_name)) {
        format_into(buffer, "%O.%U", holder->owner, name);
    } else {
        format_into(buffer, "%O[%V]", owner, name);
    }
}

void format_entry(TextBuffer *buffer, Operand owner, Operand key) {
    if (key < 0) {
        format_named_entry(buffer, owner, constant_at(buffer->segment, key));
    } else {
        format_into(buffer, "%O[%O]", owner, key);
    }
}

static void format_index(TextBuffer *buffer, const Guard *guard) {
    const Guard *sequence = loader_of(buffer->segment, guard->owner);
    if (sequence == NULL || sequence->source != ACCESS_CONTENTS) {
        format_into(buffer, "%O[%d]", guard->owner, guard->index);
    } else if (guard->key != 0) {
        format_entry(buffer, sequence->owner, guard->key);
    } else if (buffer->segment->nodes.items[sequence->owner].is_dictionary) {
        format_into(buffer, "list(%O)[%d]", sequence->owner, guard->index / 2);
    } else {
        format_into(buffer, "%O[%d]", sequence->owner, guard->index);
    }
}

static void format_query(TextBuffer *buffer, const Guard *guard) {
    Operand operands[] = {guard->key, guard->extra};
    format_into(buffer, "%O(", guard->owner);
    for (size_t i = 0; i < COUNT_OF(operands) && operands[i] != 0 && operands[i] != OPERAND_NULL; i++) {
        format_into(buffer, i > 0 ? ", %O" : "%O", operands[i]);
    }
    text_buffer_add_byte(buffer, ')');
}

static void format_slot(TextBuffer *buffer, const Guard *guard, Site site) {
    if (guard->index < SLOT_FIRST_LOCAL) {
        format_into(buffer, guard->index == SLOT_FUNCTION ? "<function of frame %d>" : "<state of frame %d>",
                    guard->owner);
        return;
    }
    text_buffer_add_text(buffer, "<value computed at ");
    format_site(buffer, site);
    text_buffer_add_byte(buffer, '>');
}

void format_source(TextBuffer *buffer, uint32_t index) {
    /* Each form is given the guard's owner and then its key. */
    static const char *const forms[] = {[ACCESS_LENGTH] = "len(%O)",
                                        [ACCESS_CONTENTS] = "%O",
                                        [ACCESS_NAMESPACE] = "%O.__dict__",
                                        [SOURCE_REGISTER] = "%O",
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
                                        [SOURCE_OUTER_EXCEPTION] = "sys.exception()"};
    const Segment *segment = buffer->segment;
    const Guard *guard = &segment->guards.items[index];
    const GuardNote *note = &segment->notes.items[index];
    if (note->label != NULL) {
        format_into(buffer, "%U", note->label);
        return;
    }
    switch (guard->source) {
    case SOURCE_SLOT:
        format_slot(buffer, guard, note->site);
        break;
    case SOURCE_WEAK:
        format_value(buffer, weak_target(constant_at(segment, guard->key)));
        break;
    case ACCESS_ITEM:
        format_entry(buffer, guard->owner, guard->key);
        break;
    case ACCESS_INDEX:
        format_index(buffer, guard);
        break;
    case ACCESS_QUERY:
        format_query(buffer, guard);
        break;
    case ACCESS_CLASS_ITEM:
        format_into(buffer, "%O.%U", guard->owner, constant_at(segment, guard->key));
        break;
    case ACCESS_MEMBERSHIP:
        format_into(buffer, "%O in %O", guard->key, guard->owner);
        break;
    case ACCESS_DESCRIPTOR:
        format_field(buffer, guard->owner, guard->key);
        break;
    default:
        format_into(buffer, forms[guard->source], guard->owner, guard->key);
    }
}

void format_guard(TextBuffer *buffer, uint32_t index) {
    const Segment *segment = buffer->segment;
    const Guard *guard = &segment->guards.items[index];
    bool is_a_question = guard->source == ACCESS_MEMBERSHIP || guard->source == ACCESS_SUBTYPE;
    if (guard->check == CHECK_TYPE) {
        text_buffer_add_text(buffer, "type(");
    } else if (guard->check == CHECK_SIZE) {
        text_buffer_add_text(buffer, "len(");
    } else if (guard->check == CHECK_ABSENT && is_a_question) {
        text_buffer_add_text(buffer, "not ");
    }
    if (index < buffer->referable) {
        text_buffer_add_byte(buffer, MARK_OWN_SOURCE);
    } else {
        format_source(buffer, index);
    }
    switch ((Check)guard->check) {
    case CHECK_TYPE:
        text_buffer_add_text(buffer, ") is ");
        format_value(buffer, expected_type(segment, guard));
        break;
    case CHECK_VALUE:
    case CHECK_STATE:
        note_guarded_value(segment, index, guard->expected);
        format_into(buffer, is_a_question ? "" : " == %V", guard->expected);
        break;
    case CHECK_IDENTITY:
    case CHECK_DEFINITION:
    case CHECK_WEAK:
        format_into(buffer, " is %V", guard->check == CHECK_WEAK ? weak_target(guard->expected) : guard->expected);
        break;
    case CHECK_SAME:
    case CHECK_DIFFERENT:
        format_into(buffer, guard->check == CHECK_SAME ? " is %O" : " is not %O", guard->other);
        break;
    case CHECK_SIZE:
        text_buffer_add_text(buffer, ") == ");
        text_buffer_add_number(buffer, guard->other / (segment->nodes.items[guard->owner].is_dictionary ? 2 : 1));
        break;
    case CHECK_ARRAY:
        text_buffer_add_text(buffer, " is ");
        format_metadata(buffer, guard->expected, guard->other, segment->notes.items[index].first_symbol);
        break;
    case CHECK_NO_FINALIZER:
        text_buffer_add_text(buffer, " has no finalizer");
        break;
    case CHECK_ABSENT:
        if (!is_a_question) {
            text_buffer_add_text(buffer, " is absent");
        }
        break;
    default:
        text_buffer_add_text(buffer, " is bound");
    }
}
