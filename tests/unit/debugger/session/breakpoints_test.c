#include "debugger/commands/script.h"
#include "debugger/session/breakpoints.h"
#include "debugger/support/errors.h"
#include "tests/unit/support.h"

TestSuite(breakpoints, .init = python_start, .fini = python_stop);

static BreakpointRequest parsed(const char *arguments) {
    BreakpointRequest request;
    cr_assert_eq(breakpoint_parse_break(arguments, NULL, &request), 0, "%s", take_error());
    return request;
}

Test(breakpoints, a_line_takes_its_clauses_in_any_order) {
    BreakpointRequest request = parsed("my nets/a:b.py:12 AT +24 in forward if x[1:] == 'in y'");
    cr_expect_eq(request.kind, BREAKPOINT_LINE);
    cr_expect_str_eq(request.file, "my nets/a:b.py");
    cr_expect_eq(request.line, 12);
    cr_expect_eq(request.offset, 24);
    cr_expect_str_eq(request.name, "forward");
    cr_expect_str_eq(request.condition, "x[1:] == 'in y'");
}

Test(breakpoints, a_function_may_belong_to_a_module_or_a_file) {
    cr_expect_str_eq(parsed("nets.model:Net.forward").module, "nets.model");
    cr_expect_str_eq(parsed("model.py:Net.forward").file, "model.py");
    BreakpointRequest request = parsed("forward if x[1:]");
    cr_expect_eq(request.kind, BREAKPOINT_FUNCTION);
    cr_expect_null(request.file);
    cr_expect_str_eq(request.condition, "x[1:]");
}

Test(breakpoints, a_file_matches_by_whole_components_or_real_path) {
    SourceFile file = {.path = "/srv/link/nets/model.py", .real_path = "/data/nets/v2.py"};
    cr_expect(source_matches(&file, "model.py", NULL));
    cr_expect(source_matches(&file, "nets/v2.py", NULL));
    cr_expect(source_matches(&file, "../other.py", "/data/nets/v2.py"));
    cr_expect_not(source_matches(&file, "odel.py", NULL));
    cr_expect_not(source_matches(&file, "ets/model.py", NULL));
    cr_expect_not(source_matches(&file, "/nets/model.py", NULL));
}

Test(breakpoints, a_name_matches_whole_parts_with_or_without_locals) {
    OWNED name = PyUnicode_FromString("Net.build.<locals>.inner");
    cr_expect(routine_is_named(name, "inner"));
    cr_expect(routine_is_named(name, "build.inner"));
    cr_expect(routine_is_named(name, "Net.build.<locals>.inner"));
    cr_expect_not(routine_is_named(name, "nner"));
    cr_expect_not(routine_is_named(name, "build"));
}

/* A target without code objects fills in the instructions itself. This is `f(` on line 1 and `x)` on line 2. */
Test(breakpoints, coming_back_to_finish_a_statement_is_not_an_arrival) {
    RoutineInstruction instructions[] = {
        {.offset = 0, .span = {1, 1}}, {.offset = 2, .span = {2, 2}}, {.offset = 4, .span = {1, 2}}};
    Routine routine = {.instructions = instructions, .instruction_count = COUNT_OF(instructions)};
    cr_expect(step_arrives(&(TargetStep){{&routine, .offset = 0, .line = 1}, true, -1, -1}));
    cr_expect(step_arrives(&(TargetStep){{&routine, .offset = 2, .line = 2}, false, 0, 1}));
    cr_expect_not(step_arrives(&(TargetStep){{&routine, .offset = 4, .line = 1}, false, 2, 2}));
    cr_expect(step_arrives(&(TargetStep){{&routine, .offset = 0, .line = 1}, false, 4, 1}), "a jump backwards");
}

Test(breakpoints, json_becomes_commands_that_know_their_lines) {
    OWNED lines = breakpoint_file_parse("{\"events\": [\"all\"], // \"x\"\n\"breakpoints\":\n"
                                        "[{\"line\": \"7\", \"file\": \"a {b}.py\"},]}",
                                        "points", 1);
    OWNED expected = python_evaluate("[('break \"a {b}.py\":7', 'points', 3, 1), ('catch All', 'points', 1, 1)]");
    cr_assert_not_null(lines, "%s", take_error());
    cr_expect_eq(PyObject_RichCompareBool(lines, expected, Py_EQ), 1, "%s", text_of(lines));
}

Test(breakpoints, json_cut_off_anywhere_is_refused_with_a_line) {
    const char *whole = "{\"breakpoints\": [{\"file\": \"a\\\"b\", /* c */ \"line\": 7, \"commands\": [\"bt\"]}]}";
    for (int length = 1; length < (int)strlen(whole); length++) {
        cr_assert_null(breakpoint_file_parse(text_format("%.*s", length, whole), "points", 1));
        cr_assert(text_starts(take_error(), "points:1: "));
    }
}
