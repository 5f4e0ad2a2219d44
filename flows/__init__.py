"""The wiring of the tasks, and the command line."""
