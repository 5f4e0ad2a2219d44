"""From the service's answers to a model that the shared selector takes like any other."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.config.mentions import without_mentions
from recsys.errors import InputError, ModelError
from recsys.ingest.files.locate import find_files
from recsys.personalize import own_metrics
from recsys.personalize.answers import Answer, read_line, table_of
from recsys.personalize.inference import ask
from recsys.personalize.ledger import Ledger
from recsys.personalize.orders import Order
from recsys.personalize.polling import Polling
from recsys.personalize.service import Service

_NOT_OUTPUT = (
    "this is not a batch job's output for a user, such as "
    '{"input": {"userId": "u1"}, "output": {"recommendedItems": ["i1"]}}.'
)


@dataclass(frozen=True, eq=False)
class Delivery:
    lists: pa.Table
    """`user_id` and `item_id`, each user's best first."""
    training: dict[str, Any]
    """What the service said of its training, if we paid for it."""
    seconds: dict[str, float]
    """The service's, where they are known."""
    notes: list[str]


def from_purchase(order: Order, ledger: Ledger) -> Delivery:
    questions, training = order.table("questions"), own_metrics.recall(ledger.results(order.key))
    answers = order.answers(ledger).to(questions[questions.tested])
    return _delivery(answers, training, training.get("endpoint"), order.answers(ledger).folder)


def from_campaign(order: Order, polling: Polling) -> Delivery:
    arn = str(order.model.campaign_arn)
    service = Service(region=arn.split(":")[3])
    answers = table_of(ask(service, arn, list(order.table("questions").question), polling))
    return _delivery(answers, {}, own_metrics.host_of(service.runtime))


def from_files(files: list[Path]) -> Delivery:
    def read() -> Iterator[Answer]:
        for file in files:
            with file.open("rb") as lines:
                for number, line in enumerate(lines, 1):
                    if one := read_line(line):
                        yield one
                    elif line.strip():
                        raise InputError(f"{file.name}, line {number}: {_NOT_OUTPUT}")

    answers = table_of(read())
    if not len(answers):
        raise InputError(f"{files[0].name} has no line. Name the .out file of a finished job.")
    listed = answers.filter(pc.is_null(answers["error"]))["user_id"].to_pandas()
    if len(again := listed[listed.duplicated()]):
        raise InputError(
            f"{files[0].name}: {again.nunique():,} of the users have several lists, whose scores "
            "cannot be merged. Give the output of one job, with one line for each user."
        )
    retried = pc.and_(pc.is_valid(answers["error"]), pc.is_in(answers["user_id"], pa.array(listed)))
    return _delivery(answers.filter(pc.invert(retried)), {}, None)


def output_files(location: str, downloads: Path) -> list[Path]:
    """A job's output folder also holds a file `_CHECK`."""
    is_folder = location.endswith("/") or Path(location).is_dir()
    return find_files(f"{location.rstrip('/')}/*.out" if is_folder else location, downloads)


def _delivery(
    answers: pa.Table, training: dict[str, Any], host: str | None, kept: Path | None = None
) -> Delivery:
    notes = _failures(answers, kept)
    if host and not own_metrics.is_aws(host):
        notes.append(f"its lists came from {host}, which is not Amazon Personalize.")
    owner = np.repeat(np.arange(len(answers)), pc.list_value_length(answers["items"]))
    lists = {
        "user_id": answers["user_id"].dictionary_encode().take(owner),
        "item_id": pc.list_flatten(answers["items"]).dictionary_encode(),
    }
    # Newcomers share one question, whose time was spent once.
    asked = answers.select(["question", "seconds"]).to_pandas().drop_duplicates("question")
    seconds = {
        "fit_seconds": training.get("seconds"),
        "recommend_seconds": asked.seconds.sum(min_count=1),
    }
    known = {name: float(value) for name, value in seconds.items() if pd.notna(value)}
    return Delivery(pa.table(lists), training, known, notes)


def _failures(answers: pa.Table, kept: Path | None) -> list[str]:
    failed = answers.filter(pc.is_valid(answers["error"]))
    if not len(failed):
        return []
    error = without_mentions(str(failed["error"][0]), [str(failed["user_id"][0])], "<user>", True)
    message = (
        f"the service failed for {len(failed):,} of {len(answers):,} users. "
        f"The first error: {error[:300].rstrip('.')}."
    )
    cure = f" To pay for another try, delete {kept}." if kept else ""
    if len(failed) == len(answers):
        raise ModelError(message + cure)
    return [f"{message} They get the fallback order.{cure}"]
