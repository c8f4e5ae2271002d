/* translator/backends/deferring.c: the side effects that can wait for the end of a run.
 *
 * An effect ends a run as a rule, since another thread could see it come late. A context variable belongs to its own
 * thread, and a run has none of the program's code in it, so nothing can tell when one is set. transformers sets and
 * resets one around each attention layer. */
#include "translator/backends/run.h"
#include "translator/replay/rechecks.h"

static bool changes_a_context_variable(const Segment *segment, const Statement *statement) {
    PyObject *callable = statement->callable < 0 ? operand_value(segment, NULL, statement->callable) : NULL;
    return statement->kind == STATEMENT_EFFECT && callable != NULL && Py_IS_TYPE(callable, &PyMethodDescr_Type) &&
           PyDescr_TYPE(callable) == &PyContextVar_Type;
}

/* A witness must be there before another thread can move the items; see translator/record/loops.c. */
static bool makes_a_witness(const Segment *segment, const Statement *statement) {
    return statement->kind == STATEMENT_CALL && segment->nodes.items[statement->target].kind == NODE_TOKEN;
}

/* An array or a symbolic scalar may be one that the compiled code never gives. */
static bool can_wait(const Segment *segment, const Statement *statement) {
    bool can = statement->kind == STATEMENT_EFFECT ? changes_a_context_variable(segment, statement)
                                                   : statement->kind != STATEMENT_GENERATOR;
    for (uint32_t i = 0; can && i < statement->operand_count; i++) {
        const Node *node = &segment->nodes.items[Py_MAX(segment->operands.items[statement->first_operand + i], 0)];
        can = !node->is_array && node->kind != NODE_VARIABLE;
    }
    return can;
}

bool effects_can_wait(const Segment *segment, uint32_t first, uint32_t end) {
    bool has_effect = false, can = true;
    for (uint32_t i = first; i < end; i++) {
        if (makes_a_witness(segment, &segment->exit.items[i])) {
            return false;
        }
        has_effect |= segment->exit.items[i].kind == STATEMENT_EFFECT;
        can &= can_wait(segment, &segment->exit.items[i]);
    }
    return can || !has_effect;
}

/* Whether the exit's statements from `first` up to `end` make the recheck's owner, or set it as a context variable. */
static bool is_decided_by(const Segment *segment, PyObject **registers, const Recheck *recheck, uint32_t first,
                          uint32_t end) {
    PyObject *owner = operand_value(segment, registers, recheck->owner);
    if (owner == NULL || recheck->kind != ACCESS_CONTEXT) {
        return owner == NULL && first < end;
    }
    while (end > first) {
        const Statement *effect = &segment->exit.items[--end];
        if (changes_a_context_variable(segment, effect) &&
            operand_value(segment, registers, segment->operands.items[effect->first_operand]) == owner) {
            return true;
        }
    }
    return false;
}

bool run_passes_its_rechecks(Segment *segment, const Run *run, PyObject **registers) {
    const Statement *opening = &segment->statements.items[step_last(segment, run->first)];
    uint32_t next = opening->rechecks_end, deferred_end = opening->effects_end;
    for (const Statement *each = opening; each < segment->statements.items + run->end; each++) {
        for (; next < each->rechecks_end; next++) {
            const Recheck *recheck = &segment->rechecks.items[segment->schedule.items[next]];
            if (!is_decided_by(segment, registers, recheck, opening->effects_end, deferred_end) &&
                !rechecks_hold(segment, registers, next, next + 1, false)) {
                return false;
            }
        }
        deferred_end = Py_MAX(deferred_end, each->effects_end);
    }
    return true;
}
