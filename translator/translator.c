#include "translator/translator.h"

int translator_initialize(PyObject *module) {
    return 0;
}
