"""The array libraries, as the debugger knows them: one module and one row for each. None imports its library.

The translator's side of each is its table in translator/libraries/.
"""

from sotdb._libraries import numpy, paddle, torch
from sotdb._libraries.table import LIBRARIES, library_of, unobserved

__all__ = ["LIBRARIES", "library_of", "unobserved"]

LIBRARIES.update((library.name, library) for library in (numpy.LIBRARY, torch.LIBRARY, paddle.LIBRARY))
