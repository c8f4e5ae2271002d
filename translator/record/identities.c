/* translator/record/identities.c: numbers that are more than their value.
 *
 * An id() stands for its object, so a replay takes it again. That is sound while it meets only other id()s. Once the
 * segment also has an int that could be an address, the two may have been compared in any container.
 *
 * A NaN equals nothing, yet a container finds it as itself. So guards compare NaNs by identity, and one that the
 * segment has made must be a new object at each replay. */
#include "translator/record/builder.h"
#include "vm/references.h"

enum { LOWEST_ADDRESS = 1 << 22 };

typedef bool Test(const SegmentBuilder *builder, PyObject *atom);

/* Whether the test holds of an atom in a constant, or in a set of constants. */
static bool has_atom(const SegmentBuilder *builder, PyObject *value, Test *test) {
    if (is_atom(value)) {
        return test(builder, value);
    }
    if (!PyAnySet_CheckExact(value) && !(PyTuple_CheckExact(value) && is_constant(value))) {
        return false;
    }
    OWNED items = access_fetch(&(Access){ACCESS_CONTENTS, value});
    for (Py_ssize_t i = 0; items != NULL && i < PyTuple_GET_SIZE(items); i++) {
        if (has_atom(builder, PyTuple_GET_ITEM(items, i), test)) {
            return true;
        }
    }
    return false;
}

static uint64_t mark_of_new_nan(PyObject *nan) {
    return table_mix((uintptr_t)&PyFloat_Type, (uintptr_t)nan);
}

void note_new_nan(SegmentBuilder *builder, PyObject *nan) {
    add_constant(builder, nan); /* Keeping the NaN alive keeps its address from being used again. */
    builder_put(builder, &builder->entered, mark_of_new_nan(nan), true);
}

static bool is_made_again(const SegmentBuilder *builder, PyObject *atom) {
    return node_at(builder, register_of(builder, atom))->kind == NODE_ADDRESS ||
           (is_nan(atom) && table_get(&builder->entered, mark_of_new_nan(atom)) != 0);
}

bool differs_at_each_replay(const SegmentBuilder *builder, PyObject *constant) {
    return has_atom(builder, constant, is_made_again);
}

bool is_guarded_as_a_constant(const SegmentBuilder *builder, PyObject *nan) {
    for (uint32_t i = 0; i < builder->segment->guards.count; i++) {
        if (builder->segment->guards.items[i].expected == nan) {
            return true;
        }
    }
    return false;
}

static bool could_be_an_address(const SegmentBuilder *builder, PyObject *atom) {
    int overflow = 0;
    long long number = PyLong_CheckExact(atom) ? PyLong_AsLongLongAndOverflow(atom, &overflow) : 0;
    return number >= LOWEST_ADDRESS && number % sizeof(PyObject *) == 0;
}

static bool has_a_fixed_address(const SegmentBuilder *builder) {
    const Segment *segment = builder->segment;
    for (uint32_t i = 0; i < segment->guards.count; i++) {
        const Guard *guard = &segment->guards.items[i];
        PyObject *key = guard->key < 0 ? operand_value(segment, NULL, guard->key) : NULL;
        if ((guard->check == CHECK_VALUE && has_atom(builder, guard->expected, could_be_an_address)) ||
            (key != NULL && has_atom(builder, key, could_be_an_address))) {
            return true;
        }
    }
    return false;
}

bool is_address_of_a_constant(const Node *node) {
    return is_new_address(node) && is_constant(node->contents);
}

void fix_compared_addresses(SegmentBuilder *builder) {
    Segment *segment = builder->segment;
    if (!builder->takes_addresses || builder->failure != REASON_NONE || !has_a_fixed_address(builder)) {
        return;
    }
    for (uint32_t i = 1; i < segment->nodes.count; i++) {
        const Node *node = &segment->nodes.items[i];
        if (is_address_of_a_constant(node)) {
            builder_obstacle(builder, "it compares the id() of a value that is guarded only to be equal");
        } else if (node->kind == NODE_ADDRESS && !is_new_address(node)) {
            Guard *guard = &segment->guards.items[node->maker];
            segment_revise(segment, guard);
            guard->check = CHECK_VALUE;
            guard->expected = Py_NewRef(node->object);
            builder->guard_path = table_mix(builder->guard_path, constant_hash(node->object));
        }
    }
}
