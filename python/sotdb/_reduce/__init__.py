"""`sotdb reduce`: turns a cause into a small script that needs only the framework. debugger/cli/reduce.c drives it.

The program runs twice. The first run finds the cause. In the second, compiled calls run as plain Python, and several
*parts* of them are recorded, from the cause's statement alone up to the whole call. Each part becomes a *draft*: a
script with the lines that ran, the attributes that they name, and seeded arrays. The first draft that shows the cause
is shrunk.

    frameworks  what a script may import, and how each translator's calls are met and made
    snapshot    the program's objects as a call finds them
    recorder    the second run
    sources     the lines of a function that ran
    parts       what that run hands on
    script      writes a draft; with `definitions`, `objects` and `arrays`
    tidy        the shrinking that needs no trial, and the layout of the result
    judge       tries a script in a fork, and at last in a fresh process
"""
