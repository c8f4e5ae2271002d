"""A branch on data whose arms only compute: `where`, or `torch.cond`.

`where` runs both arms, so an arm must not draw, write, or fail for any values. Two more things could differ:

- The gradient. The arm that is not chosen gets a gradient of zero, which an operation such as `sqrt` turns into NaN.
  So such an arm reads its inputs through `where(chosen, x, x.detach())`, which lets no gradient back out of it.
- The shape and the dtype. Where the code does not show that the arms agree, the new lines go under a Python test that
  they do, and the user's branch stays as the `elif`. The framework settles that test as it traces.
"""

import ast
from typing import Any, NamedTuple

from sotdb._fix import flow
from sotdb._fix.comparison import needs_gradient, require_same
from sotdb._fix.operations import Facts, Reading, library_module, only_computes
from sotdb._fix.remedies import numbers
from sotdb._fix.remedies.reporting import is_report
from sotdb._fix.site import Proposal, Site, Unfit, Values, is_floating, is_number, library_name
from sotdb._fix.source import Edit, expression, operand, renamed
from sotdb._hints.syntax import called_name

RESULT = "result__"  # Stands for the returned value among the names that an arm assigns.
FORCED = "forced__"
EXACT_NUMBERS = [quarters / 4 for quarters in range(-256, 257)]  # In every floating dtype.
OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}


class Step(NamedTuple):
    name: str
    text: str


class Branch(NamedTuple):
    test: ast.expr
    arms: tuple[list[ast.stmt], list[ast.stmt]]
    region: list[ast.stmt]  # The statements that are replaced.
    outputs: list[str]


def _bare(source_node: ast.expr, name: str) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], source_node, lineno=0)


def _returns_somewhere(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in ast.walk(statement))


def _always_returns(block: list[ast.stmt]) -> bool:
    last = block[-1] if block else None
    return isinstance(last, ast.Return) or (
        isinstance(last, ast.If) and _always_returns(last.body) and _always_returns(last.orelse)
    )


def _branch_of(site: Site) -> Branch | None:
    node, statement = site.line.branch, site.line.statement
    if isinstance(node, ast.While):
        raise Unfit("the data decides when this loop ends")
    if isinstance(node, ast.IfExp):
        return Branch(node.test, ([_bare(node.body, RESULT)], [_bare(node.orelse, RESULT)]), [statement], [RESULT])
    if not isinstance(node, ast.If) or (not node.orelse and all(map(is_report, node.body))):
        return None
    if _returns_somewhere(node):
        rest = [] if site.source.is_elif(node) or _always_returns([node]) else flow.later(site.source, node)
        return Branch(node.test, ([*node.body, *rest], [*node.orelse, *rest]), [statement, *rest], [RESULT])
    region, otherwise = [statement], node.orelse
    live = [name for name in flow.bound_names([node]) if site.later_reads(region, name)]
    return Branch(node.test, (node.body, otherwise), region, live)


def array_test(site: Site, node: ast.expr, values: Values | None = None) -> str:
    """The text of a test as one boolean array with no dimensions. Raises Unfit if the test does more than compute."""
    source = site.source
    if isinstance(node, ast.BoolOp):
        if not only_computes(site, *(expression(array_test(site, each, values)) for each in node.values[1:])):
            raise Unfit("a later part of the test may rely on an earlier one")
        joint = " & " if isinstance(node.op, ast.And) else " | "
        return joint.join(operand(array_test(site, each, values)) for each in node.values)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return f"~{operand(array_test(site, node.operand, values))}"
    if isinstance(node, ast.Compare) and len(node.ops) == 1:
        sides, start = [node.left, node.comparators[0]], source.start(node)
        text = source.text[start : source.end(node)]
        for side, other in zip(sides[::-1], sides):
            if (array := numbers.converted_array(side)) and library_name(value := site.value(array, values)):
                if called_name(side) == "int" and is_floating(value):
                    raise Unfit("int() of a floating array raises for NaN")
                is_exact = isinstance(other, ast.Constant) and other.value in EXACT_NUMBERS
                wide = numbers.widened(operand(source.of(array)), value, to_double=not is_exact)
                text = text[: source.start(side) - start] + wide + text[source.end(side) - start :]
        text = f"({text})" if "\n" in text else text
    else:
        text = source.of(numbers.converted_array(node) or node)
    Reading(site, values).read(expression(text))
    value = site.value(text, values)
    if library_name(value) is None:
        raise Unfit(f"`{source.of(node)}` is a Python value")
    text = text if "bool" in str(value.dtype).lower() else f"{operand(text)} != 0"
    return f"{operand(text)}.reshape([])" if value.ndim else text


def split_test(site: Site, test: ast.expr) -> tuple[list[str], ast.expr]:
    """The Python tests that `and` puts first, and the rest."""
    if not isinstance(test, ast.BoolOp) or isinstance(test.op, ast.Or):
        return [], test
    count = 0
    while (
        count < len(test.values) - 1
        and only_computes(site, test.values[count])
        and not library_name(site.value(test.values[count]))
    ):
        count += 1
    rest = test.values[count:]
    leading = [
        operand(text) if isinstance(node, ast.BoolOp) else text
        for node in test.values[:count]
        if (text := site.source.of(node))
    ]
    return leading, rest[0] if len(rest) == 1 else ast.BoolOp(ast.And(), rest)


class Arm(NamedTuple):
    steps: list[Step]
    reading: Reading
    changes: list[str]  # In behaviour, which the choices of inner branches bring.

    def facts(self, name: str) -> Facts:
        return self.reading.read(ast.Name(name, ast.Load()))


def _is_own(site: Site, name: str) -> bool:
    """Whether a variable's array was made in this function, and has no other name."""
    assignment = flow.definition(site.source, site.line.statement, name)
    if assignment is None or not (
        isinstance(assignment.value, ast.BinOp) or called_name(assignment.value) in ("clone", "copy")
    ):
        return False
    between = [
        read
        for read in flow.reads([site.scope], name)
        if flow.end_position(assignment) <= flow.position(read) < flow.position(site.line.statement)
    ]
    return all(isinstance(site.source.parents[read], ast.BinOp | ast.Compare) for read in between)


def _step_of(site: Site, statement: ast.stmt, reading: Reading) -> Step:
    source = site.source
    if isinstance(statement, ast.Return) and statement.value is not None:
        return Step(RESULT, source.of(statement.value))
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1 and isinstance(statement.targets[0], ast.Name):
        return Step(statement.targets[0].id, source.of(statement.value))
    if (
        isinstance(statement, ast.AugAssign)
        and isinstance(statement.target, ast.Name)
        and type(statement.op) in OPERATORS
    ):
        name = statement.target.id
        is_own = reading.known[name].is_fresh if name in reading.known else _is_own(site, name)
        if is_own or is_number(reading.values.get(name)):
            return Step(name, f"{name} {OPERATORS[type(statement.op)]} {operand(source.of(statement.value))}")
        raise Unfit(f"an arm changes `{name}` in place")
    if isinstance(statement, ast.Expr):
        reading.read(statement.value)
    deeds = {ast.Raise: "raises", ast.Continue: "skips the rest of the loop's body", ast.Break: "ends the loop"}
    deed = deeds.get(type(statement), f"has an effect, at line {site.original_line(statement)}")
    raise Unfit(f"an arm {deed}")


def _inner_steps(site: Site, arm: Arm, branch: ast.If, rest: list[ast.stmt], outputs: list[str]) -> list[Step]:
    blocks, names = (branch.body, branch.orelse), [RESULT]
    if _returns_somewhere(branch):
        blocks = [*branch.body, *rest], [*branch.orelse, *rest]
    else:
        needed = {*outputs, *(read.id for read in flow.reads(rest))}
        names = [name for name in flow.bound_names([branch]) if name in needed]
    test = array_test(site, branch.test, arm.reading.values)
    inner = Selection(site, _arms(site, blocks, arm.reading.values, names), names)
    if inner.conditions():
        raise Unfit("the arms of an inner branch may differ in shape or dtype")
    arm.changes.extend(filter(None, [inner.change()]))
    return inner.where(test)


def _arm(site: Site, statements: list[ast.stmt], values: Values, outputs: list[str]) -> Arm:
    arm = Arm([], Reading(site, values), [])
    for index, statement in enumerate(statements):
        if isinstance(statement, ast.If):
            steps = _inner_steps(site, arm, statement, statements[index + 1 :], outputs)
        else:
            steps = [] if isinstance(statement, ast.Pass) else [_step_of(site, statement, arm.reading)]
        for step in steps:
            try:
                arm.reading.assign(step.name, expression(step.text))
            except Unfit as reason:
                raise Unfit(f"in an arm, {reason}") from None
            arm.steps.append(step)
        if RESULT in arm.reading.known:
            break
    return arm


def _arms(site: Site, blocks: tuple[list[ast.stmt], list[ast.stmt]], values: Values, outputs: list[str]) -> list[Arm]:
    arms = [_arm(site, block, values, outputs) for block in blocks]
    if not outputs:
        raise Unfit("the arms give no value that is used")
    for name in outputs:
        if not all(name in arm.reading.values for arm in arms):
            raise Unfit("only one arm returns" if name == RESULT else f"only one arm gives `{name}` a value")
    return arms


def _trained(value: Any) -> set[int]:
    """The addresses of the tensors that a backward pass from a value would give a gradient."""
    if not needs_gradient(value):
        return set()
    if getattr(value, "grad_fn", None) is None or library_name(value) != "torch":
        return {id(value)}
    seen, pending = set(), [value.grad_fn]
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [each for each, _ in node.next_functions]
    return {id(node.variable) for node in seen if hasattr(node, "variable")}


class Selection:
    """Two arms, and the steps that choose between their outputs. Raises Unfit if none can."""

    def __init__(self, site: Site, arms: list[Arm], outputs: list[str]) -> None:
        self.site, self.arms, self.outputs = site, arms, outputs
        if failure := next(filter(None, (arm.reading.size_failure for arm in arms)), None):
            raise Unfit(f"`{failure}` may fail for other sizes, even when its arm is not taken")
        self.pairs = {name: [arm.reading.values[name] for arm in arms] for name in outputs}
        self.numbers = [name for name, pair in self.pairs.items() if all(map(is_number, pair))]
        for name, (one, other) in self.pairs.items():
            title = "the result" if name == RESULT else f"`{name}`"
            if name in self.numbers and name != RESULT and type(one) is type(other) is not bool:
                continue
            if not library_name(one) or library_name(one) != library_name(other):
                raise Unfit(f"{title} is not an array in both arms")
            if tuple(one.shape) != tuple(other.shape) or one.dtype != other.dtype:
                raise Unfit(f"{title} has another {'shape' if one.dtype == other.dtype else 'dtype'} in each arm")

    def change(self) -> str | None:
        if any(library_name(pair[0]) == "paddle" for pair in self.pairs.values()):
            reached = [
                {name for name, value in arm.reading.inputs.items() if needs_gradient(value)}
                | {
                    name
                    for name in self.outputs
                    if name not in arm.reading.known and needs_gradient(arm.reading.values[name])
                }
                for arm in self.arms
            ]
            differs = reached[0] != reached[1]
        else:
            differs = any(_trained(one) != _trained(other) for one, other in self.pairs.values())
        if differs:
            return (
                "a parameter that only one arm uses gets a gradient of zero, and not None, when the other arm is taken"
            )
        warning = next(filter(None, (arm.reading.warning for arm in self.arms)), None)
        if warning and any(library_name(pair[0]) == "numpy" for pair in self.pairs.values()):
            return f"NumPy may warn about `{warning}` when its arm is not taken"
        return next((change for arm in self.arms for change in arm.changes), None)

    def _shapes_agree(self, name: str, facts: list[Facts]) -> list[str]:
        one, other = (sorted(each.shape) for each in facts)
        if one == other:
            return []
        whole = tuple(self.pairs[name][0].shape)
        shapes = {part: tuple(self.site.value(part, self.arms[0].reading.start).shape) for part in {*one, *other}}
        full = [next((part for part in side if shapes[part] == whole), None) for side in (one, other)]
        base = next((part for part in one if part in other and shapes[part] == whole), full[0])
        if base is None or None in full or any(shape != whole[len(whole) - len(shape) :] for shape in shapes.values()):
            texts = [operand(arm.reading.part(ast.Name(name, ast.Load()))) for arm in self.arms]
            return [f"{texts[0]}.shape == {texts[1]}.shape"]
        tails = {part: f"[-{len(shape)}:]" * (shape != whole) for part, shape in sorted(shapes.items()) if part != base}
        return [f"{operand(part)}.shape == {operand(base)}.shape{tail}" for part, tail in tails.items()]

    def conditions(self, test: Reading | None = None, must_agree: bool = True) -> list[str]:
        """The Python tests under which both arms can run, and agree in shape and dtype."""
        needed = set[str]().union(*(arm.reading.needs_elements for arm in self.arms))
        agreement = self._agreement() if must_agree else []
        if test is not None and not agreement:  # The test comes first, and fails on an empty array as it did.
            needed -= test.needs_elements
        return [*(f"0 not in {operand(part)}.shape" for part in sorted(needed)), *agreement]

    def _agreement(self) -> list[str]:
        found = []
        for name in (name for name in self.outputs if name not in self.numbers):
            facts = [arm.facts(name) for arm in self.arms]
            found += self._shapes_agree(name, facts)
            if facts[0].dtype != facts[1].dtype:
                parts = sorted(facts[0].dtype | facts[1].dtype)
                start = self.arms[0].reading.start
                dtypes = {part: self.site.value(part, start).dtype for part in parts}
                parts = [part for part in parts if dtypes[part] == self.pairs[name][0].dtype]
                found += [f"{operand(part)}.dtype == {operand(parts[0])}.dtype" for part in parts[1:]]
        return list(dict.fromkeys(found))

    def where(self, test: str, library: str | None = None, number_types: dict[str, str] | None = None) -> list[Step]:
        site = self.site
        if failure := next(filter(None, (arm.reading.failure for arm in self.arms)), None):
            raise Unfit(f"`{failure}` may fail for the values that the test keeps out")
        if self.numbers and number_types is None:
            raise Unfit(f"`{self.numbers[0]}` is not an array in both arms")
        library = library or library_name(self.pairs[self.outputs[0]][0]) or ""
        module, taken = site.module(library), site.fresh("taken")
        steps: list[Step] = []
        results: list[dict[str, str]] = []
        for arm, suffix in zip(self.arms, ("if", "else")):
            names: dict[str, str] = {}
            for name in arm.reading.floating_inputs() if library != "numpy" and not arm.reading.is_steady else ():
                names[name] = site.fresh(f"{name.rpartition('.')[2]}_{suffix}")
                choices = [name, f"{name}.detach()"][:: 1 if suffix == "if" else -1]
                steps.append(Step(names[name], f"{module}.where({taken}, {', '.join(choices)})"))
            for step in arm.steps:
                text = renamed(step.text, names)
                if step is arm.steps[-1] and self.outputs == [step.name]:
                    names[step.name] = text
                    continue
                wanted = f"{step.name.strip('_')}_{suffix}"
                is_reusable = step.name in names and not any(
                    names[step.name] == each for key, each in names.items() if key != step.name
                )
                names[step.name] = names[step.name] if is_reusable else site.fresh(wanted)
                steps.append(Step(names[step.name], text))
            results.append({name: names[name] if name in arm.reading.known else name for name in self.outputs})
        for name in self.outputs:
            choices = [result[name] for result in results]
            if number_types and name in number_types:
                choices = [number_types[name].format(each) for each in choices]
            steps.append(Step(name, f"{module}.where({taken}, {', '.join(choices)})"))
        if len(steps) == 1:
            return [Step(steps[0].name, renamed(steps[0].text, {taken: test}))]
        return [Step(taken, test), *steps]

    def cond(self, test: str) -> list[str]:
        """The last line is the call alone."""
        site, lines, functions = self.site, [], []
        if self.numbers:
            raise Unfit(f"`{self.numbers[0]}` is not an array in both arms")
        for arm, wanted in zip(self.arms, ("if_true", "if_false")):
            is_short = [step.name for step in arm.steps] in ([], self.outputs[:1]) and len(self.outputs) == 1
            names: dict[str, str] = {}
            body = []
            for step in arm.steps:
                text = renamed(step.text, names)
                names[step.name] = text if is_short else site.fresh(f"new_{step.name.strip('_')}")
                body += [] if is_short else [f"{names[step.name]} = {text}"]
            texts = [names.get(name, name) for name in self.outputs]
            result = ", ".join(
                text if arm.facts(name).is_fresh else f"{operand(text)}.clone()"
                for name, text in zip(self.outputs, texts)
            )
            functions.append(f"lambda: {result}" if is_short else site.fresh(wanted))
            if not is_short:
                lines += [
                    f"def {functions[-1]}():",
                    *(site.source.indent_unit + line for line in (*body, f"return {result}")),
                ]
        return [*lines, f"{site.module('torch')}.cond({test}, {', '.join(functions)})"]


def _require_plain_surroundings(site: Site, branch: Branch, arms: list[Arm]) -> None:
    source, statement = site.source, site.line.statement
    assigned = flow.bound_names(branch.region)
    passed_on = [
        name for name in branch.outputs if name != RESULT and not all(name in arm.reading.known for arm in arms)
    ]
    read = [
        each
        for block in branch.arms
        for each in flow.reads(block)
        if not flow.is_fed_within(source, each, source.parents[statement]) or each.id not in assigned
    ]
    for name in (*passed_on, *(each.id for each in read)):
        if not flow.is_bound(source, site.scope, statement, name):
            raise Unfit(f"`{name}` may have no value when its arm is not taken")
    following = [
        node
        for node in ast.walk(site.scope)
        if isinstance(node, ast.stmt)
        and (
            flow.position(node) >= flow.end_position(branch.region[-1]) or node in flow.loops_around(source, statement)
        )
    ]
    written = flow.written_in_place(following)
    target = flow.bound_names([statement]) if isinstance(site.line.branch, ast.IfExp) else []
    for name in (name for name in branch.outputs if written):
        for arm in (arm for arm in arms if library_name(arm.reading.values[name]) and not arm.facts(name).is_fresh):
            is_own = name not in arm.reading.known and _is_own(site, name)
            aliases = {
                name,
                *target,
                *(each.id for each in flow.reads([expression(arm.reading.part(ast.Name(name, ast.Load())))])),
            }
            aliases |= {
                each
                for node in following
                if isinstance(node, ast.Assign) and flow.root_name(node.value) in aliases
                for each in flow.bound_names(node.targets)
            }
            if not is_own and (changed := aliases & written):
                raise Unfit(f"an arm passes an array on as it is, and `{min(changed)}` is later changed in place")


def _statement(step: Step) -> str:
    return f"return {step.text}" if step.name == RESULT else f"{step.name} = {step.text}"


def _lines(selection: Selection, test: str, uses_cond: bool, library: str, types: dict[str, str]) -> list[str]:
    if not uses_cond:
        return list(map(_statement, selection.where(test, library, types)))
    *lines, call = selection.cond(test)
    return [*lines, _statement(Step(", ".join(selection.outputs), call))]


def _as_written(statement: ast.stmt) -> ast.stmt:
    is_result = isinstance(statement, ast.Assign) and flow.bound_names([statement]) == [RESULT]
    return ast.Return(getattr(statement, "value", None)) if is_result else statement


def _try_each_arm(site: Site, branch: Branch, lines: list[str], library: Any) -> None:
    """`lines` test FORCED."""
    blocks = [list(map(_as_written, block)) or [ast.Pass()] for block in branch.arms]
    new = "\n".join(lines).replace(f"{site.source.name_of_module('torch') or 'torch'}.cond(", "cond__(")
    outputs = [name for name in branch.outputs if name != RESULT]
    real = site.values
    for block, is_taken in zip(blocks, (True, False)):
        forced = library.full([], is_taken, dtype=library.bool if library.__name__ != "numpy" else bool)
        extra = {FORCED: forced, "cond__": lambda test, one, other: one() if test else other()}
        site.values = {library.__name__: library} | real | extra
        try:
            old = "\n".join(map(ast.unparse, block))
            require_same(
                site, old, new, outputs, is_pure=True, when=f" with the test {str(is_taken).lower()}", vary=True
            )
        finally:
            site.values = real


def _edits(site: Site, branch: Branch, lines: list[str], conditions: list[str], is_exhaustive: bool) -> list[Edit]:
    """With `is_exhaustive`, the branch does nothing unless the conditions hold."""
    source, node, unit = site.source, site.line.branch, site.source.indent_unit
    condition = " and ".join(conditions)
    if isinstance(node, ast.IfExp):
        call = lines[-1].removeprefix("return ")
        edits = [source.replace(node, f"{call} if {condition} else ({source.of(node)})" if conditions else call)]
        if len(lines) > 1 and (conditions or getattr(site.statement, "value", None) is not node):
            raise Unfit("the choice is inside a larger expression, and needs statements of its own")
        return edits + ([source.insert_above(site.statement, lines[:-1])] if len(lines) > 1 else [])
    statement, is_elif = site.statement, source.is_elif(site.statement)
    indented = [unit + line for line in lines]
    if not conditions:
        return [source.replace_statements(branch.region, ["else:", *indented] if is_elif else lines)]
    header = f"{'elif' if is_elif else 'if'} {condition}:"
    if is_exhaustive:
        return [source.replace_statements(branch.region, [header, *indented])]
    text = f"\n{source.indent(statement)}".join([header, *indented, "" if is_elif else "el"])
    return [source.insert(source.start(statement), text)]


def _propose(site: Site, uses_cond: bool) -> Proposal | None:
    branch = _branch_of(site)
    if branch is None or site.cause["reason"] == "tensor_tested_for_none":
        return None
    leading, rest = split_test(site, branch.test)
    if leading and not all(map(site.value, leading)):
        return None
    arms = _arms(site, branch.arms, site.values, branch.outputs)
    test = array_test(site, rest)
    tested = Reading(site)
    tested.read(expression(test))
    library = library_module(site.value(test))
    selection = Selection(site, arms, branch.outputs)
    if uses_cond and library.__name__ != "torch":
        return None
    _require_plain_surroundings(site, branch, arms)
    types = {
        name: numbers.array_maker(site, branch.region, name, selection.pairs[name][0], library.__name__, test)
        for name in selection.numbers
    }
    conditions = selection.conditions(tested, must_agree=not uses_cond)
    if not types:
        _try_each_arm(site, branch, _lines(selection, FORCED, uses_cond, library.__name__, types), library)
    site.begin()
    lines = _lines(selection, test, uses_cond, library.__name__, types)
    if types:
        numbers.try_uses(site, branch.region, "\n".join(lines), list(types))
    edits = _edits(site, branch, lines, leading + conditions, is_exhaustive=not conditions and not branch.arms[1])
    summary = "choose the arm with torch.cond()" if uses_cond else "compute both arms, and choose with where()"
    return Proposal(edits, summary, selection.change())


def with_where(site: Site) -> Proposal | None:
    return _propose(site, uses_cond=False)


def with_cond(site: Site) -> Proposal | None:
    return _propose(site, uses_cond=True)
