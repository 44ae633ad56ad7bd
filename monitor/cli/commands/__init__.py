"""Each command's options and help.

A command imports what it needs when it runs, so that --help does not wait for pandas.
"""
