"""Forecasts what a framework's translator would do with a call that the executor runs under `--native`.

debugger/targets/forecast/ follows the call. Each framework has a table of rules here, a subclass of `Forecast`.
"""

import functools
import importlib
from collections.abc import Callable

from sotdb._forecast.forecast import Forecast
from sotdb._native.options import Options

# By the name of the translator's adapter: the module whose `Table` forecasts it.
TABLES = {"dynamo": "sotdb._forecast.dynamo", "paddle": "sotdb._forecast.paddle"}


@functools.cache
def table_for(translator: str) -> Callable[[Options], Forecast] | None:
    return importlib.import_module(TABLES[translator]).Table if translator in TABLES else None


def begin(options: Options) -> Forecast | None:
    """The forecast of a call that is about to start."""
    table = table_for(options.translator)
    return table(options) if table else None
