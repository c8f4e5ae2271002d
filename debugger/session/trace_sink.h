/* debugger/session/trace_sink.h: where the session passes on the targets' reports, so that they are written down.
 *
 * The trace writer implements it. Each member is described with its namesake in debugger/trace/write/trace_writer.h. */
#pragma once

#include "debugger/target/costs.h"
#include "debugger/target/target.h"

typedef struct {
    bool (*is_on)(void);
    bool (*is_recording)(void);
    bool (*wants_operations)(void);
    void (*keep_history)(bool keep);

    void (*began)(Target *target);
    void (*ended)(Target *target);
    void (*step)(Target *target, const TargetStep *step);
    void (*event)(Target *target, const EventRecord *event, PyObject *subject);
    void (*charge)(long cause, CostKind kind, double amount);
    void (*exception)(Target *target, PyObject *exception);
    void (*called)(const TargetType *type);
    void (*kernel)(const char *name, const char *library, bool enters);
} TraceSink;
