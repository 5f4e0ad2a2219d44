"""The `schedule` section of a study."""

from pydantic import Field

from recsys.options import Options


class Schedule(Options):
    """When `recsys serve` runs the study. A change takes effect when it is restarted."""

    cron: str = Field("0 3 * * *", max_length=200)
    """Minute, hour, day of the month, month and day of the week."""
    timezone: str | None = Field(None, max_length=100)
    """The zone of that clock, such as Europe/Paris. Empty: the source's."""
