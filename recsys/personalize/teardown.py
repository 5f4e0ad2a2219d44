"""What crashed runs left at AWS is deleted on request."""

from collections.abc import Iterator

from recsys.errors import ModelError, TransientError
from recsys.personalize.aws import AwsClients
from recsys.personalize.ledger import Ledger
from recsys.personalize.polling import Polling
from recsys.personalize.resources import ResourceManager, tear_down


def clean_up(ledger: Ledger, polling: Polling) -> Iterator[tuple[str, bool]]:
    """Delete what crashed runs left. Yield a sentence on each entry, and whether it went wrong."""
    for key in ledger.open_keys():
        if (lock := ledger.try_lock(key)) is None:
            yield f"Kept {key}: a run is using it.", False
            continue
        try:
            with lock:
                if entry := ledger.read(key):
                    tear_down(ResourceManager(AwsClients(entry.region), ledger, entry, polling))
                    yield f"Deleted {entry.name}, with its files in s3://{entry.bucket}.", False
        except (ModelError, TransientError) as error:
            yield f"Could not delete {key}: {error}", True
