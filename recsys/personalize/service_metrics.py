"""The service reports metrics of its own training, which are shown apart from ours."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pandas as pd

from recsys.frames import STRING
from recsys.personalize.aws import AwsRefusal
from recsys.personalize.ledger import Resource
from recsys.personalize.resources import Description, ResourceManager, seconds_taken
from recsys.store.files import write_text

_FILE = "training.json"
_AWS_HOSTS = (".amazonaws.com", ".amazonaws.com.cn", ".api.aws")


def save_summary(resources: ResourceManager, version: Resource, description: Description) -> None:
    """Store a finished training's metrics, duration and origin beside its lists."""
    reply = {}
    # A training that has been paid for is not thrown away for want of these.
    with suppress(AwsRefusal):
        reply = resources.request("get_solution_metrics", solutionVersionArn=version.arn)
    summary = {
        "version": version.arn,
        "endpoint": host_of(resources.aws.control),
        "seconds": seconds_taken(description),
        "billed_hours": description.get("trainingHours"),
        "metrics": reply.get("metrics", {}),
    }
    write_text(resources.ledger.results(resources.entry.key) / _FILE, json.dumps(summary, indent=2))


def read_summary(results: Path) -> dict[str, Any]:
    """Read what `save_summary` stored. Its loss is no reason to pay for a training again."""
    try:
        return dict(json.loads((results / _FILE).read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def metrics_table(summary: dict[str, Any], context: str, model: str) -> pd.DataFrame:
    """Return a summary's metrics as a long table, with the host that gave them."""
    values = pd.Series(summary.get("metrics", {}), dtype=float).sort_index()
    host = summary.get("endpoint", "")
    columns = {"context": context, "model": model, "metric": values.index.astype(STRING)}
    origin = {"endpoint": host, "from_aws": is_aws(host)}
    return pd.DataFrame({**columns, "value": values.to_numpy(), **origin})


def host_of(client: Any) -> str:
    return str(urlsplit(client.meta.endpoint_url).hostname)


def is_aws(host: str) -> bool:
    return host.endswith(_AWS_HOSTS)


def caption(table: pd.DataFrame) -> str:
    """Return the sentence that goes with a table of the service's metrics."""
    if len(others := table.endpoint[~table.from_aws]):
        return f"These numbers came from {others.iloc[0]}, which is not Amazon Personalize."
    return (
        "Amazon Personalize's own metrics, on its own split: the newest 10% of the events of 10% "
        "of the users. They cannot be compared with metrics at a pivot."
    )
