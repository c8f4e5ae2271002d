"""Imports logs as a user does, and reduces the rows of a report to what tests compare."""

import json
from pathlib import Path

from support.debugging import ROOT, sotdb

HERE = ROOT / "tests" / "integration" / "debugger" / "triage"
LOGS, PROGRAMS, FIXTURES = HERE / "logs", HERE / "programs", HERE / "fixtures"


class Store:
    """The default store of a folder, in which the commands run."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.path = self.folder / "sotdb.db"

    def run(self, *arguments, status=0, **options):
        run = sotdb("triage", *arguments, cwd=self.folder, **options)
        assert run.returncode == status, run.stdout + run.stderr
        return run

    def add(self, files, *arguments):
        """Writes files, given as name -> text or bytes, and imports them."""
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.run("import", *arguments, *files)

    def report(self, *arguments):
        return json.loads(self.run(*(arguments or ["list"]), "--format", "json").stdout)

    def causes(self, *filters):
        return self.report("list", *filters)["causes"]

    def by_run(self):
        """Each run's set of signatures."""
        report = self.report()
        runs = {name: set() for name in report["runs"]}
        for row in report["causes"]:
            for name in row["runs"]:
                runs[name].add(row["signature"])
        return runs


def log(name):
    return (LOGS / f"{name}.log").read_bytes()


def place(row):
    return f"{Path(row['file']).name}:{row['line']} {row['function']}" if row["file"] else None


def brief(rows):
    """A sorted list of (event, reason, {place: count}, the reasons of its consequences)."""
    briefs = [
        (
            row["event"],
            row["reason"],
            {place(each): each["count"] for each in row["places"]},
            [each["reason"] for each in row["consequences"]],
        )
        for row in rows
    ]
    assert [sum(each[2].values()) for each in briefs] == [row["count"] for row in rows]
    return sorted(briefs, key=str)


def break_record(file="/srv/model.py", line=6, function="forward", statement="print(x)", kind="Odd call", rank=None):
    """A break as TORCH_LOGS has it."""
    prefix = "" if rank is None else f"[rank{rank}]:"
    prefix += "V0301 10:00:00.000000 77 torch/_dynamo/symbolic_convert.py:1] [0/0] [__graph_breaks] "
    lines = [f"Graph break in user code at {file}:{line}", f"Graph Break Reason: {kind}", "  Explanation: because"]
    if statement:
        lines += ["User code traceback:", f'  File "{file}", line {line}, in {function}', f"    {statement}"]
    return "".join(f"{prefix}{text}\n" for text in lines)


def traceback(message, file="/srv/model.py", line=6, function="forward", statement="work()"):
    frame = f'  File "{file}", line {line}, in {function}\n    {statement}\n'
    return f"Traceback (most recent call last):\n{frame}{message}\n"
