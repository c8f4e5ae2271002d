"""Every opcode of this CPython is executed, or refused for a named reason."""

import dis
import sys

import pytest

import sotdb

# The opcodes that each reason may refuse. Any other must be executed.
REFUSABLE = {
    "async_code": """ASYNC_GEN_WRAP BEFORE_ASYNC_WITH END_ASYNC_FOR GET_AITER GET_ANEXT GET_AWAITABLE""",
    "exception_groups": "CHECK_EG_MATCH PREP_RERAISE_STAR CALL_INTRINSIC_2",
    "type_parameters": "CALL_INTRINSIC_2 LOAD_FROM_DICT_OR_DEREF LOAD_FROM_DICT_OR_GLOBALS LOAD_LOCALS",
    "namespace_body": """DELETE_NAME IMPORT_STAR LOAD_CLASSDEREF LOAD_FROM_DICT_OR_DEREF LOAD_FROM_DICT_OR_GLOBALS
        LOAD_LOCALS LOAD_NAME PRINT_EXPR SETUP_ANNOTATIONS STORE_NAME""",
    "interpreter_opcode": "CACHE ENTER_EXECUTOR EXIT_INIT_CHECK INTERPRETER_EXIT RESERVED TRACE_RECORD",
}


def is_never_compiled(name):
    """Instrumented forms exist only while running, and pseudo-instructions only while compiling."""
    return name.startswith("INSTRUMENTED_") or dis.opmap[name] > 255


@pytest.mark.parametrize("name", sorted(dis.opmap))
def test_opcode_is_executed_or_refused_by_name(name):
    reason = sotdb._core._opcode_support()[name]
    if is_never_compiled(name):
        assert reason in (None, "interpreter_opcode")
    else:
        assert reason is None or name in REFUSABLE[reason].split()


REFUSED_SOURCES = {
    "async": ("async def f(x):\n    return x + 1", (3, 11)),
    "except_star": (
        "def f(x):\n    try:\n        raise ValueError\n    except* ValueError:\n        x += 1\n    return x",
        (3, 11),
    ),
    "type_parameters": ("def f(x):\n    def g[T](y: T):\n        return y + 1\n    return g(x)", (3, 12)),
}


@pytest.mark.parametrize("kind", REFUSED_SOURCES)
def test_refused_code_runs_natively(kind):
    source, version = REFUSED_SOURCES[kind]
    if sys.version_info < version:
        pytest.skip("the syntax is newer than this Python")
    names = {}
    exec(source, names)
    sotdb.reset()
    result = sotdb.capture(names["f"])(1)
    if kind == "async":
        with pytest.raises(StopIteration) as stop:
            result.send(None)
        result = stop.value.value
    assert result == 2
    assert sotdb.stats()["fallbacks"] == 1
    assert sotdb.stats()["inner_errors"] == 0
