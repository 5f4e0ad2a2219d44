"""The service is asked one question for each user, and its answers are stored.

A question is a line of batch input, with candidates if the recipe re-ranks them:

    {"userId": "u1"}
    {"userId": "u2", "itemList": ["i7", "i3"]}

An answer that was paid for is kept for good, under a digest of its question. Any change to how a
question is spelt would therefore make users pay again.
"""

import hashlib
import json
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.errors import ModelError
from recsys.frames import to_pandas
from recsys.models.model import Model
from recsys.models.run import ranking
from recsys.personalize.aws import AwsClients, AwsRefusal, Polling, call
from recsys.personalize.export import check_text
from recsys.personalize.model import MOST_RESULTS
from recsys.ranking.selector import Selector
from recsys.splits.context import Context
from recsys.store.files import replacing, write_text
from recsys.surfaces.requests import Requests
from recsys.training.data import Training

UNKNOWN_USER = "recsys-stranger"
LARGEST_BATCH = 10**9
"""A batch job's input may have this many bytes."""
CHUNK = 1000
"""Questions are asked, and answers converted, this many at a time."""
REQUESTS_AT_ONCE = 4
SCHEMA = pa.schema(
    [
        ("question", pa.string()),
        ("user_id", pa.string()),
        ("items", pa.large_list(pa.large_string())),
        ("error", pa.string()),
        ("seconds", pa.float64()),
    ]
)
Answer = dict[str, Any]
"""An answer is a row of `SCHEMA`. Its `question` is a digest of the line that was sent."""


def question(user_id: str, candidates: list[str] | None = None) -> str:
    ranked = {} if candidates is None else {"itemList": candidates}
    return json.dumps({"userId": user_id, **ranked}, ensure_ascii=False)


def questions_for(
    context: Context, candidates: Model | None, count: int, spare: int | None = None
) -> pd.DataFrame:
    """Return a table of `user_id`, `question`, and whether the user is `tested`.

    `spare` is for a model that we train. That many other users are asked about too, and one made-up
    id stands for all whom the upload does not name, so the answers also serve other windows.
    """
    past, unknown = context.past, _unknown_user(context.past)
    users = np.r_[np.unique(context.users), _recent_others(context)[: spare or 0]]
    ids = past.users.user_id.iloc[users].reset_index(drop=True)
    asked = ids if spare is None else ids.mask(users >= past.known_users, unknown)
    check_text(asked.rename("USER_ID"))
    if candidates is None:
        lines = list(map(question, asked))
    else:
        shortlists = zip(asked, _shortlists(candidates, past, users, count), strict=True)
        lines = [question(user, items) if items else "" for user, items in shortlists]
    table = pd.DataFrame(
        {"user_id": ids, "question": lines, "tested": np.isin(users, context.users)}
    )
    if spare is not None and candidates is None:
        table.loc[len(table)] = unknown, question(unknown), False
    return table[table.question != ""].reset_index(drop=True)


def batches(questions: Iterable[str]) -> list[list[str]]:
    """Split the questions, in order, into parts that are small enough to be a job's input."""
    parts, room = list[list[str]](), 0
    for line in questions:
        if (size := len(line.encode()) + 1) > room:
            parts.append([])
            room = LARGEST_BATCH
        parts[-1].append(line)
        room -= size
    return parts


def write_questions(questions: Iterable[str], path: Path) -> None:
    write_text(path, "".join(f"{line}\n" for line in questions))


def _unknown_user(past: Training) -> str:
    """Return an id that no user of the upload has."""
    name = UNKNOWN_USER
    while (past.users.user_id.iloc[: past.known_users] == name).any():
        name += "-"
    return name


def _recent_others(context: Context) -> np.ndarray:
    """Return the users who are not tested, the most recently active first."""
    events = context.past.events
    latest = np.zeros(context.past.known_users, np.int64)
    np.maximum.at(latest, events.user, np.arange(len(events)))
    by_recency = np.argsort(-latest)
    return by_recency[~np.isin(by_recency, context.users)]


def _shortlists(model: Model, past: Training, users: np.ndarray, count: int) -> Iterator[list[str]]:
    ids = past.items.item_id.to_numpy()
    with ranking(model, Selector(past, count), Requests(past, users)) as ranked:
        return (ids[row[row >= 0]].tolist() for row in ranked.lists.top)


def answer(asked: str, items: list[str], error: str | None, seconds: float | None = None) -> Answer:
    """Make the answer to the question `asked`: its items, or none and an error."""
    values = _digest(asked), json.loads(asked)["userId"], items, error, seconds
    return dict(zip(SCHEMA.names, values, strict=True))


def read_line(text: bytes) -> Answer | None:
    """Parse a line of batch output, or return None. Its `input` says whose list it is."""
    try:
        line = json.loads(text)
        asked = question(str(line["input"]["userId"]), line["input"].get("itemList"))
        if line.get("error") is not None:
            return answer(asked, [], str(line["error"]))
        items = line["output"]["recommendedItems"]
    except (ValueError, KeyError, TypeError):
        return None
    return answer(asked, list(map(str, items)), None) if isinstance(items, list) else None


def ask(
    aws: AwsClients, campaign: str, questions: list[str], polling: Polling
) -> Iterator[list[Answer]]:
    """Yield a campaign's answers a chunk at a time, each with the time that it took."""

    def request(asked: str) -> Answer:
        polling.pause()
        line, start = json.loads(asked), time.perf_counter()
        send = partial(call, aws.runtime, campaignArn=campaign, userId=line["userId"])
        try:
            if "itemList" in line:
                reply = send("get_personalized_ranking", inputList=line["itemList"])
                listed = reply["personalizedRanking"]
            else:
                listed = send("get_recommendations", numResults=MOST_RESULTS)["itemList"]
        except AwsRefusal as refusal:
            if refusal.code != "InvalidInputException":
                raise
            return answer(asked, [], str(refusal), time.perf_counter() - start)
        return answer(asked, [one["itemId"] for one in listed], None, time.perf_counter() - start)

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        for start in range(0, len(questions), CHUNK):
            chunk = questions[start : start + CHUNK]
            yield list(pool.map(lambda asked: polling.retry(partial(request, asked)), chunk))


def table_of(answers: Iterable[Answer]) -> pa.Table:
    """Collect answers in a table, with only a chunk of them in Python objects at any time."""
    rows = iter(answers)
    chunks = iter(lambda: list(islice(rows, CHUNK)), [])
    return pa.Table.from_batches((pa.RecordBatch.from_pylist(c, SCHEMA) for c in chunks), SCHEMA)


@dataclass(frozen=True)
class AnswerStore:
    """The store is a folder with a file for each batch job, or chunk of a campaign's answers."""

    folder: Path

    def parts(self) -> list[Path]:
        return sorted(self.folder.glob("*.parquet"))

    def has(self, part: str) -> bool:
        return (self.folder / f"{part}.parquet").exists()

    def add(self, part: str, answers: Iterable[Answer]) -> None:
        with replacing(self.folder / f"{part}.parquet") as temporary:
            pq.write_table(table_of(answers), temporary, write_page_checksum=True)

    def unanswered(self, questions: Iterable[str], tries: int = 1) -> list[str]:
        """List the distinct questions that have no list, and failed fewer than `tries` times."""
        known = to_pandas(self._read(["question", "error"]))
        spent = known.error.isna().map({True: tries, False: 1}).groupby(known.question).sum()
        settled = set(spent.index[spent >= tries])
        return [one for one in dict.fromkeys(questions) if _digest(one) not in settled]

    def look_up(self, questions: pd.DataFrame) -> pa.Table:
        """Return the answer to each row of `questions`. A list is preferred to a failure."""
        known = self._read(SCHEMA.names)
        index = to_pandas(known.select(["question", "error"]))
        best = index.iloc[np.argsort(index.error.notna(), kind="stable")]
        best = best.drop_duplicates("question")
        rows = pd.Series(best.index, best.question).loc[questions.question.map(_digest)]
        users = pa.array(questions.user_id, pa.string())
        return known.take(rows.to_numpy()).set_column(1, "user_id", users)

    def _read(self, columns: list[str]) -> pa.Table:
        tables = [SCHEMA.empty_table().select(columns)]
        for part in self.parts():
            try:
                with pq.ParquetFile(part, page_checksum_verification=True) as file:
                    tables.append(file.read(columns).cast(tables[0].schema))
            except (pa.ArrowInvalid, OSError) as error:
                raise ModelError(
                    f"{part} holds lists that were paid for, and cannot be read ({error}). "
                    "Restore it from a backup, or delete it to pay again."
                ) from None
        return pa.concat_tables(tables)


def _digest(asked: str) -> str:
    return hashlib.sha256(asked.encode()).hexdigest()[:32]
