"""`--patch FILE`: runs the program as if a unified diff were applied, with nothing changed on disk."""

import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator
from types import ModuleType

from sotdb._core import CommandError
from sotdb._patch import children, diff, overlay

diff_paths: list[str] = []  # As the command line gives them.
take_option = diff_paths.append


def _has_prefixes(part: diff.FileDiff) -> bool:
    """Whether the first folder of each name only tells the two sides apart, as `a/` and `b/` do."""
    folders = [name.partition("/")[0] for name in (part.old_name, part.new_name) if name is not None]
    return folders[0] != folders[1] if len(folders) == 2 else folders in (["a"], ["b"]) or not os.path.isdir(folders[0])


def _places(part: diff.FileDiff, name: str) -> Iterator[str]:
    """Where a file that a diff names may be: in the current folder, as for `patch -p1` or `-p0`; then in a package,
    whose own repository may have it under `src/`; then on `sys.path`.
    """
    names = [name.partition("/")[2] or name, name] if _has_prefixes(part) and not os.path.isabs(name) else [name]
    yield from names
    parts = names[0].split("/")
    for start, package in enumerate(parts[:-1][:2]):
        try:
            spec = importlib.util.find_spec(package) if package.isidentifier() else None
        except (ImportError, ValueError):
            continue
        for folder in (spec.submodule_search_locations or ()) if spec else ():
            yield os.path.join(folder, *parts[start + 1 :])
    for folder in sys.path:
        yield os.path.join(folder, names[0])


def _locate(part: diff.FileDiff, names: list[str]) -> str:
    places = [os.path.realpath(place) for name in names for place in _places(part, name)]
    if part.old_name is None:
        found = next((place for place in places if os.path.isdir(os.path.dirname(place))), places[0])
        if os.path.exists(found):
            raise CommandError(f"{part.place}: the diff makes {found}, which exists already")
        return found
    for place in places:
        if os.path.isfile(place) or place in overlay.changes:
            return place
    raise CommandError(
        f"{part.place}: {next(_places(part, names[0]))} is neither in this folder nor in an installed package"
    )


def _add(diff_path: str) -> None:
    try:
        with open(diff_path, "rb") as file:
            parts = diff.parse(file.read(), diff_path)
    except OSError as error:
        raise CommandError(f"cannot read {diff_path}: {error.strerror}") from None
    for part in parts:
        names = [name for name in (part.old_name, part.new_name) if name is not None and "\0" not in name]
        if not names:
            raise CommandError(f"{part.place}: this part of the diff names no file")
        sources = [name for name in names if name.endswith(".py")]
        if sources or any(_is_script(place) for name in names for place in _places(part, name)):
            overlay.changes.setdefault(_locate(part, sources or names), []).append(part)
        else:
            print(f"sotdb: {part.place}: {names[-1]!r} is not Python source, and is not patched", file=sys.stderr)


def _is_script(path: str) -> bool:
    return os.path.realpath(path) == os.path.realpath(sys.argv[0])


def _check(path: str) -> None:
    """Refuses now what is sure to fail, rather than after a long run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(overlay.read(path), path, "exec", dont_inherit=True)
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        place = f"{path}:{getattr(error, 'lineno', None) or 1}"
        raise CommandError(f"with the patch, {place} has a syntax error: {getattr(error, 'msg', error)}") from None


def _loaded_without_patch() -> list[str]:
    if not overlay.changes:
        return []
    files = (vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is ModuleType)
    names = {os.path.basename(path) for path in overlay.changes}
    loaded = {os.path.realpath(file) for file in files if isinstance(file, str) and os.path.basename(file) in names}
    return sorted(loaded & (overlay.changes.keys() - overlay.served))


def install() -> None:
    """Applies the diffs in order, in place of any patch that this process inherited. `sys.path` and `sys.argv` must be
    the program's by now.
    """
    if not diff_paths:
        return
    overlay.changes.clear()
    for diff_path in diff_paths:
        _add(diff_path)
    for path in overlay.changes:
        _check(path)
    for path in _loaded_without_patch():
        raise CommandError(f"{path} cannot be patched, since it is loaded before the program starts")
    children.pass_on()
    overlay.install()


def problems() -> list[str]:
    """What to tell the user once the program has ended."""
    return [f"--patch: {path} ran unpatched, since it has a loader of its own" for path in _loaded_without_patch()]
