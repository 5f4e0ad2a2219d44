"""`recsys.score` measures lists that were made elsewhere, against a truth made elsewhere."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
import pandas as pd
from pydantic import Field, field_validator, model_validator
from scipy.sparse import csr_array

from recsys.compute.grouping import ranges
from recsys.compute.heap import EMPTY
from recsys.compute.sparse import entries_of, tally
from recsys.config.options import Options, nearest, validated
from recsys.errors import InputError
from recsys.frames import as_pandas
from recsys.ids import rows_of
from recsys.ingest.columns.matching import among, expect_a_match
from recsys.ingest.columns.table import Origin
from recsys.ingest.files.locate import SourceFiles, download_folders, find_files
from recsys.ingest.lists.rankings import ListFormat, Rankings, read_lists
from recsys.ingest.lists.truth import by_session, read_judgements, read_product_truth
from recsys.ingest.source import BY_SCORE, ItemColumns, Source
from recsys.ingest.tables.catalogue import complete_items, expect_named, read_items
from recsys.ingest.tables.rejects import refuse_if_too_many
from recsys.log import Log
from recsys.metrics.as_given import as_given, known_at, reference_for
from recsys.metrics.measure import EVERYONE, left_out_notes, measure_shown
from recsys.metrics.own import OwnMetrics
from recsys.metrics.registry import at_cutoffs
from recsys.metrics.shown import Shown
from recsys.pipeline.stages.read import index_likes, ingest
from recsys.ranking.lists import TOP
from recsys.splits.context import TruthEvents
from recsys.training.catalogue import present
from recsys.training.data import Training
from recsys.training.user_history import standing_dislikes, standing_likes

Given: TypeAlias = pd.DataFrame | Path | str


class ScoringOptions(Options):
    """These options say how lists are read and scored."""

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


@dataclass(frozen=True, eq=False)
class ScoreResult:
    """`recsys.score` gives the mean of each metric, each user's values, and what was amiss."""

    metrics: dict[str, float]
    per_user: pd.DataFrame
    """The columns are `user_id` and any `session_id`, then each metric that each user has."""
    counts: dict[str, int]
    """These count the test users, and all that is amiss with their lists."""
    notes: list[str]


def score(
    lists: Given,
    truth: Given,
    train: Given | None = None,
    items: Given | None = None,
    lists_options: dict[str, Any] | None = None,
    **options: Any,
) -> ScoreResult:
    """Judge lists exactly as given. Each table is a frame or a file.

    `options` are the fields of `ScoringOptions`, and `lists_options` is its section `lists`.

    >>> lists = pd.DataFrame({"user_id": ["ann"], "items": [["x", "a"]]})
    >>> truth = pd.DataFrame({"user_id": ["ann"], "item_id": ["a"]})
    >>> score(lists, truth, k=2).metrics["mrr"]
    0.5
    """
    scoring = validated(ScoringOptions, options | {"lists": lists_options}, "options")
    with download_folders(None) as (downloads, _):
        inputs = {"lists": lists, "truth": truth, "events": train, "items": items}
        tables = {name: _origins(one, downloads) for name, one in inputs.items() if one is not None}
        listed = _one_context(
            read_lists(tables.pop("lists"), scoring.lists, "lists."), scoring.context
        )
        notes, truths = list(listed.notes), tables.pop("truth")
        known, past, scale = _read_background(tables, scoring, notes)
        sessions = None
        if listed.by_item:
            listed, judged = _by_request(listed, read_product_truth(truths, scoring.source))
            notes.append("The lists are by product, so each request of the truth is a test user.")
        elif keyed := by_session(listed, truths, scoring.source):
            listed, truth, sessions = keyed
            columns = scoring.source.columns.model_copy(update={"user_id": "user_id"})
            source = scoring.source.model_copy(update={"columns": columns})
            judged = _read_truth(
                [truth], scoring.model_copy(update={"source": source}), scale, notes
            )
            notes.append("The lists are by session, so each session of the truth is a test user.")
        else:
            judged = _read_truth(truths, scoring, scale, notes)
    likes = judged[judged.like]
    if likes.empty:
        raise InputError("The truth holds no like, so there is no test user. Set like_above.")
    named = listed.places.item_id.cat.categories
    expect_a_match(listed.name, "user", listed.lists.user_id, judged.user_id, "the truth")
    heard_of = [judged.item_id, *([] if known is None else [known.item_id])]
    expect_a_match(listed.name, "item", named, pd.concat(heard_of), "the truth")
    user, users = pd.factorize(likes.user_id, sort=True)
    owners = users.to_frame(False, "user_id") if sessions is None else sessions.loc[users]
    reference = reference_for(pd.Index(owners.user_id), likes.assign(row=user), named, known, past)
    reference = replace(reference, disliked=_disliked(judged, users, reference.items.item_id))
    row = rows_of(users, listed.lists.user_id)
    tested = among(listed.lists.user_id, users)
    given = as_given(listed.where(tested), reference.items.item_id, scoring.k)
    places = np.full((len(users), scoring.k), EMPTY, np.int32)
    places[row >= 0] = given.items
    shown = Shown(reference, places, scoring.k)
    counts = _counts(shown, given.repeats, int((~tested).sum()))
    return _scored(shown, owners.reset_index(drop=True), scoring, counts, notes)


def _read_background(
    tables: dict[str, Sequence[Origin]], scoring: ScoringOptions, notes: list[str]
) -> tuple[pd.DataFrame | None, Training | None, str | None]:
    """Give all that is known of the items, the training events, and the scale of their scores."""
    if "events" in tables:
        source = scoring.source.model_copy(update={"value": []})
        log, scale = _read_log(tables, source, scoring.like_above, notes)
        return log.items, known_at(log, int(log.events.time[-1]) + 1), scale
    if "items" not in tables:
        return None, None, None
    table = read_items(tables["items"], scoring.source)
    refuse_if_too_many(table.rows, scoring.source.max_rejected)
    expect_named(scoring.source, [table.rows.table])
    notes += table.notes
    return complete_items(table.frame, table.frame.item_id, None), None, None


def _read_truth(
    origins: Sequence[Origin], scoring: ScoringOptions, scale: str | None, notes: list[str]
) -> pd.DataFrame:
    """Give `user_id`, `item_id`, `like`, and any `dislike` and `gain`, on the training's scale."""
    valued = scoring.source.value not in ([], BY_SCORE)
    is_log = valued or scoring.source.reshape
    if not is_log and (judged := read_judgements(origins, scoring.source, notes)) is not None:
        return _judged(judged, scoring.like_above or 0, notes)
    of_items = dict.fromkeys(ItemColumns.model_fields.keys() - {"item_id"})
    columns = scoring.source.columns.model_copy(update=of_items)
    scale = scoring.source.scale or scale
    source = scoring.source.model_copy(update={"scale": scale, "columns": columns})
    log, _ = _read_log({"events": origins}, source, scoring.like_above, notes)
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
) -> tuple[Log, str | None]:
    """Run the pipeline's first two stages, and give the log, net of returns, and its scale."""
    ingestion = ingest(SourceFiles(tables), source, like_above is not None, now=time.time_ns())
    likes = index_likes(ingestion.events, ingestion.scale, like_above)
    notes += [f"{ingestion.balance}.", *ingestion.notes, *likes.notes]
    log = ingestion.log(likes.like)
    if not len(events := log.events.net()):
        raise InputError("Every purchase of the truth or of the training events was returned.")
    return replace(log, events=events), ingestion.scale


def _judged(judged: pd.DataFrame, above: float, notes: list[str]) -> pd.DataFrame:
    like, pair = judged.relevance > above, ["user_id", "item_id"]
    notes.append(f"A relevance above {above:g} is a like: {like.sum():,} of {len(like):,} rows.")
    if (judged.relevance == 1).all():
        return judged.assign(like=like)
    again = judged.sort_values("relevance").duplicated(pair, keep="last")
    judged = judged.assign(like=like, gain=judged.relevance.clip(lower=0).mask(again, 0))
    return judged if like.all() else judged.assign(dislike=~like & ~again)


def _origins(given: Given, downloads: Path) -> Sequence[Origin]:
    given = as_pandas(given, arrow_types=True)
    return [given] if isinstance(given, pd.DataFrame) else find_files(str(given), downloads)


def _one_context(listed: Rankings, context: str | None) -> Rankings:
    contexts = sorted(set(listed.lists.get("context", [])))
    if context is None and len(contexts) < 2:
        return listed
    if context not in contexts:
        cure = nearest(context or "", contexts[:20]) if contexts else "It has no context column."
        raise InputError(f"{listed.name}: name one of its contexts with --context. {cure}")
    return listed.where(np.asarray(listed.lists.context == context))


def _by_request(listed: Rankings, truth: pd.DataFrame) -> tuple[Rankings, pd.DataFrame]:
    """Each request stands for a user, who gets the list of its product."""
    products = listed.lists.user_id
    expect_a_match(listed.name, "given item", products, truth.given_item_id, "the truth")
    truth = truth.assign(user_id="request " + truth.request + " " + truth.given_item_id, like=True)
    asked = truth.drop_duplicates("user_id")
    row = rows_of(asked.given_item_id, products)
    asked, row = asked[row >= 0], row[row >= 0]
    number, at = ranges(*(np.searchsorted(listed.places.list, end) for end in (row, row + 1)))
    places = listed.places.iloc[at].assign(list=number).reset_index(drop=True)
    return replace(listed, lists=asked[["user_id"]].reset_index(drop=True), places=places), truth


def _disliked(judged: pd.DataFrame, users: pd.Index, items: pd.Series) -> csr_array | None:
    if "dislike" not in judged:
        return None
    rows = judged[judged.dislike]
    user, item = rows_of(rows.user_id, users), rows_of(rows.item_id, items)
    known = (user >= 0) & (item >= 0)
    return tally(user[known], item[known], (len(users), len(items)))


def _counts(shown: Shown, repeats: int, untested: int) -> dict[str, int]:
    served, size = shown.length > 0, shown.reference.catalogue_size
    counts = {
        "test users": len(served),
        "unserved users": np.count_nonzero(~served),
        "lists of users with no truth": untested,
        "empty slots": (shown.k - shown.length[served]).sum() - repeats,
        "repeats": repeats,
    }
    if size:
        counts["unknown items"] = np.count_nonzero(shown.items >= size)
    return {name: int(count) for name, count in counts.items()}


def _scored(
    shown: Shown,
    users: pd.DataFrame,
    scoring: ScoringOptions,
    counts: dict[str, int],
    notes: list[str],
) -> ScoreResult:
    everyone, own = {EVERYONE: np.arange(len(users))}, scoring.own_metrics
    measures = measure_shown({TOP: shown}, everyone, at_cutoffs(scoring.cutoffs, own), own)
    per_user = pd.DataFrame(measures.per_user[TOP])
    metrics = per_user.mean().dropna().to_dict() | measures.sets.set_index("metric").value.to_dict()
    metrics |= measures.totals(TOP)
    notes = [*dict.fromkeys(notes), *left_out_notes(measures.left_out)]
    return ScoreResult(metrics, users.join(per_user), counts, notes)
