"""Sets the process up as `python SCRIPT` would, and carries out `--capture`.

A function is captured by compiling its file with one more decorator on its `def`, innermost and on the same line. So
the function is captured before anything can take a reference to it, and no line number or offset in it changes.
"""

import ast
import builtins
import difflib
import importlib.machinery
import importlib.util
import os
import runpy
import sys
import types
import zipimport
from collections.abc import Iterator
from typing import Any

from sotdb import _archives, _imports, _native, _patch
from sotdb._core import CommandError, capture
from sotdb._patch import overlay

Definition = ast.FunctionDef | ast.AsyncFunctionDef


def _definitions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, Definition]]:
    """Each `def` beneath a node, with its qualified name less any `<locals>`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Definition):
            yield prefix + child.name, child
        if isinstance(child, Definition | ast.ClassDef):
            yield from _definitions(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from _definitions(child, prefix)


class Capture:
    """One `--capture OWNER:QUALNAME`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.owner, _, name = text.rpartition(":")
        self.name = name.replace("<locals>.", "")
        if not self.owner or not all(part.isidentifier() for part in self.name.split(".")):
            raise CommandError(f"--capture needs FILE:QUALNAME or MODULE:QUALNAME, not '{text}'")
        self.is_file = self.owner.endswith(".py") or not all(part.isidentifier() for part in self.owner.split("."))
        self.real_path = os.path.realpath(self.owner)
        self.problem: str | None = f"the program did not import {self.owner}"

    def may_be_module(self, module: str) -> bool:
        if not self.is_file:
            return module == self.owner
        stems = [os.path.splitext(path.removesuffix("/__init__.py"))[0] for path in (self.owner, self.real_path)]
        return module.rpartition(".")[2] in map(os.path.basename, stems)

    def is_in(self, path: str, modules: tuple[str, ...]) -> bool:
        if not self.is_file:
            return self.owner in modules
        return os.path.realpath(path) == self.real_path or path.endswith("/" + os.path.normpath(self.owner))

    def find(self, tree: ast.AST) -> list[Definition]:
        definitions = list(_definitions(tree))
        found = [node for name, node in definitions if name == self.name]
        found = found or [node for name, node in definitions if name.endswith("." + self.name)]
        self.problem = None
        if not found:
            names = [name for name, _ in definitions]
            methods = [name for name in names if name in (f"{self.name}.forward", f"{self.name}.__call__")]
            close = methods or difflib.get_close_matches(self.name, names, 1)
            self.problem = f"{self.owner} defines no function '{self.name}'"
            self.problem += f"; did you mean '{close[0]}'?" if close else ""
        return found

    def replace_attribute(self, module: types.ModuleType) -> None:
        """Captures a name that its module re-exports or assigns, or whose module was loaded before the program ran."""
        *path, last = self.name.split(".")
        owner: Any = module
        for part in path:
            owner = getattr(owner, part, None)
        value = getattr(owner, last, None)
        if self.problem is None or not callable(value) or isinstance(value, type):
            return
        stored = next((vars(kind)[last] for kind in getattr(owner, "__mro__", ()) if last in vars(kind)), value)
        is_wrapped = isinstance(stored, staticmethod | classmethod)
        setattr(owner, last, type(stored)(capture(stored.__func__)) if is_wrapped else capture(value))
        self.problem = None

    def check(self) -> None:
        if self.problem is not None:
            raise CommandError(f"--capture {self.text}: {self.problem}")


_captures: list[Capture] = []


def _compile(source: bytes, path: str, captures: list[Capture]) -> types.CodeType:
    if not captures:
        return compile(source, path, "exec", dont_inherit=True)
    tree = ast.parse(source, path)
    for definition in dict.fromkeys(node for wanted in captures for node in wanted.find(tree)):
        decorator = ast.parse("__import__('sotdb').capture", mode="eval").body
        for node in ast.walk(decorator):
            ast.copy_location(node, definition)
        definition.decorator_list.append(decorator)
    return compile(tree, path, "exec", dont_inherit=True)


class _CapturingLoader(importlib.machinery.SourceFileLoader):
    """A loader that adds the decorators. It neither reads nor writes cached bytecode, which must stay that of the
    unedited file.
    """

    captures: list[Capture]

    def get_code(self, fullname: str) -> types.CodeType:
        return _compile(overlay.read_to_run(self.path), self.path, self.captures)


class _CapturingZipLoader(zipimport.zipimporter):
    captures: list[Capture]

    def get_code(self, fullname: str) -> types.CodeType:
        path = self.get_filename(fullname)
        return _compile(self.get_data(path), path, self.captures)


def _load_with_captures(spec: _imports.Spec) -> None:
    path = spec.origin or ""
    captures = [wanted for wanted in _captures if wanted.is_in(path, (spec.name,))]
    if captures and path.endswith(".py") and type(spec.loader) is importlib.machinery.SourceFileLoader:
        spec.loader = loader = _CapturingLoader(spec.name, path)
        loader.captures = captures
    elif captures and path.endswith(".py") and isinstance(spec.loader, zipimport.zipimporter):
        spec.loader = zip_loader = _CapturingZipLoader(os.path.join(spec.loader.archive, spec.loader.prefix))
        zip_loader.captures = captures


def _locate(module: str) -> _imports.Spec | None:
    """Finds a module without importing the packages above it, which would run them before the first prompt."""
    first, *rest = module.split(".")
    try:
        spec = importlib.util.find_spec(first)
    except (ImportError, ValueError):
        return None
    for part in rest:
        folders = list(spec.submodule_search_locations or ()) if spec else []
        spec = importlib.machinery.PathFinder.find_spec(part, folders) if folders else None
    return spec


def _read(path: str) -> bytes:
    try:
        return overlay.read_to_run(path)
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None


def _prepare_script(script: str, main: types.ModuleType) -> tuple[types.CodeType, str]:
    source = _read(script)
    path = os.path.abspath(script)
    captures = _captures_in_main(path)
    code = _compile(source, path, captures)
    for wanted in captures:
        wanted.check()
    vars(main).update(__file__=path, __cached__=None, __loader__=importlib.machinery.SourceFileLoader("__main__", path))
    return code, path


def _prepare_application(location: str) -> tuple[None, str | None]:
    """Prepares to run the `__main__` module of a zip archive or a folder."""
    path = os.path.abspath(location)
    spec = importlib.machinery.PathFinder.find_spec("__main__", [path])
    if spec is None:
        raise CommandError(f"{location} has no __main__.py to run")
    sys.path[: 0 if sys.flags.safe_path else 1] = [path]
    return None, spec.origin


def _prepare_module(module: str) -> tuple[None, str | None]:
    spec = _locate(module)
    if spec is None and _locate(module.partition(".")[0]) is None:
        raise CommandError(f"there is no module named '{module}'")
    if spec is not None and spec.submodule_search_locations:
        module += ".__main__"
        spec = _locate(module)
    for wanted in _captures:
        wanted.owner = module if wanted.owner == "__main__" else wanted.owner
    return None, spec.origin if spec and spec.has_location else None


def _arrange(wanted: Capture) -> None:
    """Refuses now what is sure to be a mistake, rather than after a long run."""
    if wanted.problem is None:
        return
    if not wanted.is_file:
        _imports.when_imported(wanted.owner, wanted.replace_attribute)
    elif os.path.isfile(wanted.owner):
        unmet = wanted.problem
        try:
            wanted.find(ast.parse(_read(wanted.owner)))
        except SyntaxError as error:
            wanted.problem = f"line {error.lineno}: SyntaxError: {error.msg}"
        wanted.check()
        wanted.problem = unmet


def _watch_imports() -> None:
    if _captures:
        _imports.when_found(lambda name: any(wanted.may_be_module(name) for wanted in _captures), _load_with_captures)


def _captures_in_main(path: str) -> list[Capture]:
    names = ("__main__", os.path.basename(path).removesuffix(".py"))
    return [wanted for wanted in _captures if wanted.is_in(path, names)]


def prepare_member(captures: list[str], native: bool) -> list[str]:
    """Carries out the options in a new interpreter that the program started. Returns what will go unseen."""
    _captures.extend(map(Capture, dict.fromkeys(captures)))
    _watch_imports()
    for wanted in _captures:
        if not wanted.is_file:
            _imports.when_imported(wanted.owner, wanted.replace_attribute)
    if _captures:  # A spawned worker loads the program's script with runpy.run_path.
        vars(runpy)["compile"] = lambda source, path, mode: _compile(source, path, _captures_in_main(path))
    if native:
        _native.install()
    script = sys.argv[0] if sys.argv and os.path.isfile(sys.argv[0]) else None
    missed = _captures_in_main(os.path.abspath(script)) if script else []
    return [f"--capture {wanted.text}, in a child process that runs that file as its script" for wanted in missed]


def prepare(
    module: str | None, arguments: list[str], captures: list[str] | None, native: bool
) -> tuple[types.CodeType | None, str | None]:
    """Returns the script's code (None for a module or an application) and the path of the main file, if it has one."""
    if module is None and not arguments:
        raise CommandError("name a script, or a module with -m")
    _captures.extend(map(Capture, dict.fromkeys(captures or ())))
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if module is not None else os.path.dirname(os.path.realpath(arguments[0]))
    sys.argv[:] = arguments if module is None else ["-m", *arguments]
    _patch.install()
    main = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    prepared: tuple[types.CodeType | None, str | None]
    if module is not None:
        prepared = _prepare_module(module)
    elif os.path.isdir(arguments[0]) or _archives.is_archive(arguments[0]):
        prepared = _prepare_application(arguments[0])
    else:
        prepared = _prepare_script(arguments[0], main)
    sys.modules["__main__"] = main
    _watch_imports()
    for wanted in _captures:
        _arrange(wanted)
    if native:
        _native.install()
    return prepared


def unmet_captures() -> list[str]:
    """What `--capture` and `--patch` asked for, and the run did not do."""
    unmet = [f"--capture {wanted.text}: {wanted.problem}" for wanted in _captures if wanted.problem is not None]
    return unmet + _patch.problems()
