#include "tests/unit/support.h"
#include "vm/code.h"
#include "vm/operations.h"

TestSuite(code, .init = python_start, .fini = python_stop);

static Code *decoded(const char *expression) {
    PyObject *object = python_evaluate(expression);
    Code *code = code_of((PyCodeObject *)object);
    Py_DECREF(object);
    cr_assert_not_null(code);
    return code;
}

Test(code, names_offsets_and_positions_are_those_of_dis) {
    python_run("import dis\n"
               "sample = dis._disassemble_recursive.__code__\n"
               "rows = [(i.opname, i.offset, *(-1 if n is None else n for n in i.positions))\n"
               "        for i in dis.get_instructions(sample)]");
    const Code *code = decoded("sample");
    PyObject *rows = python_evaluate("rows");
    cr_assert_eq(code->count, PyList_GET_SIZE(rows));
    for (int i = 0; i < code->count; i++) {
        const Instruction *instruction = &code->instructions[i];
        Position at = code->annotations[i].position;
        PyObject *ours = Py_BuildValue("(siiiii)", opcode_name(instruction->opcode), code->annotations[i].offset,
                                       at.line, at.end_line, at.column, at.end_column);
        cr_expect_eq(PyObject_RichCompareBool(ours, PyList_GET_ITEM(rows, i), Py_EQ), 1, "instruction %d", i);
        Py_DECREF(ours);
    }
    Py_DECREF(rows);
}

Test(code, a_long_jump_lands_on_its_target) {
    python_run("exec('def long(x):\\n  if x:\\n' + '    x = x + 1\\n' * 200 + '  return 7')");
    const Code *code = decoded("long.__code__");
    const Instruction *jump = code->instructions;
    while (jump->operation != OPERATION_JUMP_IF) {
        jump++;
    }
    cr_expect_eq(code->annotations[jump->argument].position.line, 203);
}

Test(code, refusals_have_their_own_reasons) {
    python_run("async def later(): pass\n"
               "def grouped():\n"
               "    try: pass\n"
               "    except* KeyError: pass\n"
               "body = compile('x = 1', '<text>', 'exec')");
    cr_expect_eq(decoded("later.__code__")->refusal, REASON_ASYNC_CODE);
    cr_expect_eq(decoded("grouped.__code__")->refusal, REASON_EXCEPTION_GROUPS);
    cr_expect_eq(decoded("body")->refusal, REASON_NAMESPACE_BODY);
}
