"""What the service says of its own training. It is shown apart from our metrics."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pandas as pd

from recsys.personalize.ledger import Resource
from recsys.personalize.resources import Description, Resources, seconds_taken
from recsys.personalize.service import Refusal, call
from recsys.store.files import write_text

_FILE = "training.json"
_AWS_HOSTS = (".amazonaws.com", ".amazonaws.com.cn", ".api.aws")


def keep(resources: Resources, version: Resource, description: Description) -> None:
    client, reply = resources.service.control, {}
    # A training that has been paid for is not thrown away for want of these.
    with suppress(Refusal):
        reply = resources.polling.retry(
            lambda: call(client, "get_solution_metrics", solutionVersionArn=version.arn)
        )
    facts = {
        "version": version.arn,
        "endpoint": host_of(client),
        "seconds": seconds_taken(description),
        "billed_hours": description.get("trainingHours"),
        "metrics": reply.get("metrics", {}),
    }
    write_text(resources.ledger.results(resources.entry.key) / _FILE, json.dumps(facts, indent=2))


def recall(results: Path) -> dict[str, Any]:
    """Losing these is no reason to pay for a training again."""
    try:
        return dict(json.loads((results / _FILE).read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def tidy(facts: dict[str, Any], context: str, model: str) -> pd.DataFrame:
    values = pd.Series(facts.get("metrics", {}), dtype=float).sort_index()
    host = facts.get("endpoint", "")
    columns = {"context": context, "model": model, "metric": values.index.astype("str")}
    origin = {"endpoint": host, "from_aws": is_aws(host)}
    return pd.DataFrame({**columns, "value": values.to_numpy(), **origin})


def host_of(client: Any) -> str:
    return str(urlsplit(client.meta.endpoint_url).hostname)


def is_aws(host: str) -> bool:
    return host.endswith(_AWS_HOSTS)


def caption(table: pd.DataFrame) -> str:
    if len(others := table.endpoint[~table.from_aws]):
        return f"These numbers came from {others.iloc[0]}, which is not Amazon Personalize."
    return (
        "Amazon Personalize's own metrics, on its own split: the newest 10% of the events of 10% "
        "of the users. They cannot be compared with metrics at a pivot."
    )
