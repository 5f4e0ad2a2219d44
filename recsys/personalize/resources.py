"""Creating a resource exactly once, whatever is killed or lost, and waiting for it."""

from typing import Any, NamedTuple

from recsys.errors import ModelError, TransientError
from recsys.personalize.ledger import Ledger, LedgerEntry, Resource
from recsys.personalize.polling import Polling
from recsys.personalize.service import Refusal, Service, call, listing

Description = dict[str, Any]


class ResourceKind(NamedTuple):
    """The words that the API uses for a kind of resource."""

    field: str
    parent: str | None = None
    name: str = "name"

    @property
    def arn(self) -> str:
        return f"{self.field}Arn"


KINDS = {
    "dataset_group": ResourceKind("datasetGroup"),
    "schema": ResourceKind("schema"),
    "dataset": ResourceKind("dataset", "datasetGroupArn"),
    "dataset_import_job": ResourceKind("datasetImportJob", "datasetArn", "jobName"),
    "solution": ResourceKind("solution", "datasetGroupArn"),
    "solution_version": ResourceKind("solutionVersion", "solutionArn"),
    "batch_inference_job": ResourceKind("batchInferenceJob", "solutionVersionArn", "jobName"),
    "campaign": ResourceKind("campaign"),
}


def is_busy(description: Description) -> bool:
    return description.get("status", "").endswith(("PENDING", "PROGRESS", "STOPPING"))


def seconds_taken(description: Description) -> float | None:
    if not {"creationDateTime", "lastUpdatedDateTime"} <= description.keys():
        return None
    taken = description["lastUpdatedDateTime"] - description["creationDateTime"]
    return float(taken.total_seconds())


class Resources:
    """Those of one entry of the ledger."""

    def __init__(
        self, service: Service, ledger: Ledger, entry: LedgerEntry, polling: Polling
    ) -> None:
        self.service, self.ledger, self.entry, self.polling = service, ledger, entry, polling

    def ensure(self, kind: str, suffix: str = "", **request: Any) -> Resource:
        """Create the resource, unless an earlier try or run did."""
        name = f"{self.entry.name}-{suffix}".rstrip("-")
        return self.polling.retry(lambda: self._ensure(kind, name, request))

    def active(self, resource: Resource, polling: Polling | None = None) -> Description:
        """Wait until it is ready, and fail with the service's reason if it never will be."""
        description, what = self.settled(resource, polling), _words(resource)
        if description is None:
            raise ModelError(f"{what} was deleted by somebody else. Run again to start afresh.")
        if (status := description.get("status", "ACTIVE")) != "ACTIVE":
            reason = description.get("failureReason", "no reason was given").rstrip(".")
            raise ModelError(f"{what} ended as {status}: {reason}.")
        return description

    def settled(self, resource: Resource, polling: Polling | None = None) -> Description | None:
        """Wait until the service no longer works on it. None if it does not exist."""

        def look() -> list[Description | None]:
            description = self.describe(resource, polling)
            return [] if description and is_busy(description) else [description]

        return (polling or self.polling).until(look, _words(resource))[0]

    def describe(self, resource: Resource, polling: Polling | None = None) -> Description | None:
        def attempt() -> Description | None:
            resource.arn = resource.arn or self._find(resource)
            if resource.arn is None:
                return None
            return self.act("describe", resource)[KINDS[resource.kind].field]

        try:
            return (polling or self.polling).retry(attempt)
        except Refusal as refusal:
            if refusal.code != "ResourceNotFoundException":
                raise
            return None

    def act(self, verb: str, resource: Resource) -> dict[str, Any]:
        request = {KINDS[resource.kind].arn: resource.arn}
        return call(self.service.control, f"{verb}_{resource.kind}", **request)

    def _ensure(self, kind: str, name: str, request: dict[str, Any]) -> Resource:
        words = KINDS[kind]
        resource = next((one for one in self.entry.of_kind(kind) if one.name == name), None)
        first_try = resource is None
        if resource is None:
            resource = Resource(kind=kind, name=name, parent=request.get(words.parent or ""))
            self.entry.resources.append(resource)
            self.ledger.write(self.entry)
        elif resource.arn is None:
            resource.arn = self._find(resource)
        if resource.arn is None:
            resource.arn = self._create(resource, request | {words.name: name}, first_try)
        self.ledger.write(self.entry)
        return resource

    def _create(self, resource: Resource, request: dict[str, Any], first_try: bool) -> str:
        self.polling.pause()
        try:
            reply = call(self.service.control, f"create_{resource.kind}", **request)
        except Refusal as refusal:
            if refusal.code == "ResourceAlreadyExistsException":
                raise TransientError(f"{_words(resource)} exists and is not listed yet.") from None
            # An earlier try, whose reply was lost, may have made it: then it stays on record.
            if first_try:
                self.entry.resources.remove(resource)
                self.ledger.write(self.entry)
            raise
        return str(reply[KINDS[resource.kind].arn])

    def _find(self, resource: Resource) -> str | None:
        """By its name. Versions are listed with none, and each of our solutions has only one."""
        words = KINDS[resource.kind]
        under = {words.parent: resource.parent} if words.parent else {}
        listed = listing(self.service.control, f"list_{resource.kind}s", f"{words.field}s", **under)
        only = resource.kind == "solution_version"
        ours = (one[words.arn] for one in listed if only or one[words.name] == resource.name)
        return next(ours, None)


def _words(resource: Resource) -> str:
    return f"the {resource.kind.replace('_', ' ')} {resource.name}"
