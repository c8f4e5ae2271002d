# sotdb fuzz, format 1. `sotdb fuzz FILE` checks it again.
from sotdb import capture
observe = print
import numpy as xp
def entry(x):
    return x * N
_entry = capture(entry)
for N in (2, 3):
    observe(_entry(xp.ones(2)))
