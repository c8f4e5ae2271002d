"""release.py FOLDER: builds the source archive, and from it a wheel that carries its C libraries and their licences.

The wheel serves this version of Python, on any Linux whose C library is at least as new as this machine's.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run_module(*arguments: str | Path) -> None:
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # auditwheel runs patchelf.
    subprocess.run([sys.executable, "-m", *arguments], check=True, env=os.environ | {"PATH": path})


def licence_of(library: Path) -> Path:
    """The copyright file of the Debian package from which auditwheel took a library."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.so)", "", library.name)
    owners = ""
    if shutil.which("dpkg-query"):
        owners = subprocess.run(["dpkg-query", "--search", f"*/{name}"], capture_output=True, text=True).stdout
    licence = Path("/usr/share/doc", owners.partition(":")[0], "copyright")
    if not licence.is_file():
        sys.exit(f"release: no Debian package has the licence of {name}, without which it must not be passed on")
    return licence


def release(folder: Path, work: Path) -> None:
    run_module("build", "--outdir", work, ROOT)
    run_module("auditwheel", "repair", "--wheel-dir", work / "repaired", *work.glob("*.whl"))
    run_module("wheel", "unpack", "--dest", work / "unpacked", *work.glob("repaired/*.whl"))
    [unpacked] = (work / "unpacked").iterdir()
    [licences] = unpacked.glob("*.dist-info/licenses")
    for licence in map(licence_of, unpacked.glob("sotdb.libs/*")):
        shutil.copy(licence, licences / f"{licence.parent.name}.txt")
    folder.mkdir(parents=True, exist_ok=True)
    run_module("wheel", "pack", "--dest-dir", folder, unpacked)
    shutil.copy(*work.glob("*.tar.gz"), folder)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        release(Path(sys.argv[1]), Path(scratch))
