"""Writes a first config from a user's tables (`init`), and tests a config against them (`check`).

`init` has three parts. guessing/ turns a sample of rows into guesses with their evidence.
interview.py puts them to the user in order, through the modules of questions. draft.py writes the
answers as YAML. judging.py has what both commands say of a trial's figures.
"""
