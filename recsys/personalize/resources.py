"""Resources at AWS are created exactly once, whatever is killed or lost, and then deleted.

A resource is written to the ledger before it is created, under a name that is known in advance. If
the reply is lost, the next try finds the resource by that name. Only what the ledger names is ever
deleted.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from recsys.errors import ModelError, TransientError
from recsys.personalize.aws import (
    AwsClients,
    AwsRefusal,
    BucketFolder,
    Polling,
    call,
    listing,
    tolerating,
)
from recsys.personalize.ledger import Ledger, LedgerEntry, Resource

Description = dict[str, Any]
"""A description is what a `Describe` request says of a resource."""


class ResourceKind(NamedTuple):
    """The API spells its fields differently for each kind of resource."""

    field: str
    """A `Describe` reply holds the resource under this key."""
    parent: str | None = None
    """This argument gives the ARN of the parent, under which such resources are listed."""
    name: str = "name"
    """This argument gives the resource's name."""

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
_JOBS = ("batch_inference_job", "solution_version", "dataset_import_job")
"""These are deleted with their parents, which cannot be deleted while they run."""


def _is_busy(description: Description | None) -> bool:
    return (description or {}).get("status", "").endswith(("PENDING", "PROGRESS", "STOPPING"))


def seconds_taken(description: Description) -> float | None:
    """Return the seconds from a resource's creation to its last change, if they are given."""
    if not {"creationDateTime", "lastUpdatedDateTime"} <= description.keys():
        return None
    taken = description["lastUpdatedDateTime"] - description["creationDateTime"]
    return float(taken.total_seconds())


@dataclass(frozen=True)
class ResourceManager:
    """The manager creates, watches and deletes the resources of one entry of the ledger."""

    aws: AwsClients
    ledger: Ledger
    entry: LedgerEntry
    polling: Polling

    @property
    def bucket(self) -> BucketFolder:
        return BucketFolder(self.aws, self.entry, self.polling)

    def ignoring_stop(self) -> Self:
        """Return a manager whose work goes on after the run is told to stop."""
        return replace(self, polling=self.polling.ignoring_stop())

    def request(self, operation: str, **request: Any) -> dict[str, Any]:
        """Send a request that is safe to repeat, and repeat it after a passing fault."""
        return self.polling.retry(lambda: call(self.aws.control, operation, **request))

    def ensure(self, kind: str, suffix: str = "", **request: Any) -> Resource:
        """Create the resource, unless an earlier try or run did."""
        name = f"{self.entry.name}-{suffix}".rstrip("-")
        return self.polling.retry(lambda: self._ensure(kind, name, request))

    def claim_group(self, quota: int) -> Resource:
        """Create the dataset group. Wait if this workspace fills the quota; fail if others do."""
        return self.polling.until(lambda: self._try_group(quota), "room for a dataset group")

    def start_job(self, kind: str, suffix: str, **request: Any) -> Resource:
        """Start a job, and wait for room if the region already runs its 5 imports or batch jobs."""

        def attempt() -> Resource | None:
            with tolerating("LimitExceededException"):
                return self.ensure(kind, suffix, **request)
            # Ours hold places too, and if one of them fails there is no need to wait.
            for job in self.entry.of_kind(kind):
                if job.arn:
                    self.active(job)
            return None

        return self.polling.until(attempt, f"room for another {kind.replace('_', ' ')}")

    def active(self, resource: Resource) -> Description:
        """Wait until it is ready, and fail with the service's reason if it never will be."""
        description, what = self.settled(resource), _title(resource)
        if description is None:
            raise ModelError(f"{what} was deleted by somebody else. Run again to start afresh.")
        if (status := description.get("status", "ACTIVE")) != "ACTIVE":
            reason = description.get("failureReason", "no reason was given").rstrip(".")
            raise ModelError(f"{what} ended as {status}: {reason}.")
        return description

    def settled(self, resource: Resource) -> Description | None:
        """Wait until the service no longer works on a resource. Return None if it is gone."""

        def look() -> list[Description | None]:
            description = self.describe(resource)
            return [] if _is_busy(description) else [description]

        return self.polling.until(look, _title(resource))[0]

    def describe(self, resource: Resource) -> Description | None:
        """Return the resource's present description, or None if it does not exist."""

        def attempt() -> Description | None:
            resource.arn = resource.arn or self._find(resource)
            if resource.arn is None:
                return None
            return self._act("describe", resource)[KINDS[resource.kind].field]

        with tolerating("ResourceNotFoundException"):
            return self.polling.retry(attempt)
        return None

    def delete(self, resource: Resource) -> None:
        """Delete a resource, and wait until it is gone."""

        def gone() -> bool:
            if self.settled(resource) is None:
                return True
            try:
                self._act("delete", resource)
            except AwsRefusal as refusal:
                if refusal.code == "ResourceInUseException":
                    raise TransientError(str(refusal)) from None
                if refusal.code != "ResourceNotFoundException":
                    raise
            return self.settled(resource) is None

        self.polling.until(lambda: self.polling.retry(gone), f"the deletion of {resource.name}")

    def tear_down(self) -> None:
        """Delete all that the entry names, first what bills by the hour, then close the entry."""
        manager, entry = self.ignoring_stop(), self.entry
        # If AWS cannot be reached at all, the entry stays fit to resume, and keeps its training.
        for group in entry.of_kind("dataset_group"):
            manager.describe(group)
        entry.closing = True
        with suppress(OSError):  # A full disk must not leave a campaign running.
            self.ledger.write(entry)
        for version in entry.of_kind("solution_version"):
            if _is_busy(manager.describe(version)):
                # It may have ended or be stopping already; either way, it is waited for next.
                with suppress(AwsRefusal):
                    manager.request(
                        "stop_solution_version_creation", solutionVersionArn=version.arn
                    )
        for kind in ("campaign", *_JOBS, "solution", "dataset", "schema", "dataset_group"):
            for resource in entry.of_kind(kind):
                if manager.settled(resource) and kind not in _JOBS:
                    manager.delete(resource)
        manager.bucket.empty()
        self.ledger.close(entry)

    def _try_group(self, quota: int) -> Resource | None:
        ledger, polling, client = self.ledger, self.polling, self.aws.control
        with polling.until(lambda: ledger.try_lock("quota"), "the quota"):
            entries = [entry for key in ledger.open_keys() if (entry := ledger.read(key))]
            # Who is live is noted first: a run that ends after that has deleted its group by then.
            live = {entry.name for entry in entries if ledger.is_live(entry.key)}
            groups = polling.retry(lambda: listing(client, "list_dataset_groups", "datasetGroups"))
            names = {group["name"] for group in groups}
            if len(names) < quota or self.entry.name in names:
                with tolerating("LimitExceededException"):
                    return self.ensure("dataset_group")
        if names & live:
            return None
        abandoned = any(entry.name in names for entry in entries)
        cure = (
            "Run `recsys personalize cleanup`" if abandoned else "Delete one that you do not need"
        )
        raise ModelError(
            f"{self.entry.region} has {len(names)} dataset groups, which fills the quota. "
            f"{cure}, or get a higher quota from AWS and set personalize.group_quota."
        )

    def _act(self, verb: str, resource: Resource) -> dict[str, Any]:
        request = {KINDS[resource.kind].arn: resource.arn}
        return call(self.aws.control, f"{verb}_{resource.kind}", **request)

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
            reply = call(self.aws.control, f"create_{resource.kind}", **request)
        except AwsRefusal as refusal:
            if refusal.code == "ResourceAlreadyExistsException":
                raise TransientError(f"{_title(resource)} exists and is not listed yet.") from None
            # An earlier try, whose reply was lost, may have made it: then it stays on record.
            if first_try:
                self.entry.resources.remove(resource)
                self.ledger.write(self.entry)
            raise
        return str(reply[KINDS[resource.kind].arn])

    def _find(self, resource: Resource) -> str | None:
        """Find an ARN by name. Versions are listed with no name, but a solution has only one."""
        words = KINDS[resource.kind]
        under = {words.parent: resource.parent} if words.parent else {}
        listed = listing(self.aws.control, f"list_{resource.kind}s", f"{words.field}s", **under)
        only = resource.kind == "solution_version"
        ours = (one[words.arn] for one in listed if only or one[words.name] == resource.name)
        return next(ours, None)


def _title(resource: Resource) -> str:
    return f"the {resource.kind.replace('_', ' ')} {resource.name}"
