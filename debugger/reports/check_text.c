#include "debugger/reports/check_text.h"

#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"
#include "debugger/support/text.h"
#include "debugger/target/show.h"
#include "translator/translator.h"

static const char *headline_of(PyObject *summary) {
    long calls = field_number(summary, "calls"), compared = field_number(summary, "compared");
    long differed = field_number(summary, "differed");
    if (calls == 0) {
        return "Nothing was compared: the program made no compiled call.";
    }
    const char *all = text_count(calls, "compiled call");
    if (compared == 0) {
        return text_format("Nothing could be compared, in %s.", all);
    }
    return text_format("Compared %s with plain Python: %s.",
                       compared < calls ? text_format("%ld of %s", compared, all) : all,
                       differed > 0 ? text_format("%ld differed", differed) : "no mismatch");
}

static const char *numbers_text(PyObject *numbers, long count) {
    Buffer text = {0};
    FOR_EACH(number, numbers) {
        buffer_format(&text, "%s%ld", text.length > 0 ? ", " : "", number_of(number));
    }
    buffer_add(&text, count > length_of(numbers) ? text_format(" and %ld more", count - length_of(numbers)) : "");
    return buffer_temporary(&text);
}

static const char *gap_text(PyObject *gap) {
    long count = field_number(gap, "count");
    const char *place = field(gap, "file") ? text_format(" (%s)", place_text(gap)) : "";
    return text_format("%s: call%s %s of %s%s: %s.", field_is_true(gap, "partly") ? "Checked in part" : "Not checked",
                       count == 1 ? "" : "s", numbers_text(field(gap, "calls"), count), field_text(gap, "function"),
                       place, field_text(gap, "why"));
}

PyObject *check_summary(void) {
    OWNED counts = call_python("sotdb._check", "summary", "ll", backend_settings.checked, backend_settings.mismatches);
    FOR_EACH(gap, field(counts, "gaps")) {
        TEXT_SCOPE;
        if (field_set(gap, "text", string_from(gap_text(gap))) < 0) {
            return NULL;
        }
    }
    return counts && field_set(counts, "text", string_from(headline_of(counts))) == 0 ? secrets_mask_data(counts)
                                                                                      : NULL;
}
