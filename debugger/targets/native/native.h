/* debugger/targets/native/native.h: sotdb's own translator as a target. */
#pragma once

#include "debugger/target/target.h"
#include "vm/code.h"

extern const TargetType native_target_type;

/* The span to show for an instruction: for a jump, that of its test. */
Span native_span(const Code *code, int index);

/* Captures `callable` for `--native`, so that its framework believes that it is being compiled. */
PyObject *native_capture_as_compiler(PyObject *callable, bool fullgraph, PyObject *backend, PyObject *framework);
