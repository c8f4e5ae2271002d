#include "debugger/reports/fix_table.h"

#include "debugger/reports/run_text.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"
#include "debugger/target/show.h"

enum { NOTES_SHOWN = 4, STATEMENT_SHOWN = 100 };

static void show_why_left(PyObject *row) {
    PyObject *notes = field(row, "notes"), *offers = field(row, "offers");
    for (Py_ssize_t index = 0; index < Py_MIN(length_of(notes), NOTES_SHOWN); index++) {
        say("   %s %s\n", index == 0 ? "why:    " : "        ", text_of(item_at(notes, index)));
    }
    if (length_of(notes) == 0 && length_of(offers) == 0) {
        say("   why:     no remedy is known for %s\n",
            length_of(field(row, "remedies")) > 0 ? "what is left" : "a cause of this kind at such a line");
    }
    FOR_EACH(offer, offers) {
        say("   offered: %s\n", field_text(offer, "summary"));
        say("            This changes behaviour: %s.\n", field_text(offer, "change"));
        say("            To take it, add --cause %s\n", field_text(row, "signature"));
    }
    if (length_of(notes) == 0 && length_of(offers) == 0 && field(row, "hint") != NULL) {
        say("   hint:    %s\n", field_text(row, "hint"));
    }
}

static void show_row(PyObject *row, long number) {
    const char *state = field_text(row, "state");
    say("%ld. %s: %s in %s  [%s]%s\n", number, state, file_line_text(field(row, "file"), field_number(row, "line")),
        field_text(row, "function"), field_text(row, "reason"),
        field_is_true(row, "is_forecast") ? "  (forecast)" : "");
    if (field(row, "statement") != NULL) {
        say("   line:    %s\n", text_cut(field_text(row, "statement"), STATEMENT_SHOWN));
    }
    FOR_EACH(remedy, field(row, "remedies")) {
        say("   remedy:  %s\n", field_text(remedy, "summary"));
        if (field(remedy, "change") != NULL) {
            say("            This changes behaviour: %s.\n", field_text(remedy, "change"));
        }
    }
    if (strcmp(state, "gone") == 0) {
        say("   remedy:  none of its own; it went with another cause\n");
    } else if (strcmp(state, "mended") != 0) {
        show_why_left(row);
    }
    say("\n");
}

static void show_totals(PyObject *before, PyObject *after) {
    static const struct {
        const char *label, *key;
    } counts[] = {{"breaks", "breaks"}, {"graphs", "graphs"}, {"recompiles", "recompiles"}, {"left eager", "eager"}};
    say("%-12s %10s %10s\n", "", "before", "after");
    for (size_t index = 0; index < COUNT_OF(counts); index++) {
        say("%-12s %10ld %10ld\n", counts[index].label, field_number(before, counts[index].key),
            field_number(after, counts[index].key));
    }
    say("%-12s %10s %10s\n\n", "compile time", duration_text(field_real(before, "seconds")),
        duration_text(field_real(after, "seconds")));
}

static void show_files(PyObject *files, const char *patch_path, bool is_applied) {
    const char *patch = patch_path ? patch_path : "PATCH";
    bool has_own = false;
    FOR_EACH(file, files) {
        if (field_is_true(file, "is_installed")) {
            say("%s is installed, and is never edited: run with --patch %s, or send that part upstream.\n",
                field_text(file, "name"), patch);
        } else if (is_applied) {
            say("Edited %s.\n", field_text(file, "name"));
        } else if (text_starts(field_text(file, "name"), "../")) {
            say("%s is outside this folder, where `patch` does not go: use --apply, or --patch %s.\n",
                source_short_name(field(file, "path")), patch);
        } else {
            has_own = true;
        }
    }
    if (length_of(files) == 0) {
        say("The patch is empty.\n");
    } else if (has_own) {
        say("No file was changed. To edit yours, use --apply, or `patch -p1 -i %s`.\n", patch);
    }
}

void fix_table_show(PyObject *outcome, const char *patch_path, bool is_applied) {
    OWNED rows = secrets_mask_data(field(outcome, "rows"));
    long number = 0, left = field_number(outcome, "left");
    FOR_EACH(row, rows) {
        TEXT_SCOPE;
        show_row(row, ++number);
    }
    show_totals(field(outcome, "before"), field(outcome, "after"));
    if (number == 0) {
        say("There are no breaks, fallbacks or recompiles.\n");
        return;
    }
    say("%s %s left. ", left > 0 ? text_count(left, "cause") : "No cause", left > 1 ? "are" : "is");
    show_files(field(outcome, "files"), patch_path, is_applied);
}
