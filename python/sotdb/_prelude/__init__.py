"""Python versions of the parts of CPython that call back into Python.

The executor cannot record beneath a C frame, so it inlines these instead. Their frames are hidden from backtraces,
stepping and tracebacks. A function that does the work of a builtin takes that builtin first, then its arguments; the
table in vm/protocol/builtin_table.c says which is whose. Nothing here may keep state between calls.
"""

# C finds everything here, by name.
# ruff: noqa: F403
from sotdb._prelude.attributes import *
from sotdb._prelude.base import *
from sotdb._prelude.calls import *
from sotdb._prelude.containers import *
from sotdb._prelude.exceptions import *
from sotdb._prelude.iteration import *
from sotdb._prelude.iterators import *
from sotdb._prelude.libraries import *
from sotdb._prelude.operators import *
from sotdb._prelude.patterns import *
from sotdb._prelude.text import *
