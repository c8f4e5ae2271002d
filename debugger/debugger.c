#include "debugger/debugger.h"

int debugger_initialize(PyObject *module) {
    return 0;
}
