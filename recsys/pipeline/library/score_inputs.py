"""The options of `score`, and how it reads the truth, the training events and the items."""

import time
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator, model_validator

from recsys.compute.sparse import entries_of, tally
from recsys.config.options import Options
from recsys.ingest.columns.table import Origin
from recsys.ingest.lists import (
    ListFormat,
    read_judgements,
)
from recsys.ingest.load import Ingested, ingest_tables
from recsys.ingest.source import BY_SCORE, ItemColumns, Source
from recsys.ingest.tables.account import what_a_like_is
from recsys.ingest.tables.catalogue import complete, expect_named, read_items
from recsys.ingest.tables.likes import like_index, threshold
from recsys.ingest.tables.rejects import refuse_if_too_many
from recsys.metrics.as_given import known_at
from recsys.metrics.own import OwnMetrics
from recsys.splits.truth import TruthEvents
from recsys.training.catalogue import present
from recsys.training.data import Training
from recsys.training.pairs import standing_dislikes, standing_likes


class Scoring(Options):
    """How lists are scored."""

    k: int = Field(25, ge=1, le=1000)
    """How many places of each list count."""
    cutoffs: list[Annotated[int, Field(ge=1)]] = Field([], max_length=10)
    """Also measure the first places: 10 gives ndcg@10, recall@10 and so on."""
    own_metrics: OwnMetrics = Field([], max_length=20)
    """Metrics of your own, each a function in a file."""
    like_above: float | None = None
    """A score above this is a like. Empty: it follows the scale of the scores."""
    context: str | None = None
    """Which context's lists to score, if the file holds several."""
    lists: ListFormat = Field(default_factory=ListFormat)
    """How the lists are written."""
    source: Source = Field(default_factory=lambda: Source(events="truth"))
    """How the truth, the training events and the items are written."""

    @field_validator("source", mode="before")
    @classmethod
    def _needs_no_location(cls, given: Any) -> Any:
        return {"events": "truth"} | given if isinstance(given, dict) else given

    @field_validator("source")
    @classmethod
    def _whole(cls, source: Source) -> Source:
        if source.sample < 1:
            raise ValueError("lists are scored on all the truth that is given. Remove its sample.")
        return source

    @model_validator(mode="after")
    def _cutoffs_within_k(self) -> Self:
        if max(self.cutoffs, default=0) > self.k:
            raise ValueError(f"the cut-off {max(self.cutoffs)} is past k, {self.k}. Raise k.")
        return self


def read_background(
    tables: dict[str, Sequence[Origin]], how: Scoring, notes: list[str]
) -> tuple[pd.DataFrame | None, Training | None, str | None]:
    """All that is known of items, the training events, and the scale of their scores."""
    if "events" in tables:
        source = how.source.model_copy(update={"value": []})
        ingested = _read_log(tables, source, how.like_above, notes)
        log = ingested.log
        return log.items, known_at(log, int(log.events.time[-1]) + 1), ingested.scale
    if "items" not in tables:
        return None, None, None
    table = read_items(tables["items"], how.source)
    refuse_if_too_many(table.rows, how.source.max_rejected)
    expect_named(how.source, [table.rows.table])
    notes += table.notes
    return complete(table.frame, table.frame.item_id, None), None, None


def read_truth(
    origins: Sequence[Origin], how: Scoring, scale: str | None, notes: list[str]
) -> pd.DataFrame:
    """`user_id`, `item_id`, `like`, and any `dislike` and `gain`. Training's scale holds here."""
    valued = how.source.value not in ([], BY_SCORE)
    if not valued and (judged := read_judgements(origins, how.source, notes)) is not None:
        return _judged(judged, how.like_above or 0, notes)
    of_items = dict.fromkeys(ItemColumns.model_fields.keys() - {"item_id"})
    columns = how.source.columns.model_copy(update=of_items)
    source = how.source.model_copy(update={"scale": how.source.scale or scale, "columns": columns})
    log = _read_log({"events": origins}, source, how.like_above, notes).log
    events, shape = log.events, (len(log.users), len(log.items))
    standing = standing_likes(events, *shape)
    truth = tally(events.user[standing], events.item[standing], shape)
    like = entries_of(truth, events.user, events.item)[1] & events.like
    judged = log.frame(events).assign(like=like)
    if not np.isnan(events.score).all():
        judged["dislike"] = present(standing_dislikes(events, *shape), len(events))
    if not source.value:
        return judged
    gain = np.zeros(len(events))
    gain[standing] = TruthEvents.behind(truth, events).gains(log.graded)
    return judged.assign(gain=gain)


def _read_log(
    tables: dict[str, Sequence[Origin]], source: Source, like_above: float | None, notes: list[str]
) -> Ingested:
    ingested = ingest_tables(tables, source, like_above is not None, time.time_ns())
    above, why = threshold(ingested.scale, like_above)
    events = ingested.log.events
    events.like[:] = like_index(events.kind, events.score, above)
    notes += [f"{ingested.balance}.", *ingested.notes, what_a_like_is(events.like, above, why)]
    return ingested


def _judged(judged: pd.DataFrame, above: float, notes: list[str]) -> pd.DataFrame:
    like, pair = judged.relevance > above, ["user_id", "item_id"]
    notes.append(f"A relevance above {above:g} is a like: {like.sum():,} of {len(like):,} rows.")
    if (judged.relevance == 1).all():
        return judged.assign(like=like)
    again = judged.sort_values("relevance").duplicated(pair, keep="last")
    judged = judged.assign(like=like, gain=judged.relevance.clip(lower=0).mask(again, 0))
    return judged if like.all() else judged.assign(dislike=~like & ~again)
