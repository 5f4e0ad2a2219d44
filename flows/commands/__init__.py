"""Each command of `recsys` has a file of its name here, and `main` lists them.

A command imports its libraries inside its function, so that `recsys --help` stays quick.
"""
