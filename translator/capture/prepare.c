/* translator/capture/prepare.c: the setup that the first capture needs. */
#include "translator/capture/translation.h"
#include "translator/graph/rebuild.h"
#include "vm/operations.h"

int translator_prepare(void) {
    static bool ready;
    if (!ready &&
        (vm_initialize() < 0 || rebuilders_initialize() < 0 || captured_initialize() < 0 || psdb_register() < 0)) {
        return -1;
    }
    generator_hooks = translation_generator_hooks;
    ready = true;
    return libraries_refresh();
}
