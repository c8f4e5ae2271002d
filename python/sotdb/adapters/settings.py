"""The settings of a translator's framework, as they are in this process, for `sotdb collect`."""

import importlib
from typing import Any


def _plain(value: Any) -> Any:
    return value if value is None or type(value) in (bool, int, float, str) else f"<{type(value).__name__}>"


def _dynamo() -> dict[str, dict[str, Any]]:
    config = importlib.import_module("torch._dynamo.config")
    return {"dynamo_config": config.get_config_copy()}


def _paddle() -> dict[str, dict[str, Any]]:
    variables = vars(importlib.import_module("paddle.jit.sot.utils.envs"))
    return {"paddle_sot": {each.name: each.get() for name, each in variables.items() if name.startswith("ENV_")}}


def of(translator: str | None) -> dict[str, dict[str, Any]] | None:
    """Groups of settings by name; None for a translator that has none."""
    read = {"dynamo": _dynamo, "paddle": _paddle}.get(translator or "")
    if read is None:
        return None
    return {group: {name: _plain(value) for name, value in values.items()} for group, values in read().items()}
