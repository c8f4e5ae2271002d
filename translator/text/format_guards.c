/* translator/text/format_guards.c: guards and their sources in words. */
#include "translator/text/format.h"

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

bool is_builtin_method(PyObject *callable) {
    return Py_IS_TYPE(callable, &PyMethodDescr_Type) || Py_IS_TYPE(callable, &PyWrapperDescr_Type);
}

void spell_field(Words *words, Operand owner, Operand operand) {
    const Segment *segment = words->segment;
    const Guard *loader = loader_of(segment, operand);
    PyObject *field = loader != NULL ? loader->expected : constant_at(segment, operand);
    bool is_named = field != NULL && (Py_IS_TYPE(field, &PyMemberDescr_Type) || Py_IS_TYPE(field, &PyGetSetDescr_Type));
    PyObject *name = loader != NULL && loader->source == ACCESS_CLASS_ITEM ? constant_at(segment, loader->key)
                     : is_named                                            ? PyDescr_NAME(field)
                                                                           : NULL;
    spell(words, name != NULL ? "%O.%U" : "%O.<field>", owner, name);
}

void spell_origin(Words *words, Operand operand) {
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
    /* A library may keep attributes in a dict of its own, such as a layer's `_parameters`. */
    const Guard *holder = source == ACCESS_ITEM ? loader_of(segment, dictionary->owner) : NULL;
    PyObject *holder_name = source == ACCESS_ITEM ? constant_at(segment, dictionary->key) : NULL;
    if (source == ACCESS_GLOBALS || source == ACCESS_BUILTINS) {
        spell(words, "%U", name);
    } else if (source == ACCESS_NAMESPACE) {
        spell(words, "%O.%U", dictionary->owner, name);
    } else if (holder_name && holder && holder->source == ACCESS_NAMESPACE && library_is_plumbing(holder_name)) {
        spell(words, "%O.%U", holder->owner, name);
    } else {
        spell(words, "%O[%V]", owner, name);
    }
}

void spell_entry(Words *words, Operand owner, Operand key) {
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
    words_add_byte(words, ')');
}

static void spell_slot(Words *words, const Guard *guard, Site site) {
    if (guard->index < SLOT_FIRST_LOCAL) {
        spell(words, guard->index == SLOT_FUNCTION ? "<function of frame %d>" : "<state of frame %d>", guard->owner);
        return;
    }
    words_add_text(words, "<value computed at ");
    spell_site(words, site);
    words_add_byte(words, '>');
}

void spell_source(Words *words, uint32_t index) {
    /* Each is given the guard's owner and then its key. */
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
    case ACCESS_CLASS_ITEM:
        spell(words, "%O.%U", guard->owner, constant_at(segment, guard->key));
        break;
    case ACCESS_MEMBERSHIP:
        spell(words, "%O in %O", guard->key, guard->owner);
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
    if (guard->check == CHECK_TYPE) {
        words_add_text(words, "type(");
    } else if (guard->check == CHECK_SIZE) {
        words_add_text(words, "len(");
    } else if (guard->check == CHECK_ABSENT && is_a_question) {
        words_add_text(words, "not ");
    }
    if (index < words->referable) {
        words_add_byte(words, WORD_OWN_SOURCE);
    } else {
        spell_source(words, index);
    }
    switch ((Check)guard->check) {
    case CHECK_TYPE:
        words_add_text(words, ") is ");
        spell_value(words, expected_type(segment, guard));
        break;
    case CHECK_VALUE:
    case CHECK_STATE:
        note_guarded_value(segment, index, guard->expected);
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
        words_add_text(words, ") == ");
        words_add_number(words, guard->other / (segment->nodes.items[guard->owner].is_dictionary ? 2 : 1));
        break;
    case CHECK_ARRAY:
        words_add_text(words, " is ");
        spell_metadata(words, guard->expected, guard->other, segment->notes.items[index].first_symbol);
        break;
    case CHECK_NO_FINALIZER:
        words_add_text(words, " has no finalizer");
        break;
    case CHECK_ABSENT:
        if (!is_a_question) {
            words_add_text(words, " is absent");
        }
        break;
    default:
        words_add_text(words, " is bound");
    }
}
