"""Deleting what an entry of the ledger names, and nothing else."""

from collections.abc import Iterator
from contextlib import suppress

from recsys.errors import ModelError, TransientError
from recsys.personalize.bucket import Bucket
from recsys.personalize.ledger import Ledger, LedgerEntry, Resource
from recsys.personalize.polling import Polling
from recsys.personalize.resources import Resources, is_busy
from recsys.personalize.service import Refusal, Service, call

_JOBS = ("batch_inference_job", "solution_version", "dataset_import_job")
"""These go with their parents, which cannot be deleted while they run."""


def tear_down(service: Service, ledger: Ledger, entry: LedgerEntry, polling: Polling) -> None:
    """What bills by the hour goes first. The entry is closed only when everything is gone."""
    resources = Resources(service, ledger, entry, polling.to_the_end())
    # If AWS cannot be reached at all, the entry stays fit to resume, and its training is not lost.
    for group in entry.of_kind("dataset_group"):
        resources.describe(group)
    entry.closing = True
    with suppress(OSError):  # A full disk must not leave a campaign running.
        ledger.write(entry)
    for version in entry.of_kind("solution_version"):
        _stop_training(resources, version)
    for kind in ("campaign", *_JOBS, "solution", "dataset", "schema", "dataset_group"):
        for resource in entry.of_kind(kind):
            if resources.settled(resource) and kind not in _JOBS:
                delete(resources, resource)
    Bucket(service, entry, resources.polling).empty()
    ledger.close(entry)


def delete(resources: Resources, resource: Resource) -> None:
    def gone() -> bool:
        if resources.settled(resource) is None:
            return True
        try:
            resources.act("delete", resource)
        except Refusal as refusal:
            if refusal.code == "ResourceInUseException":
                raise TransientError(str(refusal)) from None
            if refusal.code != "ResourceNotFoundException":
                raise
        return resources.settled(resource) is None

    polling = resources.polling
    polling.until(lambda: polling.retry(gone), f"the deletion of {resource.name}")


def clean_up(ledger: Ledger, polling: Polling) -> Iterator[tuple[str, bool]]:
    """Delete what crashed runs left. For each entry: a sentence, and whether it went wrong."""
    for key in ledger.open_keys():
        if (lock := ledger.try_lock(key)) is None:
            yield f"Kept {key}: a run is using it.", False
            continue
        try:
            if entry := ledger.read(key):
                tear_down(Service(entry.region), ledger, entry, polling)
                yield f"Deleted {entry.name}, with its files in s3://{entry.bucket}.", False
        except (ModelError, TransientError) as error:
            yield f"Could not delete {key}: {error}", True
        finally:
            lock.release()


def _stop_training(resources: Resources, version: Resource) -> None:
    description, client = resources.describe(version), resources.service.control
    if description and is_busy(description):
        # It may have ended or be stopping already; either way, it is waited for next.
        with suppress(Refusal):
            resources.polling.retry(
                lambda: call(
                    client, "stop_solution_version_creation", solutionVersionArn=version.arn
                )
            )
