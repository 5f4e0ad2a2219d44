"""A model names its members by label. This module finds them among the models of a study."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, SerializeAsAny

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.models.model import Model
from recsys.ranking.lists import Lists
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training


class Cost(BaseModel, frozen=True):
    """This is what it took to make some lists."""

    seconds: dict[str, float]
    """Each time that is known is under the name of its metric."""
    peak_memory: int | None = None
    """The processes of a user's models held at most this many bytes."""

    @classmethod
    def total(cls, costs: Iterable[Self]) -> Self:
        """Add up costs. A time that is unknown for one of them is unknown for the whole."""
        parts = [*costs]
        known = [name for name in parts[0].seconds if all(name in one.seconds for one in parts)]
        return cls(
            seconds={name: sum(one.seconds[name] for one in parts) for name in known},
            peak_memory=sum(one.peak_memory or 0 for one in parts) or None,
        )


def _no_reasons(numbers: np.ndarray, items: np.ndarray) -> np.ndarray:
    raise TypeError("Stored lists have no reasons.")


@dataclass(frozen=True, eq=False)
class MemberLists:
    """A model's lists are all that other models need of it, so it is fitted only once."""

    lists: Lists
    """The top lists are as long as any other model needs them."""
    reacts: bool
    """The lists follow what each request knows."""
    reasons: Callable[[np.ndarray, np.ndarray], np.ndarray] = _no_reasons
    """Given requests' numbers and requests × places of items, this says why each item is shown."""
    costs: Mapping[str, Cost] = field(default_factory=dict)
    """Stored lists have their model's own cost and each member's, by label."""


class CombinedModel(Model):
    """A model is joined here with all that it is made of, so that it can run outside its study.

    The members' options, files and variables are then part of every cache key that holds it.
    """

    models: list[SerializeAsAny[Model]]
    """Each model comes after its members, and the whole is the last."""
    segments: Any = None
    """If a switch is among them, this finds the requests that each segment holds."""

    def fit(self, past: Training) -> Scorer:
        raise TypeError("Only a Runner fits a combined model, as it must look after the members.")

    @property
    def personalised(self) -> bool:  # type: ignore[override]
        return any(one.personalised for one in self.models)

    @property
    def fits_here(self) -> bool:  # type: ignore[override]
        return all(one.fits_here for one in self.models)

    @property
    def variables(self) -> dict[str, str]:
        return {name: text for one in self.models for name, text in one.variables.items()}

    def judged_by(self, metric: str) -> Self:
        return self.model_copy(update={"models": [one.judged_by(metric) for one in self.models]})

    def depends_on(self) -> list[Path] | None:
        declared = [one.depends_on() for one in self.models]
        return None if None in declared else [file for files in declared for file in files or ()]


def models_in(model: Model) -> list[Model]:
    """List the members of a model that has been joined with them, and then the model."""
    return model.models if isinstance(model, CombinedModel) else [model]


def with_members(model: Model, models: Iterable[Model], segments: Any = None) -> Model:
    """Join a model with its members, and with theirs, which are found among the `models`."""
    if not model.members():
        return model
    by_label = {one.title: one for one in [*models, model]}
    needed = [model.title]
    for label in needed:
        needed += [one for one in _checked(by_label[label], by_label) if one not in needed]
    own = members_first(by_label[label] for label in needed)
    segments = segments if any(one.name == "switch" for one in own) else None
    return CombinedModel(name=model.name, label=model.label, models=own, segments=segments)


def members_first(models: Iterable[Model]) -> list[Model]:
    """Order models so that each follows its members. Refuse an unknown member, and a cycle."""
    by_label = {model.title: model for model in models}
    graph = {label: _checked(model, by_label) for label, model in by_label.items()}
    try:
        return [by_label[label] for label in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        cycle = " uses ".join(f'"{label}"' for label in reversed(error.args[1]))
        raise InputError(f"A model cannot be made of itself, but {cycle}.") from None


def _checked(model: Model, by_label: Mapping[str, Model]) -> list[str]:
    for label in model.members():
        if label not in by_label:
            others = [one for one in by_label if one != model.title]
            cure = f" Or change the label. {nearest(label, others)}" if others else ""
            raise InputError(
                f'Model "{model.title}" uses "{label}", which is not among the models. '
                f"List it too.{cure}"
            )
    return [*model.members()]


def labels_used(label: str, written: Mapping[str, Any]) -> list[str]:
    """List a model's label, and those of its members and of theirs.

    `written` has each model's options by label, as a file or a manifest spells them.
    """
    labels = [label]
    for one in labels:
        options = _as_dict(written.get(one))
        named = [*_as_dict(options.get("of")), *_as_dict(options.get("cases")).values()]
        named += [options.get("otherwise"), _as_dict(options.get("candidates")).get("from")]
        labels += [
            name for name in dict.fromkeys(map(str, named)) if name in written.keys() - labels
        ]
    return labels


def _as_dict(given: Any) -> dict:
    return given if isinstance(given, dict) else {}


def depths_needed(models: Iterable[Model], known: Mapping[str, int] = {}) -> dict[str, int]:
    """Give how many of each model's best items the others need, if that is more than is `known`."""
    ordered = members_first(models)
    depths = {model.title: known.get(model.title, 0) for model in ordered}
    for model in reversed(ordered):
        for label, depth in model.members(depths[model.title]).items():
            depths[label] = max(depths[label], depth)
    return depths
