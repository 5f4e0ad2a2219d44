"""A search tries values of a model's options, and a workspace keeps the best for later nights.

The sampler is Optuna's tree-structured Parzen estimator (Bergstra et al., 2011), seeded.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd
from pydantic import BaseModel, ValidationError

from recsys.errors import ModelError, needs_extra
from recsys.models.combined.blend import Blend
from recsys.models.model import Model, Search
from recsys.models.python.model import Python
from recsys.store.saved_choices import SavedChoices
from recsys.tuning.objective import Objective

Values = dict[str, Any]
WEIGHT = Search(0.1, 10, log=True)
"""Each weight of a blend has this range. It is called `of.LABEL`, as in `--set`."""


def open_fields(model: Model) -> dict[str, Search]:
    """Give the fields with a range that the study leaves open, or the `params` of a user's class.

    A form, or a study that went through JSON, spells out every field. There, a field that still
    has its default counts as open.
    """
    if isinstance(model, Python):
        return {name: one.search for name, one in model.tune.params.items()} if model.tune else {}
    if isinstance(model, Blend):
        return {f"of.{label}": WEIGHT for label in model.of if len(model.of) > 1}
    fields, given = type(model).model_fields, model.model_fields_set
    if given >= {name for name, field in fields.items() if field.default is not None}:
        given = {name for name in given if getattr(model, name) != fields[name].default}
    return {
        name: replace(search, whole=fields[name].annotation is int)
        for name, search in model.search_space().items()
        if name not in given
    }


def values_of(model: Model, names: list[str]) -> Values:
    """Give the model's values of these options. A user's class decides any that `params` omits."""
    own = model.params if isinstance(model, Python) else vars(model)
    if isinstance(model, Blend):
        own = {f"of.{label}": weight for label, weight in model.of.items()}
    return {name: own[name] for name in names if name in own}


def with_values(model: Model, values: Values) -> Model:
    """Give the model that a study with these values would name, which has no `tune`."""
    update = {"params": model.params | values} if isinstance(model, Python) else values
    if isinstance(model, Blend):
        update = {"of": {label: values.get(f"of.{label}", one) for label, one in model.of.items()}}
    return model.model_copy(update=update | {"tune": None})


RANDOM_TRIALS = 6
ASKS_FOR_A_TRIAL = 10


class Trial(BaseModel, frozen=True):
    """A trial is one setting of the open options, with its score or its error."""

    values: Values
    score: float | None = None
    """The score is None if the model failed with these values."""
    error: str = ""


def search(model: Model, count: int, lower: bool, judge: Callable[[Values], float]) -> list[Trial]:
    """Run up to `count` different trials, the defaults first. A longer search starts alike."""
    optuna, fields = _optuna(), open_fields(model)
    states = optuna.trial.TrialState
    first = values_of(model, [*fields])
    fields |= {name: _holding(fields[name], value) for name, value in first.items()}
    space = {name: _range(one) for name, one in fields.items()}
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=0)
    study = optuna.create_study(direction="minimize" if lower else "maximize", sampler=sampler)
    trials: dict[str, Trial] = {}
    if all(name in first and _fits(one, first[name]) for name, one in fields.items()):
        study.enqueue_trial({name: _asked(fields[name], value) for name, value in first.items()})
    else:
        trials[repr(first)] = _try(first, judge)
    # Once it has tried every choice, or found a favourite, the sampler repeats itself.
    for _ in range(count * ASKS_FOR_A_TRIAL):
        if len(trials) == count:
            break
        asked = study.ask(space)
        values = {name: _value(one, asked.params[name]) for name, one in fields.items()}
        values = values if trials else first
        if (key := repr(values)) not in trials:
            trials[key] = _try(values, judge)
            score = trials[key].score
            study.tell(asked, score, states.FAIL if score is None else states.COMPLETE)
        else:
            study.tell(asked, state=states.PRUNED)
    return list(trials.values())


def _try(values: Values, judge: Callable[[Values], float]) -> Trial:
    try:
        return Trial(values=values, score=judge(values))
    except ModelError as error:
        return Trial(values=values, error=str(error))


def _holding(declared: Search, default: Any) -> Search:
    """Widen the declared range so that it holds the default."""
    if declared.choices:
        missing = () if default in declared.choices else (default,)
        return replace(declared, choices=declared.choices + missing)
    if type(default) not in (int, float) or (declared.log and default <= 0):
        return declared
    ends: tuple[Any, ...] = declared.low, declared.high, default
    whole = declared.whole and type(default) is int
    return replace(declared, low=min(ends), high=max(ends), whole=whole)


def _fits(search: Search, value: Any) -> bool:
    if search.choices:
        return value in search.choices
    return type(value) in (int, float) and search.low <= value <= search.high


def _range(search: Search) -> Any:
    """Give Optuna's distribution. Choices are numbered, as they may be lists."""
    kinds = _optuna().distributions
    if search.choices:
        return kinds.CategoricalDistribution(range(len(search.choices)))
    kind = kinds.IntDistribution if search.whole else kinds.FloatDistribution
    return kind(search.low, search.high, log=search.log)


def _asked(search: Search, value: Any) -> Any:
    return search.choices.index(value) if search.choices else value


def _value(search: Search, asked: Any) -> Any:
    """Turn Optuna's draw into a value. A search cannot tell more than three digits apart."""
    if search.choices:
        return search.choices[asked]
    if search.whole:
        return asked
    tidy = float(f"{asked:.3g}")
    return tidy if _fits(search, tidy) else asked


def _optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise ModelError(needs_extra("tuning", "tune")) from None
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna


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
