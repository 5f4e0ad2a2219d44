"""These failures are shown as a message, never as a traceback.

A model's own environment imports this module too, so it has to run on Python 3.9.
"""

from __future__ import annotations

from pathlib import Path

NO_AWS_CREDENTIALS = (
    "no AWS credentials were found. Run `aws configure` or `aws sso login`, or set "
    "AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
)


class RecsysError(Exception):
    """The message of such a failure names the place, the cause and the cure."""

    exit_status = 1
    run: Path | None = None
    """The folder of the run that was written all the same."""

    def after(self, run: Path) -> RecsysError:
        """Note the folder of the run that was written despite this failure."""
        self.run = run
        return self


class InputError(RecsysError):
    """The user's files or options cannot be used. Trying again would not help."""

    exit_status = 2


class ModelError(RecsysError):
    """One model raised or returned nonsense. The other models go on."""


class TransientError(RecsysError):
    """The fault may be gone on the next try, as when a source does not answer."""


class GateError(RecsysError):
    """The run is complete, and a gate failed."""

    exit_status = 3


def needs_extra(feature: str, extra: str) -> str:
    """Return the message for an optional library that is not installed."""
    return (
        f"{feature} needs the `{extra}` extra. In the clone of recsys, run "
        f'`uv sync --extra {extra}` or `pip install ".[{extra}]"`.'
    )
