/* debugger/targets/native/native.h: sotdb's own translator as a target. */
#pragma once

#include "debugger/target/target.h"

extern const TargetType native_target_type;

/* Captures `callable` for `--native`, so that its framework believes that it is being compiled. */
PyObject *native_capture_as_compiler(PyObject *callable, bool fullgraph, PyObject *backend, PyObject *framework);
