"""Failures that are shown as a message, never as a traceback."""

from pathlib import Path

NO_AWS_CREDENTIALS = (
    "no AWS credentials were found. Run `aws configure` or `aws sso login`, or set "
    "AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
)


class RecsysError(Exception):
    """A failure whose message names the place, the cause and the cure."""

    exit_status = 1
    run: Path | None = None
    """The folder of the run that was written all the same."""

    def after(self, run: Path) -> "RecsysError":
        self.run = run
        return self


class InputError(RecsysError):
    """The user's files or options cannot be used. Trying again would not help."""

    exit_status = 2


class ModelError(RecsysError):
    """One model raised or returned nonsense. The other models go on."""


class TransientError(RecsysError):
    """A fault that may be gone on the next try, such as a source that does not answer."""


class GateError(RecsysError):
    """The run is complete, and a gate failed."""

    exit_status = 3


def needs_extra(feature: str, extra: str) -> str:
    """The message for an optional library that is not installed."""
    return (
        f"{feature} needs the `{extra}` extra. In the clone of recsys, run "
        f'`uv sync --extra {extra}` or `pip install ".[{extra}]"`.'
    )
