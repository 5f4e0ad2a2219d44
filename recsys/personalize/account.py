"""The account says where a study uses Amazon Personalize, and how much it may spend."""

from pydantic import Field

from recsys.config.options import Options


class Account(Options):
    """Where Amazon Personalize runs. Credentials come from the usual places of AWS's tools."""

    bucket: str | None = Field(None, pattern=r"^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$")
    """The name of an S3 bucket in the same region."""
    prefix: str = Field("recsys", pattern=r"^[\w.-]+(/[\w.-]+)*$", max_length=80)
    """The folder in the bucket for uploads and batch output."""
    role_arn: str | None = Field(None, pattern=r"^arn:[a-z-]+:iam::\d{12}:role/[\w+=,.@/-]+$")
    """The role with which the service reads and writes the bucket."""
    region: str | None = Field(None, pattern=r"^[a-z]+(-[a-z]+)+-\d+$")
    """Such as eu-west-1. Empty: that of the AWS profile or environment."""
    max_trainings: int | None = Field(None, ge=0, le=1000)
    """How many trainings each run may pay for without asking. Empty: none."""
    group_quota: int = Field(5, ge=1, le=1000)
    """How many dataset groups the account may have in the region, other people's included."""
    spare_users: int = Field(10_000, ge=0, le=10_000_000)
    """Lists are also bought for this many recent users who are not tested, so that another
    window at the same pivot needs no new training."""
    poll_seconds: float = Field(30, ge=0.001, le=3600)
    """The wait between two looks at a resource, and the longest after a throttled request."""
    timeout_hours: float = Field(24, gt=0, le=720)
    """The longest wait for any one resource."""
