"""Makes Dynamo, torch.export and Paddle SOT targets of the debugger. Each adapter loads as its translator does."""

import functools
import importlib
from types import ModuleType

from sotdb import _imports

# translator's module: (adapter's module, adapter's class)
ADAPTERS = {
    "torch._dynamo": ("sotdb.adapters.dynamo", "Dynamo"),
    "torch.export._trace": ("sotdb.adapters.export", "Export"),
    "torch.onnx._internal.exporter._core": ("sotdb.adapters.export_onnx", "Onnx"),
    "paddle.jit.sot": ("sotdb.adapters.paddle_sot", "PaddleSot"),
}


def _attach(module: str, name: str, translator: ModuleType) -> None:
    from sotdb.adapters import torch_refusal, torch_releases  # A program with no framework loads neither.

    if translator.__name__.startswith("torch.") and not torch_releases.is_supported():
        torch_refusal.attach(translator)
    else:
        getattr(importlib.import_module(module), name)(translator).attach()


def install() -> None:
    for translator, adapter in ADAPTERS.items():
        _imports.when_imported(translator, functools.partial(_attach, *adapter))
