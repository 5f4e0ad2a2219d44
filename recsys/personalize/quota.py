"""Getting a dataset group, or starting a job, within the region's quotas."""

from typing import Any

from recsys.errors import ModelError
from recsys.personalize.ledger import Ledger, Resource
from recsys.personalize.resources import Resources
from recsys.personalize.service import Refusal, listing


def claim_group(resources: Resources, quota: int) -> Resource:
    """Wait while this workspace's other trainings fill the quota; fail if only others do."""

    def attempt() -> Resource | None:
        lock = resources.polling.until(lambda: resources.ledger.try_lock("quota"), "the quota")
        try:
            return _claim(resources, quota)
        finally:
            lock.release()

    return resources.polling.until(attempt, "room for a dataset group")


def start_job(resources: Resources, kind: str, suffix: str, **request: Any) -> Resource:
    """A region runs only 5 imports and 5 batch jobs at once. Whoever's they are, they will end."""

    def attempt() -> Resource | None:
        try:
            return resources.ensure(kind, suffix, **request)
        except Refusal as refusal:
            if refusal.code != "LimitExceededException":
                raise
        # Ours hold places too, and if one of them fails there is no need to wait.
        for job in resources.entry.of_kind(kind):
            if job.arn:
                resources.active(job)
        return None

    return resources.polling.until(attempt, f"room for another {kind.replace('_', ' ')}")


def _claim(resources: Resources, quota: int) -> Resource | None:
    # Who is live is noted first: a run that ends after that has deleted its group by then.
    live, left = _names(resources.ledger)
    groups = resources.polling.retry(
        lambda: listing(resources.service.control, "list_dataset_groups", "datasetGroups")
    )
    names = {group["name"] for group in groups}
    if len(names) < quota or resources.entry.name in names:
        try:
            return resources.ensure("dataset_group")
        except Refusal as refusal:
            if refusal.code != "LimitExceededException":
                raise
    if names & live:
        return None
    cure = "Run `recsys personalize cleanup`" if names & left else "Delete one that you do not need"
    raise ModelError(
        f"{resources.entry.region} has {len(names)} dataset groups, which fills the quota. "
        f"{cure}, or get a higher quota from AWS and set personalize.group_quota."
    )


def _names(ledger: Ledger) -> tuple[set[str], set[str]]:
    """Of the groups that live runs have, and of those that crashed runs left."""
    entries = [entry for key in ledger.open_keys() if (entry := ledger.read(key))]
    live = {entry.name for entry in entries if ledger.is_live(entry.key)}
    return live, {entry.name for entry in entries} - live
