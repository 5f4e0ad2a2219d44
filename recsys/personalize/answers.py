"""An answer is the list that the service gave. Answers that were paid for are kept for good."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.errors import ModelError
from recsys.personalize.questions import question
from recsys.store.files import replacing

CHUNK = 1000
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


def answer(asked: str, items: list[str], error: str | None, seconds: float | None = None) -> Answer:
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


def table_of(answers: Iterable[Answer]) -> pa.Table:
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
        known = self._read(["question", "error"]).to_pandas()
        spent = known.error.isna().map({True: tries, False: 1}).groupby(known.question).sum()
        settled = set(spent.index[spent >= tries])
        return [one for one in dict.fromkeys(questions) if _digest(one) not in settled]

    def look_up(self, questions: pd.DataFrame) -> pa.Table:
        """Return the answer to each row of `questions`. A list is preferred to a failure."""
        known = self._read(SCHEMA.names)
        index = known.select(["question", "error"]).to_pandas()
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
