"""What the writer of a recording asks of Python: its settings, and the facts of the process."""

import itertools
import json
import os
import re
import sys
import zlib  # noqa: F401 (The C code uses the marked imports, and must not import in the middle of a translation.)

from sotdb import _hints  # noqa: F401
from sotdb._core import VERSION, CommandError, mask_arguments
from sotdb._debugger import arrays, opcode_operands, safe_repr  # noqa: F401
from sotdb._trace import recording_exit  # noqa: F401

UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
OWNER_ONLY = 0o700
PACKAGES = ("numpy", "torch", "paddle", "transformers")


def _size(variable: str, default: str, least: str, most: str) -> int:
    def parse(text: str) -> int:
        found = re.fullmatch(r"\s*([0-9]{1,20})\s*([kmgt]?)(?:i?b)?\s*", text.lower())
        return int(found[1]) * UNITS[found[2]] if found else 0

    text = os.environ.get(variable) or default
    if not parse(least) <= parse(text) <= parse(most):
        raise CommandError(
            f"{variable} must be a size from {least} to {most}, such as {default}, and not {text[:40]!r}"
        )
    return parse(text)


def prepare(folder: str) -> tuple[str, int, int, bool]:
    """Makes the folder, and has the processes that this one starts record there too."""
    path = os.path.abspath(folder)
    slice_size = _size("SOTDB_RECORD_SLICE", "16M", "4K", "1G")
    limit = _size("SOTDB_RECORD_LIMIT", "1G", "64K", "1024T")
    try:
        os.makedirs(path, OWNER_ONLY, exist_ok=True)
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise CommandError(f"cannot record in {folder}: {cause}") from None
    if not os.access(path, os.W_OK | os.X_OK):
        raise CommandError(f"cannot record in {folder}: it cannot be written to")
    os.environ["SOTDB_RECORD"] = path
    return path, slice_size, limit, os.environ.get("SOTDB_RECORD_NAN", "") not in ("", "0")


def _number_in(*variables: str) -> int | None:
    texts = (os.environ.get(variable, "") for variable in variables)
    return next((int(text) for text in texts if re.fullmatch("[0-9]{1,9}", text)), None)


def begin_stream(recording: str) -> tuple[str, str]:
    """Makes a folder that no other process has, and gives it with the facts of this one as JSON."""
    system = os.uname()
    rank = _number_in("RANK", "PADDLE_TRAINER_ID", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
    host = re.sub(r"[^A-Za-z0-9.]", "_", system.nodename)[:64]
    name = f"{'' if rank is None else f'rank{rank}-'}{host}-{os.getpid()}"
    for attempt in itertools.count(1):
        folder = os.path.join(recording, name + f"-{attempt}" * (attempt > 1))
        try:
            os.makedirs(folder, OWNER_ONLY)
            break
        except FileExistsError:
            continue
    versions = {name: getattr(sys.modules.get(name), "__dict__", {}).get("__version__") for name in PACKAGES}
    facts = {
        "sotdb": VERSION,
        "python": sys.version.split()[0],
        "platform": f"{system.sysname} {system.release} {system.machine}",
        "host": system.nodename,
        "pid": os.getpid(),
        "rank": rank,
        "world_size": _number_in("WORLD_SIZE", "PADDLE_TRAINERS_NUM", "OMPI_COMM_WORLD_SIZE", "SLURM_NTASKS"),
        "argv": [word[:200] for word in mask_arguments([str(word) for word in sys.argv])[:40]],
        "masked": True,
        "folder": os.path.realpath("/proc/self/cwd") if os.path.exists("/proc/self/cwd") else None,
        "packages": {name: str(version) for name, version in versions.items() if version is not None},
    }
    return folder, json.dumps(facts)
