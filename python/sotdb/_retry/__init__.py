"""`retry`: loads the user's edits into the running program, and translates the stopped call again as a trial run.

edits       finds the changed files, and puts their new code in place or takes it back
plan        compares two texts of a module, and refuses what cannot be loaded
trial       the trial run, as a translator needs it
native      the stopped call under sotdb's translator
frameworks  what the other two share: `dynamo` and `paddle` set the stopped translation aside, and begin another
"""
