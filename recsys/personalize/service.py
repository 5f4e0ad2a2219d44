"""The boto3 clients, and what their errors mean for the user."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from recsys.errors import NO_AWS_CREDENTIALS, InputError, ModelError, TransientError, needs_extra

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


class Refusal(ModelError):
    """The service understood the request, and did not carry it out."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Service:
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


def call(client: Any, operation: str, **request: Any) -> dict[str, Any]:
    with explained(operation):
        return dict(getattr(client, operation)(**request))


def listing(client: Any, operation: str, field: str, **request: Any) -> list[dict[str, Any]]:
    with explained(operation):
        pages = client.get_paginator(operation).paginate(**request)
        return [one for page in pages for one in page.get(field, [])]


@contextmanager
def explained(doing: str) -> Iterator[None]:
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
        raise Refusal(code, f"{message} {_CURES.get(code, '')}".strip()) from None
    except passing as error:
        raise TransientError(f"AWS did not answer {doing}: {error}") from None
    except boto.BotoCoreError as error:
        raise ModelError(f"{doing} failed: {error}") from None
