/* python/module.c: the extension module `sotdb._core`. Each layer adds its own names to it. */
#include "debugger/debugger.h"
#include "translator/translator.h"

static struct PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "sotdb._core",
    .m_doc = "The executor, the translator and the debugger of sotdb.",
    .m_size = -1,
};

PyMODINIT_FUNC PyInit__core(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module != NULL && (translator_initialize(module) < 0 || debugger_initialize(module) < 0)) {
        Py_CLEAR(module);
    }
    return module;
}
