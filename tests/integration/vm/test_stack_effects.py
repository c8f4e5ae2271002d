"""The executor's stack is as deep, before each instruction, as `dis.stack_effect` says.

A release of CPython can keep an opcode's name and change its effect. So a program with every opcode that the executor
runs is stepped through, one instruction at a time.
"""

import dis
import re
import sys
import textwrap
import types

import sotdb
from sotdb._trial.bytecode import stack_depths
from support.debugging import batch, write

PROGRAM = """
    import contextlib, sotdb

    class Base:
        def size(self):
            return 1

    class Box(Base):
        def size(self):
            return super().size() + 1

    def inner():
        received = yield 1
        return received

    def catching():
        try:
            yield 1
        except KeyError:
            return 2

    def outer(source):
        yield (yield from source)

    def generators(items):
        total = sum(each for each in items) + len(tuple(item for item in items))
        delegating = outer(inner())
        next(delegating), delegating.send(3), list(outer(items))
        delegating = outer(items)
        with contextlib.suppress(RuntimeError):
            next(delegating), delegating.throw(StopIteration())
        delegating = outer(catching())
        return total, next(delegating), delegating.throw(KeyError())

    def variables(a, b):
        global kept
        kept = a
        del kept
        shared = c = a
        def closure(step=1, *, scale: int = 2):
            nonlocal shared
            shared += step
            del shared
        closure()
        a, b = b, a + b
        if a:
            late = b
        del c
        d = a; e = d
        f, g = [a, late]
        import os.path
        from os import sep
        class Local:
            pass
        return a, b, e

    def containers(items, box):
        first, *rest = items
        box.name = "box"
        del box.name
        table = {{"a": first, "b": rest}} | {{first: rest}}
        table[1] = [*items, first], {{*items, first}}, {{**table}}, (*items, first)
        del table[1]
        items[first:2] = items[first:2] + items[::first][:0]
        dict(**table | {{}} if not table else {{"c": 1}}, d=2), max(*items), sorted(items, reverse=True)
        return [x for x in items], {{y for y in items}}, {{z: z for z in items}}, box.size(), {template}

    def operators(a, b):
        text = f"{{a}} {{b!r}} {{a:3}}", -a, +a, ~a, not a, a is b, a in (b, 1000.5), (a and b), (a or b), a < b < 9
        while a:
            a -= 1
        while not a:
            a += 1
        while b is not None:
            b = None
        while b is None:
            b = 1
        if a is None or b is not None:
            a = 1 if b else 2
        for _ in text:
            if a:
                break
        return {long} if a else 0

    def patterns(*subjects):
        for subject in subjects:
            match subject:
                case [_, _]:
                    pass
                case {{"a": 1}}:
                    pass
                case int(_):
                    pass

    def exceptions():
        try:
            try:
                assert not exceptions
            finally:
                len("")
        except AssertionError:
            pass
        with contextlib.suppress(KeyError):
            raise KeyError
        with contextlib.suppress():
            return 1

    def everything():
        generators([1, 2]), variables(1, 2), containers([1, 2], Box()), operators(1, 2)
        patterns([1, 2], {{"a": 1}}, 3), exceptions()

    sotdb.capture(everything)()
"""
# Their effects show at the next stop. The first three are in prologues, and a loop's end jumps past the rest.
NEVER_STOPPED_AT = {"MAKE_CELL", "COPY_FREE_VARS", "RETURN_GENERATOR", "END_FOR", "POP_ITER", "END_SEND"}
STOP = re.compile(r"^(\S+) \(\S*program\.py:\d+\)\n.*\n=>.*\n=> +(\d*).*? \+(\d+) (\w+).*\n((?:  \[\d+\].*\n)*)", re.M)


def depths_by_place(code):
    """What `dis` gives for each instruction of a module, by function, line and offset."""
    bytecode = dis.Bytecode(code)
    instructions, found = list(bytecode), {}
    depths = stack_depths(bytecode, instructions)
    for each in instructions:
        held = each.arg if each.opname == "CALL" and sys.version_info < (3, 12) else 0  # `dis` has PRECALL take them.
        if each.offset in depths:
            found[code.co_name, str(each.positions.lineno or ""), each.offset] = depths[each.offset] + held
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            found |= depths_by_place(constant)
    return found


def test_each_opcode_has_the_stack_effect_that_dis_gives(tmp_path):
    template = 't"{first} {rest:3}"' if sys.version_info >= (3, 14) else "None"
    source = textwrap.dedent(PROGRAM.format(template=template, long="+".join("a" * 200))).lstrip()
    expected = depths_by_place(compile(source, "program.py", "exec"))
    write(tmp_path, "program.py", source)
    write(tmp_path, "steps", "break everything\nrun\n" + "stepi\nopcode\n" * 3000)
    shown = batch("program.py", "source steps", cwd=tmp_path).stdout

    stops, wrong = STOP.findall(shown), []
    for function, line, offset, opname, entries in stops:
        place = function, line, int(offset)
        if place in expected and expected[place] != entries.count("\n"):
            wrong.append((*place, opname, f"{entries.count(chr(10))} entries, not {expected[place]}"))
    assert not wrong
    compared = {opname for function, line, offset, opname, _ in stops if (function, line, int(offset)) in expected}
    executed = {name for name, refusal in sotdb._core._opcode_support().items() if not refusal}
    assert {name for name in executed if dis.opmap[name] < 256} - compared - NEVER_STOPPED_AT == set()
