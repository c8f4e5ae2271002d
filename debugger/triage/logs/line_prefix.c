#include "debugger/triage/logs/line_prefix.h"

enum { PREFIXES_LIMIT = 6, LABEL_LIMIT = 120, SECONDS_IN_TWO_DAYS = 2 * 24 * 3600 };

static const Timestamp YEAR = 10000000000, DAY = 1000000;

/* Removes text of exactly this shape, in which 9 is a digit and ? is anything, and appends its digits to `digits`. */
ALWAYS_INLINE bool take_shape(StringView *text, const char *shape, Timestamp *digits) {
    Timestamp value = *digits;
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
    *text = view_from(*text, index);
    *digits = value;
    return true;
}

ALWAYS_INLINE bool skip_shape(StringView *text, const char *shape) {
    Timestamp ignored = 0;
    return take_shape(text, shape, &ignored);
}

/* Removes a time of day, with or without a date, a fraction and a zone. Only one with a numeric date sets
 * `*timestamp`. */
static bool take_time(StringView *text, Timestamp *timestamp) {
    StringView rest = *text;
    Timestamp value = 0;
    bool has_date = take_shape(&rest, "9999?99?99?", &value);
    if (!has_date) {
        (void)skip_shape(&rest, "??? ?9 ");
    }
    if (!take_shape(&rest, "99:99:99", &value)) {
        return false;
    }
    if (view_take(&rest, ".") || view_take(&rest, ",")) {
        (void)view_take_number(&rest);
    }
    (void)(view_take(&rest, "Z") || view_take(&rest, " UTC") || skip_shape(&rest, "+99:99") ||
           skip_shape(&rest, "-99:99") || skip_shape(&rest, "+9999") || skip_shape(&rest, "-9999"));
    *timestamp = has_date ? value : *timestamp;
    *text = rest;
    return true;
}

/* Kubernetes and GitLab name the stream after the time. */
static bool strip_time(LogLine *line) {
    StringView *text = &line->text;
    if (!take_time(text, &line->timestamp)) {
        return false;
    }
    (void)(skip_shape(text, " std??? F") || skip_shape(text, " 99O") || skip_shape(text, " 99E"));
    (void)view_take(text, " ");
    return true;
}

/* "[rank3]:" of torch, "[default3]:" of torchrun, "[1,3]<stderr>:" of mpirun, or a time in brackets. */
static bool strip_bracket(LogLine *line) {
    StringView rest = view_from(line->text, 1);
    if (Py_ISLOWER(rest.start[0]) || !(take_time(&rest, &line->timestamp) && view_take(&rest, "]"))) {
        bool is_mpi = view_take_number(&rest) >= 0 && view_take(&rest, ",");
        while (rest.length > 0 && (Py_ISLOWER(rest.start[0]) || rest.start[0] == '_')) {
            rest = view_from(rest, 1);
        }
        int rank = view_take_number(&rest);
        if (rank < 0 || !(is_mpi ? skip_shape(&rest, "]<std????") : view_starts(rest, "]:") && view_take(&rest, "]"))) {
            return false;
        }
        line->rank = rank;
    }
    (void)view_take(&rest, ":");
    (void)view_take(&rest, " ");
    line->text = rest;
    return true;
}

/* " 3: " of `srun --label`. */
static bool strip_task(LogLine *line) {
    StringView rest = line->text;
    for (int padding = 0; padding < 3; padding++) {
        (void)view_take(&rest, " ");
    }
    int rank = view_take_number(&rest);
    if (rank < 0 || !(view_take(&rest, ": ") || (view_is(rest, ":") && view_take(&rest, ":")))) {
        return false;
    }
    line->rank = rank;
    line->text = rest;
    return true;
}

/* "(Worker pid=12, rank=3) " of Ray and vLLM. */
static bool strip_actor(LogLine *line) {
    StringView head = {line->text.start, Py_MIN(line->text.length, LABEL_LIMIT)}, label = view_before(head, ") ");
    if (label.length == head.length || !view_has(label, "pid=")) {
        return false;
    }
    line->rank = view_has(label, "rank=") ? view_number(view_after(label, "rank=")) : line->rank;
    line->process = view_number(view_after(label, "pid="));
    line->text = view_from(line->text, label.length + 2);
    return true;
}

/* "ERROR 03-02 10:15:07 [core.py:708] " of vLLM's logger. */
static bool strip_error_label(LogLine *line) {
    StringView rest = line->text;
    Timestamp timestamp = 0;
    if (!view_take(&rest, "ERROR ") || !take_shape(&rest, "99-99 99:99:99 ", &timestamp) || !view_has(rest, "]")) {
        return false;
    }
    line->text = view_after(rest, "]");
    (void)view_take(&line->text, " ");
    line->timestamp = line->timestamp >= YEAR ? line->timestamp : timestamp;
    line->is_logged = true;
    return true;
}

/* Removes " [0/1_1]", and gives it without the attempt. */
static StringView take_compilation(StringView *text) {
    if (!view_starts(*text, " [") || text->length <= 2 || !strchr("0123456789!-", text->start[2]) ||
        !view_has(*text, "]")) {
        return (StringView){0};
    }
    StringView compilation = view_before(view_before(view_from(*text, 2), "]"), "_");
    *text = view_after(*text, "]");
    return compilation;
}

/* Removes the name of one of torch's loggers and the colon after it. The name ends with the tag, if there is one. */
static bool take_logger(StringView *text, TorchHeader *header) {
    if (!view_starts(*text, "torch.")) {
        return false;
    }
    StringView head = {text->start, Py_MIN(text->length, LABEL_LIMIT)}, name = view_before(head, ":");
    if (name.length == head.length || view_has(name, " ")) {
        return false;
    }
    header->tag = view_after(name, ".__");
    *text = view_from(*text, name.length + 1);
    return true;
}

static bool take_dated_header(StringView *text, TorchHeader *header, Timestamp *timestamp) {
    if (!take_shape(text, "[9999-99-99 99:99:99,", timestamp) || !skip_shape(text, "999]")) {
        return false;
    }
    header->compilation = take_compilation(text);
    if (!view_take(text, " ") || !take_logger(text, header) || !view_starts(*text, " [") || !view_has(*text, "]")) {
        return false;
    }
    *text = view_after(*text, "]");
    return true;
}

/* Its time tells one record from the next, so it stays in the header. */
static bool starts_with_dated_header(StringView text) {
    return take_dated_header(&text, &(TorchHeader){0}, &(Timestamp){0});
}

void line_prefix_strip(LogLine *line) {
    for (int count = 0; count < PREFIXES_LIMIT && line->text.length > 1; count++) {
        char first = line->text.start[0];
        bool stripped;
        if (first == '[') {
            stripped = !starts_with_dated_header(line->text) && strip_bracket(line);
        } else if (Py_ISDIGIT(first)) {
            stripped = strip_time(line) || strip_task(line);
        } else if (first == ' ') {
            stripped = strip_task(line);
        } else if (first == '(') {
            stripped = strip_actor(line);
        } else if (first == 'E') {
            stripped = strip_error_label(line);
        } else {
            stripped = line->text.length > 9 && line->text.start[9] == ':' && strip_time(line);
        }
        if (!stripped) {
            return;
        }
    }
}

static bool take_glog_header(StringView *text, TorchHeader *header, Timestamp *timestamp) {
    if (!take_shape(text, "?9999 99:99:99.", timestamp) || view_take_number(text) < 0) {
        return false;
    }
    while (view_take(text, " ")) {
    }
    header->process = view_take_number(text);
    StringView head = {text->start, Py_MIN(text->length, PATH_MAX)}, origin = view_before(head, "]");
    if (header->process < 0 || origin.length == head.length ||
        !view_ends((StringView){origin.start, origin.length - view_after_last(origin, ":").length}, ".py:")) {
        return false;
    }
    *text = view_from(*text, origin.length + 1);
    header->compilation = take_compilation(text);
    if (view_starts(*text, " [__") && view_has(*text, "]")) {
        header->tag = view_before(view_from(*text, 4), "]");
        *text = view_after(*text, "]");
    }
    return true;
}

static bool take_short_header(StringView *text, TorchHeader *header, Timestamp *timestamp) {
    header->is_bare = true;
    return (view_take(text, "DEBUG:") || view_take(text, "INFO:") || view_take(text, "WARNING:") ||
            view_take(text, "ERROR:")) &&
           take_logger(text, header);
}

typedef bool (*HeaderForm)(StringView *text, TorchHeader *header, Timestamp *timestamp);

ALWAYS_INLINE bool take_header_at(HeaderForm take, StringView text, LogLine *line, TorchHeader *header) {
    StringView rest = text;
    Timestamp timestamp = 0;
    *header = (TorchHeader){0};
    if (!take(&rest, header, &timestamp)) {
        return false;
    }
    header->whole = (StringView){text.start, text.length - rest.length};
    (void)view_take(&rest, " ");
    line->text = rest;
    line->timestamp = timestamp == 0 || (line->timestamp >= YEAR && timestamp < YEAR) ? line->timestamp : timestamp;
    return true;
}

/* Tries a form whose first colon, with `sample` up to it, ends at `offset` of the line. */
ALWAYS_INLINE bool take_header_before(HeaderForm take, const char *sample, size_t offset, LogLine *line,
                                      TorchHeader *header) {
    StringView text = line->text;
    if (offset <= strlen(sample) || !take_header_at(take, view_from(text, offset - strlen(sample)), line, header)) {
        return false;
    }
    StringView before = {text.start, offset - strlen(sample)};
    if (view_ends(before, "]:") && view_has(before, "[rank")) {
        line->rank = view_number(view_after_last(before, "[rank"));
    }
    return true;
}

bool line_prefix_take_torch_header(LogLine *line, TorchHeader *header) {
    StringView text = line->text;
    if (take_header_at(take_glog_header, text, line, header) || take_header_at(take_dated_header, text, line, header) ||
        take_header_at(take_short_header, text, line, header)) {
        return true;
    }
    if (text.length == 0 || memchr(text.start, ']', text.length) == NULL) {
        return false;
    }
    for (StringView rest = view_after(text, ":"); rest.start != NULL; rest = view_after(rest, ":")) {
        size_t offset = text.length - rest.length;
        if (take_header_before(take_glog_header, "V1225 04:", offset, line, header) ||
            take_header_before(take_dated_header, "[2024-03-02 09:", offset, line, header) ||
            take_header_before(take_short_header, "DEBUG:", offset, line, header) ||
            take_header_before(take_short_header, "WARNING:", offset, line, header)) {
            return true;
        }
    }
    return false;
}

Timestamp timestamp_at(time_t seconds) {
    struct tm time;
    if (localtime_r(&seconds, &time) == NULL || time.tm_year < 0 || time.tm_year > 8000) {
        return 0;
    }
    return (time.tm_year + 1900) * YEAR + ((time.tm_mon + 1) * 100 + time.tm_mday) * DAY + time.tm_hour * 10000L +
           time.tm_min * 100L + time.tm_sec;
}

PyObject *timestamp_string(Timestamp timestamp, time_t written) {
    if (timestamp == 0) {
        timestamp = timestamp_at(written);
    } else if (timestamp < YEAR) {
        Timestamp latest = timestamp_at(written + SECONDS_IN_TWO_DAYS); /* Clocks and zones differ. */
        timestamp += (latest / YEAR - (timestamp > latest % YEAR)) * YEAR;
    }
    int date = (int)(timestamp / DAY), time = (int)(timestamp % DAY);
    return string_from(text_format("%04d-%02d-%02dT%02d:%02d:%02d", date / 10000, date / 100 % 100, date % 100,
                                   time / 10000, time / 100 % 100, time % 100));
}
