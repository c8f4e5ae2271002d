#include "debugger/triage/logs/cause_counts.h"

#include "debugger/reports/normalize.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/guard_words.h"
#include "debugger/target/hints.h"
#include "debugger/target/user_place.h"

/* Once the excerpts of a log fill their budget, the rest are short. */
enum { EXCERPT_LIMIT = 16 << 10, EXCERPT_BUDGET = 16 << 20, SHORT_EXCERPT_LIMIT = 256 };
enum { ALL_STEPS_LIMIT = 1 << 20 };

struct SightingCounts {
    long cause, counts[WITNESS_COUNT], first_line, last_line;
    int rank;
    Timestamp first, last;
    struct {
        int step, count;
    } * steps;
    int step_count;
};

bool frames_next(StringView *frames, Place *place) {
    StringView parts[PARTS_LIMIT];
    while (frames->length > 0) {
        if (!view_match(view_trim(view_take_line(frames)), "File \"*\", line %*", parts)) {
            continue;
        }
        *place = (Place){.file = parts[0], .line = view_number(parts[1]), .function = view_after(parts[2], " in ")};
        StringView rest = *frames, next = view_take_line(&rest);
        if (view_starts(next, "   ") && !view_starts(view_trim(next), "File \"")) {
            place->statement = next;
        }
        return true;
    }
    return false;
}

Place frames_last(StringView frames) {
    Place place = {0};
    for (size_t end = frames.length; end > 0 && place.file.start == NULL;) {
        const char *previous = memrchr(frames.start, '\n', end);
        size_t start = previous ? (size_t)(previous + 1 - frames.start) : 0;
        StringView line = {frames.start + start, end - start}, rest = view_from(frames, start);
        if (frames_next(&line, &place)) {
            (void)frames_next(&rest, &place); /* Again, to get the statement too. */
        }
        end = start - (start > 0);
    }
    return place;
}

bool place_is_model_code(Place place) {
    TEXT_SCOPE;
    return !code_is_library(view_text(place.file), view_text(place.function)) && !view_is(place.function, "wrapper");
}

/* The finding at the innermost model code of its stack, if its own place is elsewhere. A crash stays where it is. */
static Finding at_model_code(const Finding *finding) {
    Finding moved = *finding;
    if (finding->frames.length == 0 || finding->kind == EVENT_CRASH || place_is_model_code(finding->place)) {
        return moved;
    }
    Place place;
    for (StringView frames = finding->frames; frames_next(&frames, &place);) {
        if (place_is_model_code(place)) {
            moved.place = place;
            moved.at_function = false;
            frames.length = finding->innermost_first ? 0 : frames.length;
        }
    }
    return moved;
}

static PyObject *short_string(StringView text) {
    return view_string((StringView){text.length > 0 ? text.start : NULL, Py_MIN(text.length, FIELD_LIMIT)});
}

/* A new location, or NULL. */
static Location *location_from(Place place) {
    OWNED function = short_string(function_original(place.function));
    OWNED file = function ? short_string(place.file) : NULL;
    return file ? location_new(file, place.line >= 1 ? place.line : -1, function) : NULL;
}

static PyObject *stack_of(const Finding *finding) {
    Place places[STACK_LIMIT], place;
    size_t count = 0;
    for (StringView frames = finding->frames;
         !(finding->innermost_first && count == STACK_LIMIT) && frames_next(&frames, &place);) {
        places[count++ % STACK_LIMIT] = place;
    }
    OWNED stack = PyList_New(0);
    for (size_t level = 0; level < Py_MIN(count, STACK_LIMIT); level++) {
        if (list_add(stack, (PyObject *)location_from(
                                places[finding->innermost_first ? level : (count - 1 - level) % STACK_LIMIT])) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(stack);
}

static Cause *cause_of(const Finding *finding) {
    OWNED_AS(EventRecord) event = event_new(finding->kind, finding->reason, NULL, NULL);
    OWNED_AS(Location) place = event ? location_from(finding->place) : NULL;
    if (place == NULL || set_member(&event->translator, string_from(finding->translator)) < 0 ||
        set_member(&event->stack, stack_of(finding)) < 0) {
        return NULL;
    }
    event->file = Py_XNewRef(place->file);
    event->line = place->line;
    event->function = Py_XNewRef(place->function);
    event->dimension = view_number(finding->dimension);
    event->at_function = finding->at_function;
    event->incidental = finding->incidental;
    OWNED_AS(Cause) cause = cause_new(event);
    cause->fatal = finding->fatal;
    const struct {
        PyObject **member;
        StringView text;
    } texts[] = {{&event->message, finding->message},
                 {&event->hint, finding->hint},
                 {&event->advice, finding->advice},
                 {&event->detail, finding->detail},
                 {&event->source, finding->source},
                 {&event->old_value, finding->old_value},
                 {&event->new_value, finding->new_value},
                 {&cause->identity, finding->identity},
                 {&cause->statement, statement_bare(finding->place.statement)}};
    for (size_t index = 0; index < COUNT_OF(texts); index++) {
        if (set_member(texts[index].member, short_string(texts[index].text)) < 0) {
            return NULL;
        }
    }
    if (event->kind != EVENT_CRASH) {
        hint_choose_logged(event, cause->statement);
    }
    return cause_trimmed(cause);
}

static PyObject *entry_of(CauseCounts *cause_counts, const Record *record, const Finding *finding) {
    size_t limit = cause_counts->excerpt_bytes < EXCERPT_BUDGET ? EXCERPT_LIMIT : SHORT_EXCERPT_LIMIT;
    StringView excerpt = {record->text.bytes, Py_MIN(record->text.length, limit)};
    cause_counts->excerpt_bytes += excerpt.length;
    return Py_BuildValue("(NNnN)", cause_of(finding), view_string(excerpt), (Py_ssize_t)record->size,
                         PyBool_FromLong(statement_bare(finding->place.statement).length > 0));
}

static void add_to_key(CauseCounts *cause_counts, StringView text) {
    buffer_add_view(&cause_counts->key, (StringView){text.start, Py_MIN(text.length, FIELD_LIMIT)});
    buffer_append(&cause_counts->key, "", 1);
}

static void begin_key(CauseCounts *cause_counts, char kind, long first, long second) {
    const long numbers[] = {kind, first, second};
    buffer_set(&cause_counts->key, (StringView){(const char *)numbers, sizeof numbers});
}

/* The number under `cause_counts->key`. A new key gets `fresh`, unless that is -1. */
static long number_of_key(CauseCounts *cause_counts, long fresh) {
    cause_counts->numbers = cause_counts->numbers ? cause_counts->numbers : PyDict_New();
    OWNED key = cause_counts->numbers
                    ? PyBytes_FromStringAndSize(cause_counts->key.bytes, (Py_ssize_t)cause_counts->key.length)
                    : NULL;
    PyObject *known = key ? PyDict_GetItem(cause_counts->numbers, key) : NULL;
    OWNED number = key != NULL && known == NULL && fresh >= 0 ? PyLong_FromLong(fresh) : NULL;
    return number ? number_of(PyDict_SetDefault(cause_counts->numbers, key, number)) : number_of(known);
}

static void add_change_to_key(CauseCounts *cause_counts, const Finding *finding) {
    add_to_key(cause_counts, finding->dimension);
    add_to_key(cause_counts, finding->old_value);
    add_to_key(cause_counts, finding->new_value);
}

/* Builds the key of a finding's cause, which tells apart all that a signature does (signature.c), and places too. */
static void make_cause_key(CauseCounts *cause_counts, const Finding *finding) {
    begin_key(cause_counts, 'c', finding->place.line, finding->at_function);
    add_to_key(cause_counts, view_of(finding->translator));
    add_to_key(cause_counts, view_of(event_names[finding->kind]));
    add_to_key(cause_counts, view_of(finding->reason));
    add_to_key(cause_counts, finding->place.file);
    add_to_key(cause_counts, finding->identity);
    Grouping grouping = cause_grouping(finding->reason);
    if (grouping == GROUP_BY_CHANGE) {
        add_change_to_key(cause_counts, finding);
    } else if (grouping == GROUP_BY_SETTING) {
        add_to_key(cause_counts, finding->source);
    } else if (finding->at_function || finding->place.line == 0 || event_is_error(finding->kind)) {
        StringView subject = finding->source;
        if (subject.length == 0) {
            subject = finding->detail.length > 0 ? finding->detail : finding->message;
        }
        normalize_text(&cause_counts->key, (StringView){subject.start, Py_MIN(subject.length, FIELD_LIMIT)});
    }
}

static long find_cause(CauseCounts *cause_counts, const Record *record, const Finding *finding) {
    long count = length_of(cause_counts->causes);
    make_cause_key(cause_counts, finding);
    long cause = number_of_key(cause_counts, count < CAUSES_LIMIT ? count : -1);
    if (cause == count) {
        cause_counts->causes = cause_counts->causes ? cause_counts->causes : PyList_New(0);
        return list_add(cause_counts->causes, entry_of(cause_counts, record, finding)) < 0 ? -1 : cause;
    }
    Cause *known = AS(Cause, item_at(item_at(cause_counts->causes, cause), 0));
    if (known != NULL) {
        known->fatal |= finding->fatal;
    }
    if (known != NULL && item_at(item_at(cause_counts->causes, cause), 3) == Py_False &&
        statement_bare(finding->place.statement).length > 0) {
        PyObject *fuller = entry_of(cause_counts, record, finding);
        if (fuller == NULL) {
            return -1;
        }
        AS(Cause, item_at(fuller, 0))->consequences = Py_XNewRef(known->consequences);
        AS(Cause, item_at(fuller, 0))->fatal = known->fatal;
        (void)PyList_SetItem(cause_counts->causes, cause, fuller);
    }
    return known ? cause : -1;
}

static bool is_credible(CauseCounts *cause_counts, const Finding *finding) {
    if (finding->new_value.length == 0 || length_of(cause_counts->causes) >= CAUSES_LIMIT) {
        return !finding->is_doubtful;
    }
    begin_key(cause_counts, 'd', 0, 0);
    add_change_to_key(cause_counts, finding);
    return number_of_key(cause_counts, finding->is_doubtful ? -1 : 0) == 0;
}

static void count_step(CauseCounts *cause_counts, struct SightingCounts *sighting, int step) {
    int count = sighting->step_count;
    if (count > 0 && sighting->steps[count - 1].step == step) {
        sighting->steps[count - 1].count += sighting->steps[count - 1].count < INT_MAX;
    } else if (count < STEPS_LIMIT && cause_counts->step_count < ALL_STEPS_LIMIT) {
        sighting->steps = reallocate(sighting->steps, ++sighting->step_count, sizeof *sighting->steps);
        sighting->steps[count].step = step;
        sighting->steps[count].count = 1;
        cause_counts->step_count++;
    }
}

static PyObject *steps_string(const struct SightingCounts *sighting) {
    Buffer text = {0};
    for (int index = 0; index < sighting->step_count; index++) {
        buffer_format(&text, "%s%d:%d", index > 0 ? " " : "", sighting->steps[index].step,
                      sighting->steps[index].count);
    }
    return string_from(buffer_temporary(&text));
}

long counts_add(CauseCounts *cause_counts, const Record *record, const Finding *finding) {
    if (PyErr_Occurred() || !is_credible(cause_counts, finding)) {
        counts_skip(cause_counts, record);
        return -1;
    }
    Finding placed = at_model_code(finding);
    long cause = find_cause(cause_counts, record, &placed), count = cause_counts->sighting_count;
    begin_key(cause_counts, 's', cause, record->first.rank);
    long number = cause < 0 ? -1 : number_of_key(cause_counts, count < SIGHTINGS_LIMIT ? count : -1);
    if (number < 0) {
        cause_counts->dropped++;
        return -1;
    }
    Timestamp timestamp = record->first.timestamp;
    if (number == count) {
        if ((count & (count - 1)) == 0) {
            cause_counts->sightings = reallocate(cause_counts->sightings, 2 * count, sizeof *cause_counts->sightings);
        }
        cause_counts->sightings[cause_counts->sighting_count++] =
            (struct SightingCounts){.cause = cause,
                                    .rank = record->first.rank,
                                    .first_line = record->first.number,
                                    .last_line = record->last_line,
                                    .first = timestamp};
    }
    struct SightingCounts *sighting = &cause_counts->sightings[number];
    sighting->counts[finding->witness] += 1 + finding->repeats;
    if (record->first.step > 0 && finding->witness == WITNESS_RECORD) {
        count_step(cause_counts, sighting, record->first.step);
    }
    sighting->last = timestamp ? timestamp : sighting->last;
    return cause;
}

void counts_add_consequence(CauseCounts *cause_counts, long cause, const Finding *finding) {
    Cause *root = PyErr_Occurred() ? NULL : AS(Cause, item_at(item_at(cause_counts->causes, cause), 0));
    if (root == NULL) {
        return;
    }
    root->fatal |= finding->fatal;
    if (length_of(root->consequences) >= CONSEQUENCES_LIMIT) {
        return;
    }
    begin_key(cause_counts, 'q', cause, 0);
    add_to_key(cause_counts, view_of(finding->reason));
    add_to_key(cause_counts, function_original(finding->place.function));
    if (number_of_key(cause_counts, length_of(root->consequences)) == length_of(root->consequences)) {
        OWNED_AS(Cause) whole = cause_of(finding);
        OWNED_AS(Consequence) consequence = whole ? consequence_of(whole->event) : NULL;
        (void)add_struct(&root->consequences, consequence);
    }
}

void counts_retract_consequence(CauseCounts *cause_counts, long cause, const char *reason) {
    const Cause *root = PyErr_Occurred() ? NULL : AS(Cause, item_at(item_at(cause_counts->causes, cause), 0));
    long count = root ? length_of(root->consequences) : 0;
    if (count > 0 && strcmp(text_of(AS(Consequence, item_at(root->consequences, count - 1))->reason), reason) == 0) {
        (void)PySequence_DelItem(root->consequences, count - 1);
    }
}

long counts_mark(CauseCounts *cause_counts, LineMark mark, Place place, long cause) {
    if (PyErr_Occurred()) {
        return -1;
    }
    begin_key(cause_counts, 'm', mark, place.line);
    add_to_key(cause_counts, place.file);
    /* A break in a library is counted at the model's line, so lines may outnumber causes. */
    return number_of_key(cause_counts, length_of(cause_counts->numbers) < SIGHTINGS_LIMIT ? cause : -1);
}

void counts_skip(CauseCounts *cause_counts, const Record *record) {
    if (cause_counts->unreadable++ == 0) {
        cause_counts->unreadable_line = record->first.number;
    }
}

static int compare_lines(const void *left, const void *right) {
    const struct SightingCounts *first = left, *second = right;
    return first->first_line != second->first_line ? (first->first_line > second->first_line ? 1 : -1)
                                                   : (first->cause > second->cause) - (first->cause < second->cause);
}

PyObject *counts_sightings(const CauseCounts *cause_counts, time_t written) {
    OWNED rows = PyList_New(0);
    if (cause_counts->sighting_count > 0) {
        qsort(cause_counts->sightings, cause_counts->sighting_count, sizeof *cause_counts->sightings, compare_lines);
    }
    for (long index = 0; index < cause_counts->sighting_count; index++) {
        const struct SightingCounts *sighting = &cause_counts->sightings[index];
        PyObject *entry = item_at(cause_counts->causes, sighting->cause);
        long count = 0;
        for (int witness = 0; witness < WITNESS_COUNT; witness++) {
            count = Py_MAX(count, sighting->counts[witness]);
        }
        OWNED_AS(Sighting) row = sighting_new(AS(Cause, item_at(entry, 0)), sighting->rank, count);
        row->first_line = sighting->first_line;
        row->last_line = sighting->last_line;
        row->excerpt_size = number_of(item_at(entry, 2));
        if (set_member(&row->excerpt, Py_NewRef(item_at(entry, 1))) < 0 ||
            set_member(&row->first_seen, timestamp_string(sighting->first, written)) < 0 ||
            set_member(&row->last_seen, timestamp_string(sighting->last, written)) < 0 ||
            set_member(&row->steps, steps_string(sighting)) < 0 || list_add(rows, Py_NewRef(row)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(rows);
}

void counts_clear(CauseCounts *cause_counts) {
    Py_XDECREF(cause_counts->numbers);
    Py_XDECREF(cause_counts->causes);
    for (long index = 0; index < cause_counts->sighting_count; index++) {
        free(cause_counts->sightings[index].steps);
    }
    free(cause_counts->sightings);
    free(cause_counts->key.bytes);
    *cause_counts = (CauseCounts){0};
}

Finding finding_of_guard(StringView guard, const char *translator) {
    GuardWords words = guard_words(translator, guard);
    return (Finding){.kind = EVENT_GUARD_MISS,
                     .translator = translator,
                     .reason = words.reason,
                     .message = view_of(words.message),
                     .hint = view_of(words.hint),
                     .advice = view_of(words.advice),
                     .detail = guard_check(guard),
                     .source = view_of(words.source),
                     .old_value = view_of(words.old_value),
                     .new_value = view_of(words.new_value),
                     .dimension = view_of(words.dimension < 0 ? NULL : text_format("%d", words.dimension))};
}
