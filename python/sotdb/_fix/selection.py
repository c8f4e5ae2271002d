"""The two arms of a branch as runs of assignments, and the code that chooses between their results.

`where` runs both arms, so an arm must not draw, write, or fail for any values. Two more things could differ:

- The gradient. The arm that is not chosen gets a gradient of zero, which an operation such as `sqrt` turns into NaN.
  So such an arm reads its inputs through `where(chosen, x, x.detach())`, which lets no gradient back out of it.
- The shape and the dtype. Where the code does not show that the arms agree, a selection has *conditions*: Python tests
  that they do, which the framework settles as it traces.
"""

import ast
import sys
from typing import Any, NamedTuple

from sotdb._fix.comparison import needs_gradient
from sotdb._fix.operations import Facts, Reading
from sotdb._fix.site import Site, Unfit, is_number, library_name
from sotdb._fix.source import operand, renamed

RESULT = "result__"  # Stands for the returned value among the names that an arm assigns.
IDLE_PARAMETER = "a parameter that only one arm uses gets a gradient of zero, and not None, when the other is taken"


class Step(NamedTuple):
    name: str
    text: str

    def __str__(self) -> str:
        return f"return {self.text}" if self.name == RESULT else f"{self.name} = {self.text}"


class Arm(NamedTuple):
    steps: list[Step]
    reading: Reading
    changes: list[str]  # In behaviour, which the choices of inner branches bring.
    conditions: list[str]  # Those of inner branches.

    def facts(self, name: str) -> Facts:
        return self.reading.read(ast.Name(name, ast.Load()))

    def written(self, name: str) -> str:
        """A variable's value as an expression of the arm's inputs."""
        return self.reading.part(ast.Name(name, ast.Load()))

    def trained(self, name: str) -> set[Any]:
        """The tensors that a backward pass from a variable would give a gradient. Paddle does not show its graph, so
        there the arm's inputs stand for them.
        """
        value = self.reading.values[name]
        if not needs_gradient(value):
            return set()
        if library_name(value) == "paddle" and name in self.reading.known:
            return {id(each) for each in self.reading.inputs.values() if needs_gradient(each)}
        if library_name(value) == "paddle" or value.grad_fn is None:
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
        if not outputs:
            raise Unfit("the arms give no value that is used")
        if failure := self._first("size_failure"):
            raise Unfit(f"`{failure}` may fail for other sizes, even when its arm is not taken")
        self.examples: dict[str, Any] = {}  # A value of each output.
        self.numbers: list[str] = []  # The outputs that are Python numbers.
        for name in outputs:
            self._admit(name)

    def _admit(self, name: str) -> None:
        title = "the result" if name == RESULT else f"`{name}`"
        if not all(name in arm.reading.values for arm in self.arms):
            raise Unfit("only one arm returns" if name == RESULT else f"only one arm gives {title} a value")
        one, other = (arm.reading.values[name] for arm in self.arms)
        self.examples[name] = one
        if name != RESULT and is_number(one) and type(one) is type(other) is not bool:
            self.numbers.append(name)
        elif not library_name(one) or library_name(one) != library_name(other):
            raise Unfit(f"{title} is not an array in both arms")
        elif tuple(one.shape) != tuple(other.shape) or one.dtype != other.dtype:
            raise Unfit(f"{title} has another {'shape' if one.dtype == other.dtype else 'dtype'} in each arm")

    def _first(self, finding: str) -> str | None:
        return next(filter(None, (getattr(arm.reading, finding) for arm in self.arms)), None)

    def change(self) -> str | None:
        """What the program would do differently."""
        if any(self.arms[0].trained(name) != self.arms[1].trained(name) for name in self.outputs):
            return IDLE_PARAMETER
        if (warning := self._first("warning")) and "numpy" in map(library_name, self.examples.values()):
            return f"NumPy may warn about `{warning}` when its arm is not taken"
        return next((change for arm in self.arms for change in arm.changes), None)

    # ---- Conditions ----

    def _value(self, part: str) -> Any:
        return self.site.value(part, self.arms[0].reading.start)

    def _shapes_agree(self, name: str) -> list[str]:
        one, other = (sorted(arm.facts(name).shape) for arm in self.arms)
        if one == other:
            return []
        whole = tuple(self.examples[name].shape)
        shapes = {part: tuple(self._value(part).shape) for part in sorted({*one, *other})}
        full = [[part for part in side if shapes[part] == whole] for side in (one, other)]
        if not all(full) or any(shape != whole[-len(shape) :] for shape in shapes.values()):
            return [" == ".join(f"{operand(arm.written(name))}.shape" for arm in self.arms)]
        base = next((part for part in full[0] if part in other), full[0][0])
        tails = {part: "" if shape == whole else f"[-{len(shape)}:]" for part, shape in shapes.items() if part != base}
        return [f"{operand(part)}.shape == {operand(base)}.shape{tail}" for part, tail in tails.items()]

    def _dtypes_agree(self, name: str) -> list[str]:
        one, other = (arm.facts(name).dtype for arm in self.arms)
        parts = [part for part in sorted(one | other) if self._value(part).dtype == self.examples[name].dtype]
        return [] if one == other else [f"{operand(part)}.dtype == {operand(parts[0])}.dtype" for part in parts[1:]]

    def conditions(self, test: Reading | None = None, must_agree: bool = True) -> list[str]:
        """The Python tests under which both arms can run, and agree in shape and dtype."""
        arrays = [name for name in self.outputs if must_agree and name not in self.numbers]
        agreement = [each for name in arrays for each in (*self._shapes_agree(name), *self._dtypes_agree(name))]
        agreement = [*self.arms[0].conditions, *self.arms[1].conditions, *agreement]
        distinct = {frozenset(each.split(" == ")): each for each in agreement}
        needed = self.arms[0].reading.needs_elements | self.arms[1].reading.needs_elements
        if test is not None and not agreement:  # The test comes first, and fails on an empty array as it did.
            needed -= test.needs_elements
        return [*(f"0 not in {operand(part)}.shape" for part in sorted(needed)), *distinct.values()]

    # ---- Code ----

    def _apart(self, arm: Arm, suffix: str, names: dict[str, str]) -> tuple[list[Step], list[str]]:
        """An arm's steps under names of their own, and the text of each output. `names` renames the arm's inputs."""
        steps: list[Step] = []
        for step in arm.steps:
            text = renamed(step.text, names)
            if step is arm.steps[-1] and self.outputs == [step.name]:
                return steps, [text]
            names[step.name] = names.get(step.name) or self.site.fresh(f"{step.name.strip('_')}_{suffix}")
            steps.append(Step(names[step.name], text))
        return steps, [names[name] if name in arm.reading.known else name for name in self.outputs]

    def _require_arrays(self) -> None:
        if self.numbers:
            raise Unfit(f"`{self.numbers[0]}` is not an array in both arms")

    def where(self, test: str, library: str, templates: dict[str, str] | None = None) -> list[Step]:
        """`templates` has, for each output that is a number, the text that makes an array of it."""
        if failure := self._first("failure"):
            raise Unfit(f"`{failure}` may fail for the values that the test keeps out")
        if templates is None:
            self._require_arrays()
        where, taken = f"{self.site.module(library)}.where", self.site.fresh("taken")
        steps, results = list[Step](), []
        for arm, suffix, shield in zip(self.arms, ("if", "else"), ("{0}, {0}.detach()", "{0}.detach(), {0}")):
            shielded = [] if library == "numpy" or arm.reading.is_steady else arm.reading.floating_inputs()
            names = {name: self.site.fresh(f"{name.rpartition('.')[2]}_{suffix}") for name in shielded}
            steps += [Step(new, f"{where}({taken}, {shield.format(name)})") for name, new in names.items()]
            own, texts = self._apart(arm, suffix, names)
            steps += own
            results.append(texts)
        for name, *choices in zip(self.outputs, *results):
            template = (templates or {}).get(name, "{}")
            is_scalar = library == "numpy" and isinstance(self.examples[name], sys.modules["numpy"].generic)
            call = f"{where}({taken}, {', '.join(map(template.format, choices))})"
            steps.append(
                Step(name, f"{call}[()]" if is_scalar else call)
            )  # NumPy's `where` makes an array of a scalar.
        if len(steps) == 1:
            return [Step(steps[0].name, renamed(steps[0].text, {taken: test}))]
        return [Step(taken, test), *steps]

    def cond(self, test: str) -> list[str]:
        """Lines of code. An arm of `torch.cond` may not give back one of its inputs, so such a result is cloned."""
        self._require_arrays()
        lines, functions, unit = [], [], self.site.source.indent_unit
        for arm, suffix in zip(self.arms, ("if", "else")):
            steps, texts = self._apart(arm, suffix, {})
            is_fresh = [arm.facts(name).is_fresh for name in self.outputs]
            result = ", ".join(text if fresh else f"{operand(text)}.clone()" for text, fresh in zip(texts, is_fresh))
            if steps or len(texts) > 1:
                functions.append(self.site.fresh(f"arm_{suffix}"))
                lines += [f"def {functions[-1]}():", *(f"{unit}{step}" for step in (*steps, Step(RESULT, result)))]
            else:
                functions.append(f"lambda: {result}")
        call = f"{self.site.module('torch')}.cond({test}, {', '.join(functions)})"
        return [*lines, str(Step(", ".join(self.outputs), call))]
