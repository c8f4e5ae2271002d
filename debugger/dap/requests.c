/* Every request but `disconnect`, which the relay answers since it must work when the program is stuck. */
#include "debugger/dap/requests.h"

#include "debugger/dap/server.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"

typedef struct {
    const char *command;
    PyObject *(*answer)(PyObject *arguments);
    bool needs_stop;
    const Member *members;
} Request;

// clang-format off
#define SOURCE {"source", MEMBER_OBJECT, .members = MEMBERS({"path", MEMBER_TEXT}, {"sourceReference", MEMBER_COUNT})}
#define BREAKPOINTS(...)                                                                                               \
    {"breakpoints", MEMBER_OBJECTS,                                                                                    \
     .members = MEMBERS(__VA_ARGS__, {"condition", MEMBER_TEXT}, {"hitCondition", MEMBER_TEXT}, {"logMessage", MEMBER_TEXT})}
#define STEP MEMBERS({"granularity", MEMBER_TEXT})

static const Request requests[] = {
    {"initialize", answer_initialize, false,
     MEMBERS({"linesStartAt1", MEMBER_FLAG}, {"columnsStartAt1", MEMBER_FLAG}, {"pathFormat", MEMBER_TEXT})},
    {"launch", answer_launch, false,
     MEMBERS({"program", MEMBER_TEXT}, {"module", MEMBER_TEXT}, {"recording", MEMBER_TEXT}, {"args", MEMBER_TEXTS},
             {"cwd", MEMBER_TEXT}, {"env", MEMBER_SETTINGS}, {"stopOnEntry", MEMBER_FLAG}, {"noDebug", MEMBER_FLAG},
             {"native", MEMBER_FLAG}, {"capture", MEMBER_TEXTS}, {"backend", MEMBER_TEXT}, {"record", MEMBER_TEXT}, {"patch", MEMBER_TEXT},
             {"commands", MEMBER_TEXTS})},
    {"attach", answer_attach},
    {"configurationDone", answer_configuration_done},
    {"terminate", answer_terminate},

    {"setBreakpoints", answer_set_breakpoints, false, MEMBERS(SOURCE, BREAKPOINTS({"line", MEMBER_COUNT, true}))},
    {"setFunctionBreakpoints", answer_set_function_breakpoints, false,
     MEMBERS(BREAKPOINTS({"name", MEMBER_TEXT, true}))},
    {"setInstructionBreakpoints", answer_set_instruction_breakpoints, false,
     MEMBERS(BREAKPOINTS({"instructionReference", MEMBER_TEXT, true}, {"offset", MEMBER_NUMBER}))},
    {"setExceptionBreakpoints", answer_set_exception_breakpoints, false,
     MEMBERS({"filters", MEMBER_TEXTS},
             {"filterOptions", MEMBER_OBJECTS,
              .members = MEMBERS({"filterId", MEMBER_TEXT, true}, {"condition", MEMBER_TEXT})})},
    {"dataBreakpointInfo", answer_data_breakpoint_info, true,
     MEMBERS({"name", MEMBER_TEXT, true}, {"variablesReference", MEMBER_COUNT})},
    {"setDataBreakpoints", answer_set_data_breakpoints, false, MEMBERS(BREAKPOINTS({"dataId", MEMBER_TEXT, true}))},

    {"continue", answer_continue, true},
    {"next", answer_next, true, STEP},
    {"stepIn", answer_step_in, true, STEP},
    {"stepOut", answer_step_out, true},
    {"stepBack", answer_step_back, true, STEP},
    {"reverseContinue", answer_reverse_continue, true},
    {"pause", answer_pause},
    {"exceptionInfo", answer_exception_info, true},

    {"threads", answer_threads},
    {"stackTrace", answer_stack_trace, true,
     MEMBERS({"threadId", MEMBER_NUMBER}, {"startFrame", MEMBER_COUNT}, {"levels", MEMBER_COUNT})},
    {"source", answer_source, false, MEMBERS(SOURCE, {"sourceReference", MEMBER_COUNT})},
    {"disassemble", answer_disassemble, false,
     MEMBERS({"memoryReference", MEMBER_TEXT, true}, {"offset", MEMBER_NUMBER}, {"instructionOffset", MEMBER_NUMBER},
             {"instructionCount", MEMBER_COUNT, true})},
    {"scopes", answer_scopes, true, MEMBERS({"frameId", MEMBER_NUMBER, true})},
    {"variables", answer_variables, true,
     MEMBERS({"variablesReference", MEMBER_NUMBER, true}, {"filter", MEMBER_TEXT}, {"start", MEMBER_COUNT},
             {"count", MEMBER_COUNT})},
    {"evaluate", answer_evaluate, true,
     MEMBERS({"expression", MEMBER_TEXT, true}, {"frameId", MEMBER_NUMBER}, {"context", MEMBER_TEXT})},
    {"completions", answer_completions, true,
     MEMBERS({"text", MEMBER_TEXT, true}, {"column", MEMBER_COUNT, true}, {"line", MEMBER_COUNT},
             {"frameId", MEMBER_NUMBER})},
};
// clang-format on

static int check(const Request *row, PyObject *arguments) {
    if (!server.initialized && row->answer != answer_initialize) {
        return fail("the first request must be 'initialize'");
    }
    if (arguments != NULL && !PyDict_Check(arguments)) {
        return fail("'arguments' must be an object");
    }
    if (members_check(arguments, row->members) < 0) {
        return -1;
    }
    if (!row->needs_stop || (control_stop() != NULL && server.configured)) {
        return 0;
    }
    if (server.launch == NULL || !server.configured) {
        return fail("the program has not started");
    }
    return fail("%s",
                session.phase == PROGRAM_ENDED ? "the program has ended" : "the program is running; pause it first");
}

PyObject *requests_answer(PyObject *request) {
    const char *command = field_text(request, "command");
    PyObject *arguments = field(request, "arguments");
    for (const Request *row = requests; row < requests + COUNT_OF(requests); row++) {
        if (strcmp(row->command, command) == 0) {
            return check(row, arguments) < 0 ? NULL : row->answer(arguments);
        }
    }
    set_error("the request '%s' is not supported", text_cut(command, 80));
    return NULL;
}
