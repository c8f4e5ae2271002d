"""Turns a guard that Dynamo says has failed into an event, with the values that only a live run can add.

debugger/target/guard_words.c says what each guard's text means. That text seldom has the new value, which is read here
from the frame. No code of the program's runs for it: a source that needs any is left without a value.
"""

import ast
import re
import sys
import types
from collections.abc import Callable
from typing import Any

import torch

from sotdb import _core
from sotdb._debugger.attributes import ABSENT, stored_attribute
from sotdb.adapters import dynamo_state, torch_releases
from sotdb.adapters._common import Event, place

CONTAINERS = (dict, list, tuple)
PLAIN = (int, float, bool, str, bytes, type(None), torch.dtype, torch.device)
MOST_ITEMS = 8
RELEASE = torch_releases.installed()
COMMENT = re.compile(r"  # ([^#\n]+):(\d+) in (\S+)(?: *\(HINT.*)?$", re.MULTILINE)

Settings = dict[str, object]

# By the names that Dynamo gives them when they change.
SETTINGS: dict[str, Callable[[], object]] = {
    "grad_mode": torch.is_grad_enabled,
    "autocast(cpu)_enabled": lambda: torch.is_autocast_enabled("cpu"),
    "autocast(cpu)_dtype": lambda: torch.get_autocast_dtype("cpu"),
    "autocast(cuda)_enabled": lambda: torch.is_autocast_enabled("cuda"),
    "autocast(cuda)_dtype": lambda: torch.get_autocast_dtype("cuda"),
    "autocast_cache_enabled": torch.is_autocast_cache_enabled,
    "deterministic_algorithms": torch.are_deterministic_algorithms_enabled,
    "deterministic_algorithms_warn_only": torch.is_deterministic_algorithms_warn_only_enabled,
    "allow_tf32": lambda: torch.backends.cuda.matmul.fp32_precision == "tf32",
    "num_threads": torch.get_num_threads,
    "default_dtype": torch.get_default_dtype,
}


def current_settings() -> Settings:
    return {name: read() for name, read in SETTINGS.items()}


def _container_of(value: object) -> Any:
    """The builtin class whose methods read a value's items, whatever its own class overrides."""
    return next(kind for kind in CONTAINERS if issubclass(type(value), kind))


def _read(node: ast.expr, frame: Any) -> Any:
    """Raises LookupError, StopIteration, TypeError or ValueError for what cannot be read harmlessly."""
    match node:
        case ast.Name("G"):
            return frame.f_globals
        case ast.Name(name):
            return frame.f_locals[name]
        case ast.Attribute(owner, name) if (value := stored_attribute(_read(owner, frame), name)) is not ABSENT:
            return value
        case ast.Subscript(owner, index):
            container, key = _read(owner, frame), _read(index, frame)
            if type(key) in PLAIN and (not issubclass(type(container), dict) or dict.__contains__(container, key)):
                return _container_of(container).__getitem__(container, key)
        case ast.Call(ast.Name("len"), [argument]):
            container = _read(argument, frame)
            return (
                len(container) if type(container) in (set, frozenset) else _container_of(container).__len__(container)
            )
        case ast.Compare(item, [ast.In()], [container]) if type(key := _read(item, frame)) in PLAIN:
            return set.__contains__(_read(container, frame), key)
        case ast.Call(ast.Name("list"), [argument]):
            return list(dict.keys(_read(argument, frame)))
    return ast.literal_eval(node)


def value_of(source: str, frame: Any) -> Any:
    try:
        return _read(ast.parse(source, mode="eval").body, frame)
    except (LookupError, StopIteration, TypeError, ValueError, SyntaxError):
        return ABSENT


def marked_static(source: str, frame: Any) -> set[int]:
    """The dimensions of a tensor for which `mark_static` was called."""
    marked = stored_attribute(value_of(source, frame), "_dynamo_static_indices")
    return marked if type(marked) is set else set()


def _class_name(value: object) -> str:
    """As Python's own text for a class has it."""
    return type.__repr__(type(value)).removeprefix("<class '").removesuffix("'>")


def _shown(value: Any) -> str:
    kind = type(value)
    if kind in PLAIN or (kind in (list, tuple) and len(value) <= MOST_ITEMS and all(type(x) in PLAIN for x in value)):
        return repr(value)
    if issubclass(kind, torch.Tensor):
        return "a tensor"
    if kind in (types.FunctionType, types.BuiltinFunctionType):
        return f"the function {value.__name__}"
    return f"an object of type {_class_name(value)}"


def _new_value(event: Event, frame: Any) -> str | None:
    tensor, is_stride, dimension = event["source"].partition(".stride(")
    value = value_of(tensor, frame)
    if value is ABSENT:
        return None
    if is_stride or event["dimension"] is not None:
        if type(value) not in (torch.Tensor, torch.nn.Parameter) or not dynamo_state.can_compute():
            return None
        numbers, index = (value.stride(), int(dimension[:-1])) if is_stride else (value.shape, event["dimension"])
        return str(numbers[index]) if index < len(numbers) else None
    return _class_name(value) if event["reason"] == "type_changed" else _shown(value)


def _add_settings(event: Event, before: Settings | None) -> None:
    """Dynamo names every setting that changed, and gives the value of none."""
    names, now = event["source"].split(), current_settings()
    if before is not None and all(name in now for name in names):
        event["old"], event["new"] = (", ".join(str(values[name]) for name in names) for values in (before, now))


def _add_membership(event: Event, frame: Any) -> None:
    is_member = value_of(event["source"], frame)
    event["old"], event["new"] = (None, None) if is_member is ABSENT else (str(not is_member), str(is_member))


def _commented_places(text: str, frame: Any) -> list[dict[str, Any]]:
    """The place in a guard's comment, if its shortened path fits the frame's file or that of just one module."""
    found = COMMENT.search(text)
    if found is None:
        return []
    ending, files = found[1], {frame.f_code.co_filename}  # Dynamo may have cut the path in the middle of a name.
    if not frame.f_code.co_filename.endswith(ending):
        files = {file for each in list(sys.modules.values()) if type(file := stored_attribute(each, "__file__")) is str}
    files = {file for file in files if file.endswith(ending) and "/torch/_dynamo/" not in file}
    return [place(files.pop(), int(found[2]), dynamo_state.RESUME_NAME.sub(r"\1", found[3]))] if len(files) == 1 else []


def miss_of(text: str, frame: Any, settings: dict[str, Settings]) -> Event:
    """`text` starts with the failure of the entry that was used last, and may go on to where that guard was made.

    `settings` has those of each compilation so far, by its id.
    """
    first, *_ = re.split(r"\n\s*- \d+/\d+: ", text)
    entry = re.match(r"(\S+/\d+): ", first)
    event = _core.read_guard("dynamo", first[entry.end() if entry else 0 :].partition("\n")[0])
    if event["reason"] == "state_changed":
        _add_settings(event, settings.get(entry[1]) if entry else None)
    elif "set.__contains__(" in first and not RELEASE.negates_set_guards:
        _add_membership(event, frame)
    elif event["source"] is not None and event["new"] is None:
        event["new"] = _new_value(event, frame)
    if event["reason"] not in ("shape_changed", "dtype_changed"):
        event["stack"] = dynamo_state.places_in(first) if RELEASE.stacks_guards else _commented_places(first, frame)
        event.update(event["stack"][0] if event["stack"] else {})
    return event
