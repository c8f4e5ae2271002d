#include "tests/unit/support.h"

void python_start(void) {
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    config.write_bytecode = 0;
    config.site_import = 0;
    PyStatus status = PyConfig_SetBytesString(&config, &config.program_name, PYTHON_PROGRAM);
    if (!PyStatus_Exception(status)) {
        status = Py_InitializeFromConfig(&config);
    }
    PyConfig_Clear(&config);
    if (PyStatus_Exception(status)) {
        Py_ExitStatusException(status);
    }
}

void python_stop(void) {
    if (PyErr_Occurred()) {
        PyErr_Print();
        abort();
    }
    if (Py_FinalizeEx() < 0) {
        abort();
    }
}

static PyObject *run_in_main(const char *source, int start) {
    PyObject *globals = PyModule_GetDict(PyImport_AddModule("__main__"));
    PyObject *result = PyRun_String(source, start, globals, globals);
    if (result == NULL) {
        PyErr_Print();
        cr_assert_fail("Python raised in: %s", source);
    }
    return result;
}

void python_run(const char *statements) {
    Py_DECREF(run_in_main(statements, Py_file_input));
}

PyObject *python_evaluate(const char *expression) {
    return run_in_main(expression, Py_eval_input);
}
