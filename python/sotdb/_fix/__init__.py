"""From a cause to a patch that was tried. debugger/cli/fix.c runs the program, and debugger/reports/ shows the outcome.

A *remedy* is a row of a table: a kind of edit, with the conditions under which the edit keeps what the program
computes. A *site* is a cause's line, with the values that the line saw. A remedy looks at a site, and makes a
*proposal* or says why it is unfit.

    source      a file's text and tree, and edits of its spans
    patches     the files as edited so far, their diff, and where their lines came from
    flow        where a function binds and reads its names
    site        what a remedy is given, and what it gives back
    operations  what is known of array operations: shapes, failures and gradients
    comparison  runs old and new code on copies of the real values
    conditions  a branch's test, as one array
    selection   a branch's arms, and the code that chooses between them
    uses        follows a Python number to the arrays that it meets
    remedies/   the table, and a module for each family
    probe       runs inside the program, and visits the sites with their values
    runs        what one run of the program showed
    rows        one cause, through all the runs
    search      proposes, tries, keeps or drops, and repeats
    prompt      the `fix` command
"""
