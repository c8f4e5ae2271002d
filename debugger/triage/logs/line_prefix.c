#include "debugger/triage/logs/line_prefix.h"

enum { MARGINS_LIMIT = 6, LABEL_LIMIT = 120, SECONDS_IN_TWO_DAYS = 2 * 24 * 3600 };

static const Moment YEAR = 10000000000, DAY = 1000000;

/* Takes text of exactly this shape, in which 9 is a digit and ? is anything, and appends its digits to `digits`. */
ALWAYS_INLINE bool take_shape(Slice *text, const char *shape, Moment *digits) {
    Moment value = *digits;
    size_t index = 0;
    for (; shape[index] != '\0'; index++) {
        if (index == text->length) {
            return false;
        }
        char character = text->start[index];
        if (shape[index] == '9' && Py_ISDIGIT(character)) {
            value = value * 10 + (character - '0');
        } else if (shape[index] == '9' || (shape[index] != '?' && shape[index] != character)) {
            return false;
        }
    }
    *text = slice_from(*text, index);
    *digits = value;
    return true;
}

ALWAYS_INLINE bool skip_shape(Slice *text, const char *shape) {
    Moment ignored = 0;
    return take_shape(text, shape, &ignored);
}

/* A time of day, with or without a date, a fraction and a zone. Only one with a numeric date gives a moment. */
static bool take_time(Slice *text, Moment *moment) {
    Slice rest = *text;
    Moment value = 0;
    bool has_date = take_shape(&rest, "9999?99?99?", &value);
    if (!has_date) {
        (void)skip_shape(&rest, "??? ?9 ");
    }
    if (!take_shape(&rest, "99:99:99", &value)) {
        return false;
    }
    if (slice_take(&rest, ".") || slice_take(&rest, ",")) {
        (void)slice_take_number(&rest);
    }
    (void)(slice_take(&rest, "Z") || slice_take(&rest, " UTC") || skip_shape(&rest, "+99:99") ||
           skip_shape(&rest, "-99:99") || skip_shape(&rest, "+9999") || skip_shape(&rest, "-9999"));
    *moment = has_date ? value : *moment;
    *text = rest;
    return true;
}

/* Kubernetes and GitLab name the stream after the time. */
static bool strip_time(LogLine *line) {
    Slice *text = &line->text;
    if (!take_time(text, &line->moment)) {
        return false;
    }
    (void)(skip_shape(text, " std??? F") || skip_shape(text, " 99O") || skip_shape(text, " 99E"));
    (void)slice_take(text, " ");
    return true;
}

/* "[rank3]:" of torch, "[default3]:" of torchrun, "[1,3]<stderr>:" of mpirun, or a time in brackets. */
static bool strip_bracket(LogLine *line) {
    Slice rest = slice_from(line->text, 1);
    if (Py_ISLOWER(rest.start[0]) || !(take_time(&rest, &line->moment) && slice_take(&rest, "]"))) {
        bool is_mpi = slice_take_number(&rest) >= 0 && slice_take(&rest, ",");
        while (rest.length > 0 && (Py_ISLOWER(rest.start[0]) || rest.start[0] == '_')) {
            rest = slice_from(rest, 1);
        }
        int rank = slice_take_number(&rest);
        if (rank < 0 ||
            !(is_mpi ? skip_shape(&rest, "]<std????") : slice_starts(rest, "]:") && slice_take(&rest, "]"))) {
            return false;
        }
        line->rank = rank;
    }
    (void)slice_take(&rest, ":");
    (void)slice_take(&rest, " ");
    line->text = rest;
    return true;
}

/* " 3: " of `srun --label`. */
static bool strip_task(LogLine *line) {
    Slice rest = line->text;
    for (int padding = 0; padding < 3; padding++) {
        (void)slice_take(&rest, " ");
    }
    int rank = slice_take_number(&rest);
    if (rank < 0 || !(slice_take(&rest, ": ") || (slice_is(rest, ":") && slice_take(&rest, ":")))) {
        return false;
    }
    line->rank = rank;
    line->text = rest;
    return true;
}

/* "(Worker pid=12, rank=3) " of Ray. */
static bool strip_actor(LogLine *line) {
    Slice head = {line->text.start, Py_MIN(line->text.length, LABEL_LIMIT)}, label = slice_before(head, ") ");
    if (label.length == head.length || !slice_has(label, "pid=")) {
        return false;
    }
    line->rank = slice_has(label, "rank=") ? slice_number(slice_after(label, "rank=")) : line->rank;
    line->text = slice_from(line->text, label.length + 2);
    return true;
}

void margin_strip(LogLine *line) {
    for (int count = 0; count < MARGINS_LIMIT && line->text.length > 1; count++) {
        char first = line->text.start[0];
        bool stripped = first == '['        ? strip_bracket(line)
                        : Py_ISDIGIT(first) ? strip_time(line) || strip_task(line)
                        : first == ' '      ? strip_task(line)
                        : first == '('      ? strip_actor(line)
                                            : line->text.length > 9 && line->text.start[9] == ':' && strip_time(line);
        if (!stripped) {
            return;
        }
    }
}

static bool take_header_at(Slice text, LogLine *line, TorchHeader *header) {
    Slice rest = text;
    Moment moment = 0;
    if (!take_shape(&rest, "?9999 99:99:99.", &moment) || slice_take_number(&rest) < 0) {
        return false;
    }
    while (slice_take(&rest, " ")) {
    }
    *header = (TorchHeader){.level = text.start[0], .process = slice_take_number(&rest)};
    Slice head = {rest.start, Py_MIN(rest.length, PATH_MAX)}, origin = slice_before(head, "]");
    if (header->process < 0 || origin.length == head.length ||
        !slice_ends((Slice){origin.start, origin.length - slice_after_last(origin, ":").length}, ".py:")) {
        return false;
    }
    rest = slice_from(rest, origin.length + 1);
    if (slice_starts(rest, " [") && rest.length > 2 && strchr("0123456789!-", rest.start[2]) && slice_has(rest, "]")) {
        header->compilation = slice_before(slice_before(slice_from(rest, 2), "]"), "_");
        rest = slice_after(rest, "]");
    }
    if (slice_starts(rest, " [__") && slice_has(rest, "]")) {
        header->tag = slice_before(slice_from(rest, 4), "]");
        rest = slice_after(rest, "]");
    }
    header->whole = (Slice){text.start, text.length - rest.length};
    (void)slice_take(&rest, " ");
    line->text = rest;
    line->moment = line->moment >= YEAR ? line->moment : moment;
    return true;
}

bool margin_take_torch_header(LogLine *line, TorchHeader *header) {
    Slice text = line->text;
    if (take_header_at(text, line, header)) {
        return true;
    }
    if (text.length == 0 || memchr(text.start, ']', text.length) == NULL) {
        return false;
    }
    const size_t colon = sizeof "V1225 04:" - 1;
    for (Slice rest = slice_after(text, ":"); rest.start != NULL; rest = slice_after(rest, ":")) {
        size_t offset = text.length - rest.length;
        if (offset > colon && take_header_at(slice_from(text, offset - colon), line, header)) {
            Slice before = {text.start, offset - colon};
            line->rank = slice_ends(before, "]:") && slice_has(before, "[rank")
                             ? slice_number(slice_after_last(before, "[rank"))
                             : line->rank;
            return true;
        }
    }
    return false;
}

Moment moment_at(time_t seconds) {
    struct tm time;
    if (localtime_r(&seconds, &time) == NULL || time.tm_year < 0 || time.tm_year > 8000) {
        return 0;
    }
    return (time.tm_year + 1900) * YEAR + ((time.tm_mon + 1) * 100 + time.tm_mday) * DAY + time.tm_hour * 10000L +
           time.tm_min * 100L + time.tm_sec;
}

PyObject *moment_string(Moment moment, time_t written) {
    if (moment == 0) {
        moment = moment_at(written);
    } else if (moment < YEAR) {
        Moment latest = moment_at(written + SECONDS_IN_TWO_DAYS); /* Clocks and zones differ. */
        moment += (latest / YEAR - (moment > latest % YEAR)) * YEAR;
    }
    int date = (int)(moment / DAY), time = (int)(moment % DAY);
    return string_from(text_format("%04d-%02d-%02dT%02d:%02d:%02d", date / 10000, date / 100 % 100, date % 100,
                                   time / 10000, time / 100 % 100, time % 100));
}
