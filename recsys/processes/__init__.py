"""This package runs work in a child process that outlives neither its caller nor its limits.

Both a user's model and a scheduled night run in this way:

    caller, with a `Supervisor` ---- lifeline ---- keeper ---- child ---- whatever the child starts

The lifeline is a pair of sockets. It closes when the supervisor stops the work or the caller dies,
even by SIGKILL. The keeper then ends every process below it, and reports how the child ended.
"""
