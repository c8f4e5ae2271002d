"""IPython and Jupyter: the `%%sotdb` magic, and a prompt that goes through the kernel's input, as pdb's does."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

from IPython import get_ipython
from IPython.core.error import StdinNotImplementedError, UsageError
from IPython.display import display

from sotdb import _compiled, _core, _report


class Quit(BaseException):
    """Ends a cell after `quit`. For SystemExit, IPython would warn and say how to exit the kernel."""

    def _render_traceback_(self) -> list[str]:
        return ["sotdb: 'quit' ended this cell."]


def end_cell() -> NoReturn:
    raise Quit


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


@contextlib.contextmanager
def _numbering_cells(compiler: Any, number: int) -> Iterator[None]:
    """IPython would give the body of a magic's cell the number of the next cell."""
    cache = compiler.cache
    compiler.cache = lambda code, _=0, raw_code=None: cache(code, number, raw_code)
    try:
        yield
    finally:
        compiler.cache = cache


def register_magic(shell: Any) -> None:
    def sotdb(line: str, cell: str) -> None:
        """Run the cell with empty caches, and show sotdb's page for what it compiled.

        `%%sotdb NAME` also keeps the report in that variable.
        """
        name = line.strip()
        if name and not name.isidentifier():
            raise UsageError(f"%%sotdb takes the name of a variable for its report, not {name!r}")
        _compiled.drop_graphs()
        number = getattr(shell.displayhook.exec_result, "execution_count", shell.execution_count)
        # The comment keeps the lines at their numbers, but another cell magic must come first.
        body = cell if cell.lstrip().startswith("%%") else f"# %%sotdb\n{cell}"
        with _numbering_cells(shell.compile, number), _report.watch(f"In[{number}]") as report:
            outcome = shell.run_cell(body)
        if name:
            shell.user_ns[name] = report
        display(report)
        if error := outcome.error_before_exec or outcome.error_in_exec:
            vars(error)["_render_traceback_"] = list  # It has been shown, and must still stop "Run All".
            raise error

    shell.register_magic_function(sotdb, "cell")
