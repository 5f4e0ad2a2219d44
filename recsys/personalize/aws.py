"""Requests to AWS go through this module, which also waits, retries and explains their errors.

A passing fault becomes a `TransientError`, which `Polling.retry` tries again. Any other answer
becomes an `AwsRefusal`, whose `code` a caller may choose to tolerate.
"""

import random
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from recsys.errors import NO_AWS_CREDENTIALS, InputError, ModelError, TransientError, needs_extra
from recsys.personalize.ledger import LedgerEntry

Value = TypeVar("Value")
TRIES = 10


class Interrupted(ModelError):
    """A wait raises this error when the run has been told to stop."""


@dataclass(frozen=True)
class Polling:
    """Every wait and retry goes through this object, so that another thread can end it."""

    poll_seconds: float
    timeout_hours: float
    stop: threading.Event = field(default_factory=threading.Event)
    """Once this is set, nothing more is created, and what exists is deleted."""
    abandon: threading.Event = field(default_factory=threading.Event)
    """Once this is set, not even the deletion is waited for."""

    def ignoring_stop(self) -> Self:
        """Return a copy whose waits go on after `stop`, and end only at `abandon`."""
        return replace(self, stop=self.abandon)

    def pause(self, seconds: float = 0) -> None:
        """Sleep, and raise `Interrupted` as soon as `stop` is set. With no time, only check."""
        if self.stop.wait(seconds):
            raise Interrupted("the run was interrupted.")

    def until(self, look: Callable[[], Value | None], what: str) -> Value:
        """Call `look` at each interval until it returns something true, and return that."""
        deadline = time.monotonic() + self.timeout_hours * 3600
        while not (found := look()):
            if time.monotonic() > deadline:
                raise ModelError(
                    f"gave up waiting for {what} after {self.timeout_hours:g} hours. "
                    "Raise personalize.timeout_hours if it needs longer."
                )
            self.pause(self.poll_seconds)
        return found

    def retry(self, attempt: Callable[[], Value]) -> Value:
        """Try again after transient faults, with waits that double up to the polling interval."""
        for tried in range(TRIES - 1):
            try:
                return attempt()
            except TransientError:
                self.pause(self.poll_seconds * min(1, 2**tried / 32) * random.uniform(0.5, 1))
        return attempt()


_THROTTLED = ("ThrottlingException", "TooManyRequestsException", "SlowDown", "RequestTimeout")
_POLICIES = "`recsys personalize policies` prints the permissions that are needed."
_SIGN_IN = "Renew your AWS credentials, then run again."
_CURES = {
    "AccessDenied": _POLICIES,
    "AccessDeniedException": _POLICIES,
    "403": f"Check your credentials. {_POLICIES}",
    "ExpiredToken": _SIGN_IN,
    "ExpiredTokenException": _SIGN_IN,
    "InvalidAccessKeyId": _SIGN_IN,
    "UnrecognizedClientException": _SIGN_IN,
    "LimitExceededException": "Delete what you no longer need, or ask AWS for a higher quota.",
}


class AwsRefusal(ModelError):
    """The service understood the request, and did not carry it out."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class AwsClients:
    """One region has three clients: `control` for resources, `runtime` for lists, and `s3`."""

    def __init__(self, region: str | None) -> None:
        try:
            import boto3
            from botocore.config import Config
        except ImportError:
            raise InputError(needs_extra("Amazon Personalize", "aws")) from None
        with explained("signing in"):
            session = boto3.Session(region_name=region)
            if session.get_credentials() is None:
                raise ModelError(NO_AWS_CREDENTIALS)
            if not session.region_name:
                raise ModelError("no AWS region is set. Set personalize.region.")
            # botocore would repeat a creation whose reply was lost. We look for it first.
            once = Config(retries={"total_max_attempts": 1})
            self.region: str = session.region_name
            self.control = session.client("personalize", config=once)
            self.runtime = session.client("personalize-runtime", config=once)
            self.s3 = session.client("s3", config=once)


@contextmanager
def tolerating(*codes: str) -> Iterator[None]:
    """Leave the block quietly if AWS refuses with one of these error codes."""
    try:
        yield
    except AwsRefusal as refusal:
        if refusal.code not in codes:
            raise


def call(client: Any, operation: str, **request: Any) -> dict[str, Any]:
    """Send one request, and raise any failure as one of our errors."""
    with explained(operation):
        return dict(getattr(client, operation)(**request))


def listing(client: Any, operation: str, field: str, **request: Any) -> list[dict[str, Any]]:
    """Collect `field` from every page of a listing."""
    with explained(operation):
        pages = client.get_paginator(operation).paginate(**request)
        return [one for page in pages for one in page.get(field, [])]


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn botocore's errors into ours, with a cure where one is known."""
    from botocore import exceptions as boto

    passing = boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError
    try:
        yield
    except boto.ClientError as error:
        code, said = (error.response["Error"].get(part, "") for part in ("Code", "Message"))
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        message = f"AWS answered {doing} with {code}: {said.rstrip('.')}."
        if code in _THROTTLED or status == 429 or status >= 500:
            raise TransientError(f"{message} Try again later.") from None
        raise AwsRefusal(code, f"{message} {_CURES.get(code, '')}".strip()) from None
    except passing as error:
        raise TransientError(f"AWS did not answer {doing}: {error}") from None
    except boto.BotoCoreError as error:
        raise ModelError(f"{doing} failed: {error}") from None


class BucketFolder:
    """Each training keeps its uploads and batch output in a folder of its own in the bucket."""

    def __init__(self, aws: AwsClients, entry: LedgerEntry, polling: Polling) -> None:
        self._s3, self._entry, self._retry = aws.s3, entry, polling.retry

    def check(self) -> None:
        """Fail unless the bucket exists, in the region where the service runs."""
        name, region, found = self._entry.bucket, self._entry.region, None
        with tolerating("404", "NoSuchBucket"):
            found = self._retry(lambda: self._call("head_bucket")).get("BucketRegion", region)
        if found is None:
            raise ModelError(f'there is no bucket "{name}". Create it in {region}.')
        if found != region:
            raise ModelError(
                f'the bucket "{name}" is in {found}, and the service would run in {region}. '
                f"Set personalize.region to {found}, or use another bucket."
            )

    def address(self, name: str) -> str:
        return f"s3://{self._entry.bucket}/{self._entry.folder}{name}"

    def upload(self, name: str, write: Callable[[Path], None]) -> None:
        """Upload what `write` writes, in one request: a killed multipart upload would bill."""

        def put() -> None:
            with path.open("rb") as file:
                self._call("put_object", Key=self._entry.folder + name, Body=file)

        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, Path(name).name))
            self._retry(put)

    def lines(self, name: str) -> Iterator[bytes]:
        """Download an object whole, then yield its lines."""

        def get() -> None:
            file.seek(0)
            with explained("get_object"):
                body = self._call("get_object", Key=self._entry.folder + name)["Body"]
                file.writelines(body.iter_chunks(1 << 20))

        with tempfile.TemporaryFile() as file:
            self._retry(get)
            file.seek(0)
            yield from file

    def empty(self) -> None:
        """Delete our objects, with the versions and markers that a versioned bucket keeps."""
        with tolerating("NoSuchBucket"):
            self._retry(self._delete_versions)

    def _delete_versions(self) -> None:
        ours = {"Bucket": self._entry.bucket, "Prefix": self._entry.folder}
        for kind in ("Versions", "DeleteMarkers"):
            for one in listing(self._s3, "list_object_versions", kind, **ours):
                self._call("delete_object", Key=one["Key"], VersionId=one["VersionId"])

    def _call(self, operation: str, **request: Any) -> dict[str, Any]:
        return call(self._s3, operation, Bucket=self._entry.bucket, **request)
