"""The three flows. The command line is in `commands`, and what they run on in `server`."""

from flows.server.internals import log_errors_as_messages

log_errors_as_messages()
