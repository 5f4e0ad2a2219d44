"""Optuna's tree-structured Parzen estimator (Bergstra et al., 2011), seeded."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from recsys.errors import ModelError, needs_extra
from recsys.models.model import Model, Search
from recsys.tuning.space import Values, open_fields

RANDOM_TRIALS = 6
ASKS_FOR_A_TRIAL = 10


class Trial(BaseModel, frozen=True):
    values: Values
    score: float | None = None
    """None if the model failed with these values."""
    error: str = ""


def search(model: Model, count: int, lower: bool, judge: Callable[[Values], float]) -> list[Trial]:
    """Up to `count` different trials, the defaults first. A longer search starts the same way."""
    optuna = _optuna()
    space = {name: _range(model, name, one) for name, one in open_fields(model).items()}
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=0)
    study = optuna.create_study(direction="minimize" if lower else "maximize", sampler=sampler)
    study.enqueue_trial({name: getattr(model, name) for name in space})
    trials: dict[tuple[Any, ...], Trial] = {}
    # Once it has tried every choice, or found a favourite, the sampler repeats itself.
    for _ in range(count * ASKS_FOR_A_TRIAL):
        asked = study.ask(space)
        values = {name: _tidy(asked.params[name]) for name in space}
        if (key := tuple(values.values())) not in trials:
            trials[key] = _try(values, judge)
            study.tell(asked, trials[key].score, _state(trials[key]))
        else:
            study.tell(asked, state=optuna.trial.TrialState.PRUNED)
        if len(trials) == count:
            break
    return list(trials.values())


def _try(values: Values, judge: Callable[[Values], float]) -> Trial:
    try:
        return Trial(values=values, score=judge(values))
    except ModelError as error:
        return Trial(values=values, error=str(error))


def _state(trial: Trial) -> Any:
    states = _optuna().trial.TrialState
    return states.FAIL if trial.score is None else states.COMPLETE


def _range(model: Model, name: str, declared: Search) -> Any:
    """The declared range, widened to hold the default."""
    kinds, default = _optuna().distributions, getattr(model, name)
    if declared.choices:
        return kinds.CategoricalDistribution([*dict.fromkeys([*declared.choices, default])])
    whole = type(model).model_fields[name].annotation is int
    kind = kinds.IntDistribution if whole else kinds.FloatDistribution
    ends: tuple[Any, ...] = declared.low, declared.high, default
    return kind(min(ends), max(ends), log=declared.log)


def _tidy(value: Any) -> Any:
    """Three digits are all that a search can tell apart, and people can type them."""
    return float(f"{value:.3g}") if isinstance(value, float) else value


def _optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise ModelError(needs_extra("tuning", "tune")) from None
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna
