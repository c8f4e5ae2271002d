"""Acts on the program's modules as the program imports them, and never imports one itself."""

import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from types import CodeType, ModuleType
from typing import Any

from sotdb._patch import overlay

Spec = importlib.machinery.ModuleSpec


class _Finder:
    """Lets the usual finders find a module, and then lets each interested party change how it is loaded."""

    def __init__(self) -> None:
        self.parties: list[tuple[Callable[[str], bool], Callable[[Spec], None]]] = []

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Spec | None:
        changes = [change for wants, change in self.parties if wants(name)]
        for finder in sys.meta_path if changes else ():
            spec = finder.find_spec(name, path, target) if finder is not self and hasattr(finder, "find_spec") else None
            if spec is not None:
                for change in changes:
                    change(spec)
                return spec
        return None


class _LoaderWithSequel:
    """Takes a loader's place until its module runs, so that the module never sees the wrapper."""

    def __init__(self, spec: Spec, sequel: Callable[[ModuleType], None]) -> None:
        self.spec = spec
        self.loader: Any = spec.loader
        self.sequel = sequel

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self.spec.loader = module.__loader__ = self.loader
        self.loader.exec_module(module)
        self.sequel(sys.modules.get(self.spec.name, module))


_finder = _Finder()


def _finder_code() -> list[CodeType]:
    """The code that runs at each of the program's imports, which other translators must leave alone."""
    outer = [_Finder.find_spec.__code__, *overlay.hook_code()]
    return outer + [constant for code in outer for constant in code.co_consts if isinstance(constant, CodeType)]


def hide_from_dynamo() -> None:
    """Keeps Dynamo, which the program has imported, from compiling the import hook."""
    for code in _finder_code():
        sys.modules["torch._dynamo.eval_frame"].skip_code(code)


def hide_from_paddle(folder: str) -> None:
    """Keeps Paddle SOT from translating the import hook, or the caller's own code in `folder`."""
    files = {code.co_filename for code in _finder_code()}
    sys.modules["paddle"].framework.core.eval_frame_skip_file_prefix((*files, folder))


def when_found(wants: Callable[[str], bool], change: Callable[[Spec], None]) -> None:
    """Calls `change` on the spec of each module whose name `wants` accepts, before it is loaded."""
    _finder.parties.append((wants, change))
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    """Calls `action` on a module once it has run, or at once if it already has."""

    def add_sequel(spec: Any) -> None:
        if spec.loader is not None:
            spec.loader = _LoaderWithSequel(spec, action)

    if name in sys.modules:
        action(sys.modules[name])
    else:
        when_found(name.__eq__, add_sequel)
