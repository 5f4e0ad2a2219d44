"""The metrics of lists made elsewhere, against a truth made elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.grouping import ranges
from recsys.compute.heap import EMPTY
from recsys.compute.sparse import tally
from recsys.config.options import nearest, validated
from recsys.errors import InputError
from recsys.ids import rows_of
from recsys.ingest.columns.matching import among, expect_a_match
from recsys.ingest.columns.table import Origin
from recsys.ingest.files.locate import find_files, place_for_downloads
from recsys.ingest.lists import (
    Rankings,
    read_lists,
    read_product_truth,
)
from recsys.metrics.as_given import as_given, reference_for
from recsys.metrics.measure import EVERYONE, left_out_notes, measure_shown
from recsys.metrics.registry import at_cutoffs
from recsys.metrics.shown import Shown
from recsys.pipeline.library.score_inputs import Scoring, read_background, read_truth
from recsys.ranking.layouts import TOP

Given: TypeAlias = pd.DataFrame | Path | str


@dataclass(frozen=True, eq=False)
class Scored:
    metrics: dict[str, float]
    per_user: pd.DataFrame
    """`user_id`, then a column for each metric that has a value for each user."""
    counts: dict[str, int]
    """Test users, and all that is amiss with their lists."""
    notes: list[str]


def score(
    lists: Given,
    truth: Given,
    train: Given | None = None,
    items: Given | None = None,
    lists_options: dict[str, Any] | None = None,
    **options: Any,
) -> Scored:
    """Judge lists exactly as given. Each table is a frame or a file; `options` are `Scoring`'s.

    `lists_options` is its section `lists`.

    >>> lists = pd.DataFrame({"user_id": ["ann"], "items": [["x", "a"]]})
    >>> truth = pd.DataFrame({"user_id": ["ann"], "item_id": ["a"]})
    >>> score(lists, truth, k=2).metrics["mrr"]
    0.5
    """
    how = validated(Scoring, options | {"lists": lists_options}, "options")
    with place_for_downloads(None) as (downloads, _):
        inputs = {"lists": lists, "truth": truth, "events": train, "items": items}
        tables = {name: _origins(one, downloads) for name, one in inputs.items() if one is not None}
        listed = _one_context(read_lists(tables.pop("lists"), how.lists, "lists."), how.context)
        notes, truths = list(listed.notes), tables.pop("truth")
        known, past, scale = read_background(tables, how, notes)
        if listed.by_item:
            listed, judged = _by_request(listed, read_product_truth(truths, how.source))
            notes.append("The lists are by product, so each request of the truth is a test user.")
        else:
            judged = read_truth(truths, how, scale, notes)
    likes = judged[judged.like]
    if likes.empty:
        raise InputError("The truth holds no like, so there is no test user. Set like_above.")
    named = listed.places.item_id.cat.categories
    expect_a_match(listed.name, "user", listed.lists.user_id, judged.user_id, "the truth")
    heard_of = [judged.item_id, *([] if known is None else [known.item_id])]
    expect_a_match(listed.name, "item", named, pd.concat(heard_of), "the truth")
    user, users = pd.factorize(likes.user_id, sort=True)
    reference = reference_for(users, likes.assign(row=user), named, known, past)
    reference = replace(reference, disliked=_disliked(judged, users, reference.items.item_id))
    row = rows_of(users, listed.lists.user_id)
    tested = among(listed.lists.user_id, users)
    given = as_given(listed.where(tested), reference.items.item_id, how.k)
    places = np.full((len(users), how.k), EMPTY, np.int32)
    places[row >= 0] = given.items
    shown = Shown(reference, places, how.k)
    counts = _counts(shown, given.repeats, int((~tested).sum()))
    return _scored(shown, users, how, counts, notes)


def _origins(given: Given, downloads: Path) -> Sequence[Origin]:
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
    shown: Shown, users: pd.Index, how: Scoring, counts: dict[str, int], notes: list[str]
) -> Scored:
    everyone, own = {EVERYONE: np.arange(len(users))}, how.own_metrics
    measures = measure_shown({TOP: shown}, everyone, at_cutoffs(how.cutoffs, own), own)
    per_user = pd.DataFrame(measures.per_user[TOP])
    metrics = per_user.mean().dropna().to_dict() | measures.sets.set_index("metric").value.to_dict()
    metrics |= measures.totals(TOP)
    notes = [*dict.fromkeys(notes), *left_out_notes(measures.left_out)]
    return Scored(metrics, users.to_frame(False, "user_id").join(per_user), counts, notes)
