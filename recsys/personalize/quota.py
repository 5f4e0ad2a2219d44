"""Getting a dataset group without passing the region's quota."""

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
