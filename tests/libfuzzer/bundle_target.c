/* Bundles and baselines. An input is opened as each, and then as the manifest of a bundle, which gets past the
 * checksums of an archive. */
#include "debugger/reports/baseline.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/triage/bundle.h"
#include "tests/libfuzzer/harness.h"

static bool was_refused_cleanly(void) {
    if (PyErr_ExceptionMatches(command_error())) {
        PyErr_Clear();
    }
    return !PyErr_Occurred();
}

static void open_bundle(const char *path) {
    OWNED bundle = bundle_open(path);
    if (bundle != NULL) {
        size_t start = console_divert();
        bundle_show(bundle);
        OWNED text = console_collect(start);
        bundle_close(bundle);
    }
}

/* An archive of one file, whose name and type are taken from the input's end if that is not JSON's. */
static const char *as_archive(const char *bytes, size_t length) {
    enum { BLOCK = 512, SIZE = 124, CHECKSUM = 148, TYPE = 156, NAME_TAKEN = 24 };
    size_t total = (length / BLOCK + 4) * BLOCK;
    OWNED_TEXT archive = allocate(total, 1);
    strcpy(archive, "manifest.json");
    if (length > NAME_TAKEN && bytes[length - 1] != '\n') {
        memcpy(archive, bytes + length - NAME_TAKEN, NAME_TAKEN - 1);
        archive[TYPE] = bytes[length - 1];
    }
    (void)snprintf(archive + SIZE, 12, "%011zo", length);
    unsigned sum = 8 * ' ';
    for (int index = 0; index < BLOCK; index++) {
        sum += (unsigned char)archive[index];
    }
    (void)snprintf(archive + CHECKSUM, 8, "%06o", sum);
    memcpy(archive + BLOCK, bytes, length);
    return fuzz_file("archive", archive, total);
}

void fuzz_input(const char *bytes, size_t length) {
    Baseline baseline = {.name = fuzz_file("input", bytes, length)};
    (void)baseline_open(&baseline);
    (void)baseline_conclude(&baseline, NULL, 0);
    if (was_refused_cleanly()) {
        open_bundle("input");
    }
    if (was_refused_cleanly()) {
        open_bundle(as_archive(bytes, length));
    }
}
