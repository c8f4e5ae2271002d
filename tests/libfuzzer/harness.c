#include "tests/libfuzzer/harness.h"

#include "debugger/support/errors.h"
#include "debugger/support/memory.h"

PyMODINIT_FUNC PyInit__core(void);

static void require(bool condition) {
    if (!condition) {
        PyErr_Print();
        abort();
    }
}

/* The package comes from the source tree, but its extension module is the one that is linked into this program. */
static void import_sotdb(void) {
    require(PyRun_SimpleString("import importlib.machinery, importlib.util, sys\n"
                               "spec = importlib.machinery.PathFinder.find_spec('sotdb', ['" PYTHON_FRONT "'])\n"
                               "sys.modules['sotdb'] = importlib.util.module_from_spec(spec)") == 0);
    OWNED core = PyInit__core();
    require(core != NULL && PyDict_SetItemString(PyImport_GetModuleDict(), "sotdb._core", core) == 0);
    require(PyRun_SimpleString("spec.loader.exec_module(sys.modules['sotdb'])") == 0);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    config.install_signal_handlers = 0;
    require(!PyStatus_Exception(PyConfig_SetBytesString(&config, &config.program_name, PYTHON_PROGRAM)));
    require(!PyStatus_Exception(Py_InitializeFromConfig(&config)));
    PyConfig_Clear(&config);
    import_sotdb();
    return 0;
}

const char *fuzz_file(const char *path, const char *bytes, size_t length) {
    FILE *file = fopen(path, "wb");
    require(file != NULL && fwrite(bytes, 1, length, file) == length && fclose(file) == 0);
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    TEXT_SCOPE;
    fuzz_input((const char *)bytes, length);
    require(!PyErr_Occurred() || PyErr_ExceptionMatches(command_error()) || PyErr_ExceptionMatches(PyExc_OSError));
    PyErr_Clear();
    return 0;
}
