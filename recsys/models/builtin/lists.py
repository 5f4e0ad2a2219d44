"""The model `lists` reads lists that were made elsewhere from a file."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Literal

import numpy as np

from recsys.errors import InputError, ModelError
from recsys.ingest.lists.rankings import ListFile, Rankings, read_lists
from recsys.models.external import ExternalModel, ListScorer, ProductListScorer
from recsys.periods import instant, name_of
from recsys.ranking.scorer import Scorer
from recsys.splits.split import SplitPoint
from recsys.store.files import file_digest
from recsys.surfaces import surface_named
from recsys.training.data import Training


class ListsModel(ListFile, ExternalModel):
    """Lists that were made elsewhere, read from a file."""

    name: Literal["lists"] = "lists"

    def check_contexts(self, cuts: list[SplitPoint], zone: str) -> None:
        super().check_contexts(cuts, zone)
        listed = self._listed()
        if "context" not in listed.lists:
            if self.trained_until is None:
                raise InputError(
                    f"{listed.name}: these lists may have been made from the events that would "
                    "test them. Add a context column (see `recsys split`), or set the model's "
                    "trained_until to the moment when its training data ends."
                )
            return
        named = sorted(set(_context_names(listed, zone).values()))
        if missing := [cut.name for cut in cuts if cut.name not in named]:
            raise InputError(
                f"{listed.name}: there are no lists for {', '.join(missing[:10])}, only for "
                f"{', '.join(named[:10])}. Choose those contexts with --pivot, or make the others "
                "from what `recsys split` exports."
            )

    def fit(self, past: Training) -> Scorer:
        self.check_contexts([SplitPoint(name=past.name, pivot=past.pivot)], past.timezone)
        listed = self._listed()
        if "context" in listed.lists:
            names = listed.lists.context.map(_context_names(listed, past.timezone))
            listed = listed.where(np.asarray(names == past.name))
        listed.expect_one_for_each_user()
        if listed.by_item and surface_named(past.surface).personal:
            raise InputError(
                f"{listed.name} has a list for each product, and this run tests {past.surface}. "
                "Set `surface: similar_items`, or give lists with a user_id column."
            )
        kind = ProductListScorer if listed.by_item else ListScorer
        owners = listed.lists.user_id.array.take(listed.places.list)
        try:
            scorer = kind(past, owners, listed.places.item_id)
        except ModelError as error:
            raise InputError(f"{listed.name}, at {past.name}: {error}") from None
        scorer.notes = listed.notes
        return scorer

    def _listed(self) -> Rankings:
        return _read(self.model_dump_json(), *map(file_digest, self.depends_on()))


@lru_cache(maxsize=4)
def _read(options: str, *digests: str) -> Rankings:
    """Read once for all the contexts, and again when the files' content changes."""
    model = ListsModel.model_validate_json(options)
    return read_lists(model.depends_on(), model, "the model's ")


def _context_names(listed: Rankings, zone: str) -> dict[str, str]:
    """A pivot may be written as a date or as an instant."""
    names = {text: text for text in listed.lists.context.unique()}
    for text in names:
        if re.match(r"\d{4}-\d\d-\d\d", text):
            with suppress(ValueError):
                names[text] = name_of(instant(text, zone), zone)
    return names
