#include "debugger/trace/read/definitions_reader.h"

#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/string_view.h"
#include "debugger/target/modules.h"
#include "debugger/trace/format/event_text.h"
#include "debugger/trace/read/slice_reader.h"

enum { OPCODE_COUNT = 256, LONGEST_NAME = 200, MOST_STACK = 256 };

PyObject *playback_source(Playback *playback, PyObject *file) {
    PyObject *place = PyDict_GetItem(playback->sources, file);
    if (place == NULL || PyList_Check(place)) {
        return Py_NewRef(or_none(place));
    }
    Bytes fields = extent_bytes(
        playback, (Extent){PyLong_AsUnsignedLongLong(item_at(place, 0)), (uint32_t)number_of(item_at(place, 1))});
    (void)take_field(&fields);
    uint64_t flags = take_number(&fields);
    Bytes text = take_field(&fields);
    OWNED lines = call_python("sotdb._trace.streams", "lines_from", "y#iii", text.at ? (const char *)text.at : "",
                              (Py_ssize_t)bytes_left(text), (flags & SOURCE_IS_COMPRESSED) != 0,
                              (flags & SOURCE_IS_UTF8) != 0, LARGEST_SOURCE);
    return lines == NULL || PyDict_SetItem(playback->sources, file, lines) < 0 ? NULL : Py_NewRef(lines);
}

/* A file that the stream does not hold gets no text: a file of that name on this machine may be a different one. */
SourceFile *recorded_file(Playback *playback, PyObject *name) {
    SourceFile *file = source_named(name);
    OWNED lines = file && !playback->is_live ? playback_source(playback, name) : NULL;
    PyErr_Clear();
    if (file != NULL && !playback->is_live && (file->lines != lines || lines == NULL)) {
        Py_XSETREF(file->lines, lines && lines != Py_None ? Py_NewRef(lines) : PyList_New(0));
        free(file->line_kinds);
        file->line_kinds = NULL;
    }
    return file;
}

/* ---- Routines ---- */

static PyObject *take_name(Bytes *fields, const char *otherwise) {
    PyObject *name = take_string(fields);
    if (name == NULL || name == Py_None) {
        Py_XSETREF(name, string_from(otherwise));
    }
    return name;
}

static int within(int64_t number, int least, int most) {
    return (int)(number < least ? least : number > most ? most : number);
}

static int take_line(Bytes *fields, int base) {
    return within((int64_t)base + within(unzigzag(take_number(fields)), INT_MIN, INT_MAX), -1, INT_MAX / 4);
}

static char *take_operand(Bytes *fields) {
    int argument = take_optional(fields);
    Bytes meaning = take_field(fields);
    Buffer text = {0};
    if (argument >= 0) {
        buffer_format(&text, "%d", argument);
    }
    if (bytes_left(meaning) > 0) {
        buffer_add(&text, " (");
        buffer_escape(&text, (const char *)meaning.at, Py_MIN(bytes_left(meaning), (size_t)LONGEST_NAME), "");
        buffer_add(&text, ")");
    }
    return buffer_take(&text);
}

static void read_instructions(Routine *routine, Bytes *fields) {
    char *names[OPCODE_COUNT] = {NULL};
    VECTOR(RoutineInstruction) all = {0};
    int offset = 0, line = routine->first_line;
    while (bytes_left(*fields) > 0) {
        uint8_t opcode = *fields->at++;
        uint64_t distance = take_number(fields);
        RoutineInstruction *instruction = GROW(all);
        instruction->offset = offset = (int)Py_MIN(offset + (distance >> 1), INT_MAX / 2);
        instruction->is_jump_target = distance & 1;
        instruction->span.line = line = take_line(fields, line);
        instruction->span.end_line = take_line(fields, line);
        instruction->span.column = take_optional(fields);
        instruction->span.end_column = take_optional(fields);
        instruction->operand = take_operand(fields);
        Bytes name = names[opcode] ? (Bytes){0} : take_field(fields);
        instruction->opname = text_copy(
            names[opcode] ? names[opcode]
                          : text_escape(name.at ? (const char *)name.at : "", Py_MIN(bytes_left(name), 64U), ""));
        instruction->traits = opcode_traits(instruction->opname);
        names[opcode] = instruction->opname;
        routine->last_line = Py_MAX(routine->last_line, line);
    }
    routine->instructions = all.items;
    routine->instruction_count = (int)all.count;
}

static Routine *read_routine(Playback *playback, Bytes fields) {
    Routine *routine = allocate(1, sizeof *routine);
    (void)take_number(&fields);
    OWNED file = take_name(&fields, "<lost>");
    routine->name = take_name(&fields, "<lost>");
    routine->qualified_name = take_name(&fields, "<lost>");
    routine->last_line = routine->first_line = within(take_optional(&fields), -1, INT_MAX / 4);
    routine->argument_count = within(take_optional(&fields), 0, INT_MAX);
    OWNED names = PyList_New(0);
    for (uint64_t count = bytes_left(fields) > 0 ? take_number(&fields) : 0; count > 0 && bytes_left(fields) > 0;
         count--) {
        (void)list_add(names, take_name(&fields, ""));
    }
    routine->local_names = names ? PyList_AsTuple(names) : NULL;
    read_instructions(routine, &fields);
    routine->file = file ? recorded_file(playback, file) : NULL;
    if (routine->file == NULL || routine->name == NULL || routine->qualified_name == NULL ||
        routine->local_names == NULL) {
        Py_FatalError("sotdb: out of memory");
    }
    return routine;
}

Routine *recorded_routine(Playback *playback, uint32_t index) {
    RoutineText *text = &playback->routines.items[index];
    if (text->routine == NULL) {
        text->routine = read_routine(playback, index == 0 ? (Bytes){0} : extent_bytes(playback, text->extent));
    }
    return text->routine;
}

int recorded_place(Playback *playback, PyObject *dict, uint32_t index, int line) {
    const Routine *routine = index == NOWHERE ? NULL : recorded_routine(playback, index);
    if (field_set(dict, "file", Py_NewRef(routine ? routine->file->name : Py_None)) < 0 ||
        field_set(dict, "line", routine && line >= 0 ? PyLong_FromLong(line) : Py_NewRef(Py_None)) < 0) {
        return -1;
    }
    return field_set(dict, "function", Py_NewRef(routine ? routine->name : Py_None));
}

/* ---- Events ---- */

/* Takes a forecast's translator out of its reason, as event_text.h describes. */
static int split_forecast(EventRecord *event) {
    StringView reason = view_of(bytes_of(event->reason)), parts[PARTS_LIMIT];
    event->forecast = view_match(reason, "*\n*\n*", parts);
    if (!event->forecast) {
        return 0;
    }
    if (parts[2].length > 0 && set_member(&event->hidden_behind, view_string(parts[2])) < 0) {
        return -1;
    }
    return set_member(&event->translator, view_string(parts[1])) < 0
               ? -1
               : set_member(&event->reason, view_string(parts[0]));
}

int take_event_text(Bytes *fields, EventRecord *event) {
#define AS_ADDRESS(member) &event->member,
    long *const numbers[] = {EVENT_TEXT_NUMBERS(AS_ADDRESS)};
    PyObject **const strings[] = {EVENT_TEXT_STRINGS(AS_ADDRESS)};
#undef AS_ADDRESS
    (void)take_number(fields);   /* The text's number. */
    (void)take_optional(fields); /* The kind, which the catalog has checked. */
    event->grouping = (Grouping)take_optional(fields);
    event->at_function = take_optional(fields) > 0;
    for (size_t index = 0; index < COUNT_OF(numbers); index++) {
        *numbers[index] = take_optional(fields);
    }
    int status = set_member(&event->reason, take_name(fields, "unknown"));
    for (size_t index = 0; status == 0 && index < COUNT_OF(strings); index++) {
        status = set_member(strings[index], take_string(fields));
    }
    event->line = event->file ? event->line : -1;
    return status < 0 ? -1 : split_forecast(event);
}

/* Takes a frame's module out of its function, as event_text.h describes. */
static int split_module(Location *frame) {
    StringView name = view_of(bytes_of(frame->function)), parts[PARTS_LIMIT];
    if (!view_match(name, "*\n*\n*", parts)) {
        return 0;
    }
    if (parts[2].length > 0 && set_member(&frame->module, view_string(parts[2])) < 0) {
        return -1;
    }
    return set_member(&frame->module_class, view_string(parts[1])) < 0
               ? -1
               : set_member(&frame->function, view_string(parts[0]));
}

static int read_stack(Bytes *fields, EventRecord *event) {
    while (bytes_left(*fields) > 0 && length_of(event->stack) < MOST_STACK) {
        OWNED function = take_name(fields, "");
        OWNED file = function ? take_name(fields, "") : NULL;
        OWNED_AS(Location) frame = file ? location_new(file, take_optional(fields), function) : NULL;
        if (add_struct(&event->stack, frame) < 0 || split_module(frame) < 0) {
            return -1;
        }
    }
    modules_name_event(event);
    return 0;
}

/* Makes the record that all the events with one text are copied from. */
static int read_event_text(Playback *playback, EventText *text, const char *translator) {
    Bytes fields = extent_bytes(playback, text->extent);
    OWNED_AS(EventRecord) event = NEW(EventRecord);
    event->kind = (EventKind)text->kind;
    if (take_event_text(&fields, event) < 0 || read_stack(&fields, event) < 0 ||
        (!event->forecast && set_member(&event->translator, string_from(translator)) < 0) ||
        event_mask_secrets(event) < 0 || set_member(&text->reason, PyBytes_FromString(bytes_of(event->reason))) < 0) {
        return -1;
    }
    text->record = RETAIN(event);
    FOR_EACH_AS(Location, frame, event->stack) { /* Only now, since reading a file ends the life of `fields`. */
        (void)recorded_file(playback, frame->file);
    }
    return event->file == NULL || recorded_file(playback, event->file) != NULL ? 0 : -1;
}

static EventText *text_of_event(Playback *playback, uint32_t index) {
    const RecordedEvent *event = &playback->events.items[index];
    EventText *text = &playback->texts.items[event->text];
    if (text->record != NULL) {
        return text;
    }
    const RecordedCall *call = &playback->calls.items[playback->items.items[event->item].call];
    const char *translator = text_of(name_at(playback, call->translator));
    return read_event_text(playback, text, translator) < 0 ? NULL : text;
}

const char *recorded_reason(Playback *playback, uint32_t index) {
    const EventText *text = text_of_event(playback, index);
    PyErr_Clear();
    return text ? PyBytes_AS_STRING(text->reason) : "";
}

EventRecord *recorded_event(Playback *playback, uint32_t index) {
    const RecordedEvent *event = &playback->events.items[index];
    const EventText *text = text_of_event(playback, index);
    if (text == NULL) {
        return NULL;
    }
    EventRecord *record = struct_copy(text->record);
    record->number = index + 1L;
    record->cause = event->cause + 1L;
    record->cached = event->is_cached;
    record->consequence = event->is_consequence;
    return record;
}
