"""This package has the three flows, the command line (`commands`) and their `server`."""

from flows.server.internals import log_errors_as_messages

log_errors_as_messages()
