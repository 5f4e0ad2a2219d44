"""A search ends in the best of its trials, which a workspace keeps from one night to the next."""

import json
from collections.abc import Callable
from typing import Any

import pandas as pd
from pydantic import BaseModel, ValidationError

from recsys.errors import ModelError
from recsys.models.model import Model
from recsys.store.saved_choices import SavedChoices
from recsys.tuning.objective import Objective
from recsys.tuning.search import Trial, Values, search, with_values

Judge = Callable[[Model], tuple[float, list[str]]]
"""A judge gives a model's score, and the names of the contexts behind it."""


class Tuned(BaseModel, frozen=True):
    """This is the outcome of a search: every trial, and the best of them."""

    metric: str
    contexts: list[str]
    trials: list[Trial]
    """The first trial has the defaults."""
    best: Trial

    def table(self) -> pd.DataFrame:
        rows = pd.DataFrame([as_cells(one.values) for one in self.trials], range(len(self.trials)))
        mixed = [name for name in rows if rows[name].dtype == object]
        rows[mixed] = rows[mixed].map(str, na_action="ignore")
        rows.insert(0, "trial", rows.index + 1)
        return rows.assign(**{self.metric: [trial.score for trial in self.trials]})

    def __str__(self) -> str:
        default, failed = self.trials[0].score, sum(one.score is None for one in self.trials)
        settings = ", ".join(f"{name} {_spelt(value)}" for name, value in self.best.values.items())
        return (
            f"{settings or 'its own defaults'}, the best of {len(self.trials)} trials"
            + (f" ({failed} failed)" if failed else "")
            + f" on {', '.join(self.contexts)}, with {self.metric} {self.best.score:.4f} there"
            + ("" if default is None else f" against the defaults' {default:.4f}")
        )


def tune_with(model: Model, objective: Objective, judge: Judge) -> Tuned:
    """Search with a `judge`, which may cache the trials. Of equal trials the earliest wins."""
    assert model.tune is not None
    metric, contexts = objective.metric_for(model), list[str]()

    def score(values: Values) -> float:
        value, contexts[:] = judge(with_values(model, values))
        return value

    lower = metric.better == "lower"
    trials = search(model, model.tune.trials, lower, score)
    if not (finished := [trial for trial in trials if trial.score is not None]):
        raise ModelError(trials[0].error)
    best = (min if lower else max)(finished, key=lambda trial: trial.score or 0.0)
    return Tuned(metric=metric.name, contexts=contexts, trials=trials, best=best)


def _spelt(value: Any) -> str:
    return "none" if value is None else str(value).removesuffix(".0")


def as_cells(values: Values) -> Values:
    """Write each list or mapping as text, so that it fits one cell of a table."""
    return {
        name: json.dumps(one) if isinstance(one, list | dict) else one
        for name, one in values.items()
    }


class SavedTuning:
    """Each search is filed under the end of the events that it saw.

    So a run at earlier dates neither uses what was tuned on its future, nor replaces it.
    """

    def __init__(self, choices: SavedChoices) -> None:
        self._choices = choices

    def usable_at(self, pivot: int) -> Tuned | None:
        """Give the latest search that saw nothing at or after the pivot."""
        saved = self._choices.recall()
        searches = {int(end): one for end, one in saved.items() if int(end) <= pivot}
        try:
            return Tuned.model_validate(searches[max(searches)]) if searches else None
        except ValidationError:
            return None

    def keep(self, tuned: Tuned, end: int) -> None:
        self._choices.keep({str(end): tuned.model_dump(mode="json")})
