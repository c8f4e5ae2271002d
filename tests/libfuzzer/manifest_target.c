/* Kernel manifests: each is read, and searched for a kernel. No library is loaded. */
#include "tests/libfuzzer/harness.h"
#include "translator/kernels/manifest.h"
#include "translator/kernels/search.h"

/* What a call relies on: each length is fixed, or is held by a size. */
static void check_shapes(const KernelSignature *kernel) {
    for (const KernelArgument *argument = kernel->arguments; argument < kernel->arguments + kernel->count; argument++) {
        for (int index = 0; index < lengths_of(argument); index++) {
            Py_ssize_t size = ~argument->shape[index];
            if (size >= kernel->count || (size >= 0 && kernel->arguments[size].role != ARGUMENT_SIZE)) {
                abort();
            }
        }
    }
}

void fuzz_input(const char *bytes, size_t length) {
    OWNED path = string_from(fuzz_file("fuzzed.json", bytes, length));
    Manifest manifest;
    if (manifest_read(path, &manifest) < 0) {
        if (PyErr_ExceptionMatches(kernel_error())) {
            PyErr_Clear();
        }
        return;
    }
    setenv("SOTDB_KERNEL_PATH", ".", true);
    for (int index = 0; index < manifest.count; index++) {
        check_shapes(&manifest.kernels[index]);
    }
    OWNED found = manifest.count > 0 ? kernel_find(bytes_of(manifest.kernels[0].name)) : NULL;
    if (found == Py_None) {
        abort();
    }
    manifest_clear(&manifest);
}
