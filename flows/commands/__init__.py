"""One file for each command. Heavy imports stay inside the functions, so `--help` is quick."""
