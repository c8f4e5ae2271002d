"""The models that the survey, the benchmark and the tests run."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    """`run(model, **inputs())` is what gets captured. `inputs` gives new data of the same shapes each time."""

    model: object
    inputs: Callable[[], dict]
    run: Callable = lambda model, **inputs: model(**inputs)
    training: bool = False
