#include "tests/unit/support.h"

#include "debugger/fuzz/generator.h"
#include "debugger/fuzz/reducer.h"

TestSuite(fuzz, .init = python_start, .fini = python_stop);

Test(fuzz, every_generated_program_compiles) {
    python_run("import warnings; warnings.simplefilter('error')");
    for (uint64_t index = 0; index < 150; index++) {
        char *program = generate_program(7, index, index % 2);
        PyObject *code = Py_CompileString(program, "program.py", Py_file_input);
        if (code == NULL) {
            PyErr_Print();
        }
        cr_assert_not_null(code, "%s", program);
        Py_DECREF(code);
        free(program);
    }
}

static CandidateAnswer mentions_needle(char *program, void *context) {
    return strstr(program, "needle(3)") != NULL ? CANDIDATE_ACCEPTED : CANDIDATE_REJECTED;
}

Test(fuzz, reducer_lifts_a_call_out_of_statements_and_expressions) {
    char *program = strdup("import os\n"
                           "@decorate\n"
                           "def f(a, b):\n"
                           "    try:\n"
                           "        a = 1\n"
                           "    except Error:\n"
                           "        if a:\n"
                           "            b = 2\n"
                           "        else:\n"
                           "            print('é', (a + [b, needle(3)][1]), b)\n"
                           "    return a\n"
                           "f(1, 2)\n");
    reduce_program(&program, mentions_needle, NULL);
    cr_expect_str_eq(program, "needle(3)\n");
    free(program);
}

static CandidateAnswer accept_once(char *program, void *context) {
    return ++*(int *)context == 1 ? CANDIDATE_ACCEPTED : CANDIDATE_STOP;
}

Test(fuzz, reducer_keeps_its_progress_when_told_to_stop) {
    int questions = 0;
    char *program = strdup("a = 1\nb = 2\nc = 3\n");
    reduce_program(&program, accept_once, &questions);
    cr_expect_str_eq(program, "a = 1\nb = 2\n");
    cr_expect_eq(questions, 2);
    free(program);
}
