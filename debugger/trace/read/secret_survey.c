/* debugger/trace/read/secret_survey.c: reads a stream for its secrets, and for the entries of the environment.
 *
 * A stream stores a string apart from the names that hold it. So the survey rebuilds each scene's strings and
 * containers, follows its frames' slots, and learns whatever lands under a name. A string that only an environment
 * refers to was never read by the code. */
#include "debugger/support/pydata.h"
#include "debugger/trace/read/definitions_reader.h"
#include "debugger/trace/read/masking.h"
#include "debugger/trace/read/playback.h"
#include "debugger/trace/read/records.h"
#include "debugger/trace/read/slice_reader.h"

enum { MOST_ITEMS = 1024, MOST_SLOTS = 1 << 22 };

typedef struct {
    PyObject *object; /* A str or bytes, or a list or dict of such; or NULL. */
    PyObject *items;  /* Of a dict: its keys and values in turn. */
    uint64_t entry;   /* The place of the entry that defined the value. */
    bool is_environment, is_in_environment, is_used;
} SurveyedValue;

typedef struct {
    uint64_t routine;
    uint32_t base;
    uint64_t index, next; /* The frame's current instruction, and that of its next step. */
} SurveyedFrame;

typedef struct {
    WordTable *fates;
    uint64_t entry;
    PyObject *local_names; /* A routine's number -> the names of its locals, if one of them may hold a secret. */
    Buffer source;         /* Of the latest guard. */
    /* For the current scene: */
    VECTOR(SurveyedValue) values;
    VECTOR(Reference) slots;
    VECTOR(SurveyedFrame) frames;
    WordTable plans; /* plan_key() -> one more than what the instruction pushes. */
} SecretSurvey;

static void set_fate(SecretSurvey *survey, uint64_t entry, EntryFate fate) {
    if (survey->fates != NULL && !table_put(survey->fates, entry, fate)) {
        Py_FatalError("sotdb: out of memory");
    }
}

/* ---- Values ---- */

static SurveyedValue *value_at(SecretSurvey *survey, Reference reference) {
    bool is_known = (reference & 3) == REFERS_TO_VALUE && reference >> 2 < survey->values.count;
    return is_known ? &survey->values.items[reference >> 2] : NULL;
}

/* The object of a value, borrowed; None for a value that has no strings. */
static PyObject *object_at(SecretSurvey *survey, Reference reference) {
    const SurveyedValue *value = value_at(survey, reference);
    return or_none(value ? value->object : NULL);
}

static void refer_to(SecretSurvey *survey, Reference reference, bool from_environment) {
    SurveyedValue *value = value_at(survey, reference);
    if (value != NULL) {
        value->is_in_environment |= from_environment;
        value->is_used |= !from_environment;
    }
}

static void retire_value(SecretSurvey *survey, SurveyedValue *value) {
    if (value->is_in_environment && !value->is_used) {
        set_fate(survey, value->entry, ENTRY_IS_DROPPED);
    }
    Py_XDECREF(value->object);
    Py_XDECREF(value->items);
    *value = (SurveyedValue){0};
}

static PyObject *read_leaf(ValueKind kind, Bytes contents) {
    if (kind > VALUE_BYTES) {
        return NULL;
    }
    secrets_learn_text(view_of_bytes(contents), kind == VALUE_TEXT ? TEXT_IS_PROSE : TEXT_IS_VALUE);
    if (kind == VALUE_TEXT) { /* A long string, or one of a subclass, is stored as the start of its repr. */
        StringView parts[PARTS_LIMIT];
        return view_match(view_of_bytes(contents), "*'*'*", parts) ? view_string(parts[1]) : NULL;
    }
    if (kind == VALUE_STRING) {
        return string_of_bytes(contents);
    }
    return PyBytes_FromStringAndSize((const char *)contents.at, (Py_ssize_t)bytes_left(contents));
}

PyObject *dict_of_items(PyObject *items) {
    PyObject *dict = PyDict_New();
    for (Py_ssize_t index = 0; dict != NULL && index + 1 < length_of(items); index += 2) {
        PyObject *key = item_at(items, index);
        if (PyUnicode_Check(key) || PyBytes_Check(key)) {
            (void)PyDict_SetItem(dict, key, item_at(items, index + 1));
        }
    }
    return dict;
}

static SurveyedValue read_container(SecretSurvey *survey, ValueKind kind, Bytes body) {
    refer_to(survey, take_number(&body), false);
    (void)take_number(&body);
    OWNED items = PyList_New(0);
    for (Bytes rest = body; bytes_left(rest) > 0 && length_of(items) < MOST_ITEMS;) {
        (void)list_add(items, Py_NewRef(object_at(survey, take_number(&rest))));
    }
    SurveyedValue value = {0};
    if (kind == VALUE_DICT) {
        value.object = dict_of_items(items);
        value.items = Py_XNewRef(items);
    } else if (kind != VALUE_INSTANCE) {
        value.object = Py_XNewRef(items);
    }
    value.is_environment = value.object != NULL && is_environment(value.object);
    if (value.is_environment) {
        set_fate(survey, survey->entry, ENTRY_LOSES_ITEMS);
    }
    while (bytes_left(body) > 0) {
        refer_to(survey, take_number(&body), value.is_environment);
    }
    if (value.is_environment) {
        secrets_learn_environment(value.object);
    } else {
        secrets_learn_value(NULL, value.object, 1);
    }
    return value;
}

static void read_value(SecretSurvey *survey, Bytes body) {
    uint64_t number = take_number(&body), kind = take_number(&body);
    if (number >= MOST_SCENE_VALUES || kind >= VALUE_KIND_COUNT) {
        return;
    }
    SurveyedValue value =
        kind < VALUE_TUPLE ? (SurveyedValue){read_leaf(kind, body)} : read_container(survey, kind, body);
    value.entry = survey->entry;
    while (survey->values.count <= number) {
        (void)GROW(survey->values);
    }
    retire_value(survey, &survey->values.items[number]);
    survey->values.items[number] = value;
}

static void read_item(SecretSurvey *survey, uint64_t number, uint64_t place, Reference reference) {
    const SurveyedValue *container = number < MOST_SCENE_VALUES ? value_at(survey, number << 2) : NULL;
    bool in_environment = container != NULL && container->is_environment;
    refer_to(survey, reference, in_environment);
    if (in_environment) {
        set_fate(survey, survey->entry, ENTRY_IS_DROPPED);
    }
    if (container == NULL || container->items == NULL || place > (uint64_t)length_of(container->items) ||
        place >= MOST_ITEMS) {
        return;
    }
    OWNED item = PyTuple_Pack(1, object_at(survey, reference));
    if (item != NULL && PyList_SetSlice(container->items, (Py_ssize_t)place, (Py_ssize_t)place + 1, item) == 0 &&
        place % 2 == 1) {
        secrets_learn_value(item_at(container->items, (Py_ssize_t)place - 1), item_at(item, 0), 1);
    }
}

/* ---- Frames. Entries that make no sense are skipped: the reader will not show what follows them. ---- */

static void set_slot(SecretSurvey *survey, const SurveyedFrame *frame, uint64_t slot, Reference reference) {
    refer_to(survey, reference, false);
    if (slot < survey->slots.count - frame->base) {
        survey->slots.items[frame->base + slot] = reference;
    }
    PyObject *value = object_at(survey, reference);
    OWNED routine = value != Py_None ? PyLong_FromUnsignedLongLong(frame->routine) : NULL;
    PyObject *names = routine ? PyDict_GetItem(survey->local_names, routine) : NULL;
    if (slot < (uint64_t)length_of(names)) {
        secrets_learn_value(item_at(names, (Py_ssize_t)slot), value, 1);
    }
}

static void push(SecretSurvey *survey, const SurveyedFrame *frame, Reference reference) {
    if (survey->slots.count < MOST_SLOTS) {
        (void)GROW(survey->slots);
    }
    set_slot(survey, frame, survey->slots.count - 1 - frame->base, reference);
}

/* Pops `count` slots, and returns the deepest of them. */
static Reference pop(SecretSurvey *survey, const SurveyedFrame *frame, uint64_t count) {
    count = Py_MIN(count, survey->slots.count - frame->base);
    survey->slots.count -= (uint32_t)count;
    return count > 0 ? survey->slots.items[survey->slots.count] : REFERENCE_UNKNOWN;
}

static uintptr_t plan_key(const SurveyedFrame *frame, uint64_t index) {
    return table_mix(frame->routine, index);
}

static void follow_plan(SecretSurvey *survey, SurveyedFrame *frame) {
    Reference pushed = table_get(&survey->plans, plan_key(frame, frame->index)) - 1;
    if ((pushed & 3) == REFERS_TO_SLOT) {
        bool is_there = pushed >> 2 < survey->slots.count - frame->base;
        pushed = is_there ? survey->slots.items[frame->base + (pushed >> 2)] : REFERENCE_UNKNOWN;
    }
    if (pushed != PLAN_NOTHING) {
        push(survey, frame, pushed);
    }
    frame->index = frame->next++;
}

static void read_in_frame(SecretSurvey *survey, SurveyedFrame *frame, const DetailEntry *entry) {
    const uint64_t *numbers = entry->numbers;
    switch (entry->tag) {
    case ENTRY_STEP:
        (void)pop(survey, frame, entry->pops);
        for (int index = 0; index < entry->count; index++) {
            push(survey, frame, numbers[index]);
        }
        frame->index = frame->next++;
        break;
    case ENTRY_RUN:
        for (int step = 0; step < entry->steps; step++) {
            follow_plan(survey, frame);
        }
        break;
    case ENTRY_POP:
        (void)pop(survey, frame, numbers[0]);
        break;
    case ENTRY_PUSH:
        push(survey, frame, numbers[0]);
        break;
    case ENTRY_SET:
        set_slot(survey, frame, numbers[0], numbers[1]);
        break;
    case ENTRY_STORE:
        set_slot(survey, frame, numbers[0], pop(survey, frame, 1));
        break;
    case ENTRY_PLAN:
        (void)table_put(&survey->plans, plan_key(frame, numbers[0]), numbers[1] + 1);
        break;
    case ENTRY_JUMP:
    case ENTRY_FIRST:
        frame->next = numbers[0];
        break;
    case ENTRY_AT:
        frame->index = numbers[0];
        break;
    case ENTRY_LEAVE:
        survey->slots.count = frame->base;
        survey->frames.count--;
        break;
    default:
        break;
    }
}

/* ---- Rows ---- */

/* Adds a row's field to `text` with its references written out, as far as they can name a value. */
static void write_out(Buffer *text, Bytes field, StringView source) {
    while (bytes_left(field) > 0) {
        uint8_t byte = *field.at++;
        uint64_t number = byte == WORD_SOURCE_OF || byte == WORD_SAME_START ? take_number(&field) : UINT64_MAX;
        if ((byte == WORD_OWN_SOURCE || byte == WORD_SAME_START) && text->length < 2UL * LONGEST_ROW_FIELD) {
            buffer_add_view(text, (StringView){source.start, Py_MIN(number, source.length)});
        } else {
            buffer_append(text, byte == WORD_SOURCE_OF ? "_" : (const char *)&byte, 1);
        }
    }
}

static void read_row(SecretSurvey *survey, Bytes body) {
    uint64_t kind = take_number(&body);
    for (int skipped = 0; skipped < (kind == ROW_STATEMENT ? 4 : 3); skipped++) {
        (void)take_number(&body);
    }
    Buffer text = {0};
    for (int index = 0; bytes_left(body) > 0; index++) {
        text.length = 0;
        write_out(&text, take_field(&body), view_in(&survey->source));
        secrets_learn_text(view_in(&text), TEXT_IS_PROSE);
        if (index == 0 && (kind == ROW_GUARD || kind == ROW_CHECK)) {
            buffer_set(&survey->source, view_in(&text));
        }
    }
    free(text.bytes);
}

/* ---- Records ---- */

static void read_entry(SecretSurvey *survey, const DetailEntry *entry) {
    const uint64_t *numbers = entry->numbers;
    switch (entry->tag) {
    case ENTRY_VALUE:
        read_value(survey, entry->body);
        break;
    case ENTRY_ITEM:
        read_item(survey, numbers[0], numbers[1], numbers[2]);
        break;
    case ENTRY_ROW:
        read_row(survey, entry->body);
        break;
    case ENTRY_GLOBAL:
        secrets_learn_value(object_at(survey, numbers[1]), object_at(survey, numbers[2]), 1);
        refer_to(survey, numbers[1], false);
        refer_to(survey, numbers[2], false);
        break;
    case ENTRY_OPERATION:
    case ENTRY_SUBJECT:
    case ENTRY_EXCEPTION:
        for (int index = 0; index < Py_MIN(entry->count, 2); index++) {
            refer_to(survey, numbers[index], false);
        }
        break;
    case ENTRY_ENTER:
    case ENTRY_BEGIN:
        if (survey->frames.count < MOST_FRAMES) {
            *GROW(survey->frames) = (SurveyedFrame){numbers[0], survey->slots.count, numbers[2],
                                                    numbers[entry->tag == ENTRY_BEGIN ? 2 : 3]};
        }
        break;
    default:
        if (survey->frames.count > 0) {
            read_in_frame(survey, &survey->frames.items[survey->frames.count - 1], entry);
        }
    }
}

static void end_scene(SecretSurvey *survey) {
    for (uint32_t number = 0; number < survey->values.count; number++) {
        retire_value(survey, &survey->values.items[number]);
    }
    survey->values.count = survey->slots.count = survey->frames.count = 0;
    table_clear(&survey->plans);
}

static void read_routine(SecretSurvey *survey, Bytes fields) {
    OWNED number = PyLong_FromUnsignedLongLong(take_number(&fields));
    for (int skipped = 0; skipped < 3; skipped++) {
        (void)take_field(&fields);
    }
    (void)take_number(&fields);
    (void)take_number(&fields);
    OWNED names = PyList_New(0);
    bool may_hold_secret = false;
    for (uint64_t count = take_number(&fields); count > 0 && bytes_left(fields) > 0; count--) {
        Bytes name = take_field(&fields);
        may_hold_secret |= secrets_may_be_under(view_of_bytes(name));
        (void)list_add(names, string_of_bytes(name));
    }
    if (may_hold_secret && number != NULL && names != NULL) {
        (void)PyDict_SetItem(survey->local_names, number, names);
    }
}

static void read_event_text(Bytes fields) {
    OWNED_AS(EventRecord) event = NEW(EventRecord);
    (void)take_event_text(&fields, event);
    event_learn_secrets(event);
}

static void read_source(Bytes fields) {
    uint64_t flags;
    (void)take_field(&fields);
    OWNED bytes = take_source_bytes(&fields, &flags);
    if (bytes != NULL) {
        secrets_learn_text((StringView){PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes)}, TEXT_IS_SOURCE);
    }
}

static void read_stream(Bytes fields) {
    (void)take_number(&fields);
    OWNED facts = call_python("sotdb._trace.streams", "facts_from", "N", take_string(&fields));
    PyErr_Clear();
    Py_XDECREF(secrets_mask_arguments(field(facts, "argv")));
}

static int survey_record(const StreamRecord *record, void *context) {
    SecretSurvey *survey = context;
    Bytes fields = record->fields;
    if (record->tag == RECORD_SCENE) {
        end_scene(survey);
    } else if (fields.failed) {
        return 0;
    } else if (record_is_detail(record->tag)) {
        for (DetailEntry entry; take_entry(&fields, &entry);) {
            survey->entry++;
            read_entry(survey, &entry);
        }
    } else if (record->tag == RECORD_ROUTINE) {
        read_routine(survey, fields);
    } else if (record->tag == RECORD_EVENT_TEXT) {
        read_event_text(fields);
    } else if (record->tag == RECORD_SOURCE) {
        read_source(fields);
    } else if (record->tag == RECORD_STREAM) {
        read_stream(fields);
    }
    return PyErr_Occurred() ? -1 : 0;
}

int stream_learn_secrets(const char *stream, WordTable *fates) {
    OWNED local_names = PyDict_New();
    SecretSurvey survey = {fates, .local_names = local_names};
    int status = local_names ? stream_each_record(stream, survey_record, &survey) : -1;
    end_scene(&survey);
    free(survey.source.bytes);
    free(survey.values.items);
    free(survey.slots.items);
    free(survey.frames.items);
    return status;
}
