# sotdb fuzz, format 1. `sotdb fuzz FILE` checks it again.
from sotdb import capture
observe = print
x, y, X, ts, TS = 1, 1, 1, 1, 1
n, m, N, M, r, R, s, S = 1, 3, 2, 7, 1, 1, 1, 1
a, b, A, B = 1, 1, 1, 1
xs, ys, XS, d, D = 1, 4, 2, {'k': 1, 'j': 2}, 1
def entry(x, y, n, m, r, s, a, b, xs, ys, d, ts):
    for i in map(len, d):
        d['k'] = d.pop('k')
_entry = capture(entry)
def call():
    try:
        observe(_entry(x, y, n, m, r, s, a, b, xs, ys, d, ts))
    except Exception as error:
        1
call()
call()
call()
