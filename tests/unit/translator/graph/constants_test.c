#include "tests/unit/support.h"
#include "translator/graph/constants.h"

TestSuite(constants, .init = python_start, .fini = python_stop);

static bool same(const char *first, const char *second) {
    PyObject *left = python_evaluate(first), *right = python_evaluate(second);
    bool answer = same_constant(left, right);
    Py_DECREF(left);
    Py_DECREF(right);
    return answer;
}

Test(constants, equal_values_of_other_types_or_bits_differ) {
    cr_expect_not(same("1", "True"));
    cr_expect_not(same("0.0", "-0.0"));
    cr_expect_not(same("(1, (0j,))", "(1, (-0j,))"));
    cr_expect_not(same("range(0)", "range(2, 2)"));
    cr_expect_not(same("float('nan')", "float('nan')"));
    cr_expect(same("__import__('math').nan", "__import__('math').nan"));
    cr_expect(same("('a' * 99, 10**30)", "('aaa' * 33, 1000**10)"));
}

Test(constants, a_twin_is_equal_and_has_its_own_address) {
    static const char *const shared[] = {"0", "-5", "256", "'a'", "1.5", "(1, 2)"};
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        PyObject *value = python_evaluate(shared[i]), *twin = twin_of(value);
        cr_expect(twin != value && same_constant(value, twin), "%s", shared[i]);
        Py_DECREF(twin);
        Py_DECREF(value);
    }
}
