"""IPython and Jupyter: the `%%sotdb` magic, and a prompt that goes through the kernel's input, as pdb's does."""

import sys
from typing import Any

from IPython import get_ipython
from IPython.core.error import StdinNotImplementedError, UsageError
from IPython.display import display

from sotdb import _compiled, _core, _report


def _write(text: str, is_error: bool) -> None:
    print(text, end="", file=sys.stderr if is_error else sys.stdout, flush=True)


def _ask(prompt: str) -> str | None:
    try:
        return input(prompt)
    except StdinNotImplementedError:
        _write("sotdb: this notebook cannot ask for input, so the program runs on.\n", True)
        return None


def _name_of_cell(file: str) -> str | None:
    """As "In[3]". A cell's code has the name of a temporary file that does not exist."""
    label = get_ipython().compile.format_code_name(file)
    return str(label[1]) if label else None


def join_kernel() -> None:
    """A kernel's own standard streams belong to whoever started Jupyter."""
    _core.join_notebook(_write, _ask, _name_of_cell)


def register_magic(shell: Any) -> None:
    def sotdb(line: str, cell: str) -> None:
        """Run the cell with empty caches, and show sotdb's page for what it compiled.

        `%%sotdb NAME` also keeps the report in that variable.
        """
        name = line.strip()
        if name and not name.isidentifier():
            raise UsageError(f"%%sotdb takes the name of a variable for its report, not {name!r}")
        _compiled.drop_graphs()
        with _report.watch("cell") as report:
            outcome = shell.run_cell(f"# %%sotdb\n{cell}")  # The comment keeps the lines at their numbers.
        if name:
            shell.user_ns[name] = report
        display(report)
        if error := outcome.error_before_exec or outcome.error_in_exec:
            vars(error)["_render_traceback_"] = list  # It has been shown, and must still stop "Run All".
            raise error

    shell.register_magic_function(sotdb, "cell")
