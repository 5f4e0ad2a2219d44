"""The service's answers become a table of lists, which is then scored like any outside list.

The answers come from a training that we paid for, an existing campaign, or a batch job's output.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.config.mentions import without_mentions
from recsys.errors import InputError, ModelError
from recsys.frames import to_pandas
from recsys.ingest.files.locate import find_files
from recsys.personalize.aws import AwsClients, Polling
from recsys.personalize.ledger import Ledger
from recsys.personalize.orders import PersonalizeOrder
from recsys.personalize.questions import Answer, ask, read_line, table_of
from recsys.personalize.service_metrics import host_of, is_aws, read_summary

_NOT_OUTPUT = (
    "this is not a batch job's output for a user, such as "
    '{"input": {"userId": "u1"}, "output": {"recommendedItems": ["i1"]}}.'
)


@dataclass(frozen=True, eq=False)
class Delivery:
    """A delivery holds one model's lists in one context, and what is known of their making."""

    lists: pa.Table
    """The columns are `user_id` and `item_id`, with each user's best item first."""
    training: dict[str, Any]
    """This is the service's summary of the training, if we paid for it."""
    seconds: dict[str, float]
    """The service's `fit_seconds` and `recommend_seconds` are here, where they are known."""
    notes: list[str]


def from_purchase(order: PersonalizeOrder, ledger: Ledger) -> Delivery:
    """Deliver the test users' lists from the answers that are stored in the workspace."""
    questions, store = order.table("questions"), order.answers(ledger)
    training = read_summary(ledger.results(order.key))
    answers = store.look_up(questions[questions.tested])
    return _delivery(answers, training, training.get("endpoint"), store.folder)


def from_campaign(order: PersonalizeOrder, polling: Polling) -> Delivery:
    """Ask an existing campaign for the test users' lists."""
    arn = str(order.model.campaign_arn)
    aws = AwsClients(region=arn.split(":")[3])
    chunks = ask(aws, arn, list(order.table("questions").question), polling)
    return _delivery(table_of(chain.from_iterable(chunks)), {}, host_of(aws.runtime))


def from_files(files: list[Path]) -> Delivery:
    """Read the lists in a batch job's output files."""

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
    listed = to_pandas(answers.filter(pc.is_null(answers["error"]))["user_id"])
    if len(again := listed[listed.duplicated()]):
        raise InputError(
            f"{files[0].name}: {again.nunique():,} of the users have several lists, whose scores "
            "cannot be merged. Give the output of one job, with one line for each user."
        )
    retried = pc.and_(pc.is_valid(answers["error"]), pc.is_in(answers["user_id"], pa.array(listed)))
    return _delivery(answers.filter(pc.invert(retried)), {}, None)


def output_files(location: str, downloads: Path) -> list[Path]:
    """Find the `.out` files at a location. A job's output folder also holds a `_CHECK` file."""
    is_folder = location.endswith("/") or Path(location).is_dir()
    return find_files(f"{location.rstrip('/')}/*.out" if is_folder else location, downloads)


def _delivery(
    answers: pa.Table, training: dict[str, Any], host: str | None, kept: Path | None = None
) -> Delivery:
    notes = _failures(answers, kept)
    if host and not is_aws(host):
        notes.append(f"its lists came from {host}, which is not Amazon Personalize.")
    owner = np.repeat(np.arange(len(answers)), pc.list_value_length(answers["items"]))
    lists = {
        "user_id": answers["user_id"].dictionary_encode().take(owner),
        "item_id": pc.list_flatten(answers["items"]).dictionary_encode(),
    }
    # Newcomers share one question, whose time was spent once.
    asked = to_pandas(answers.select(["question", "seconds"])).drop_duplicates("question")
    seconds = {
        "fit_seconds": training.get("seconds"),
        "recommend_seconds": asked.seconds.sum(min_count=1),
    }
    known = {name: float(value) for name, value in seconds.items() if pd.notna(value)}
    return Delivery(pa.table(lists), training, known, notes)


def _failures(answers: pa.Table, kept: Path | None) -> list[str]:
    """Return a note if some users got no list, and raise if none got one."""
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
