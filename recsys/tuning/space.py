"""The search space is those options of a model that tuning may change."""

from dataclasses import replace
from typing import Any

from recsys.models.model import Model, Search
from recsys.models.python.model import Python

Values = dict[str, Any]


def open_fields(model: Model) -> dict[str, Search]:
    """The fields with a declared range that the study leaves open; or an own model's `params`.

    A form, or a study that went through JSON, spells out every field. There, a field that still
    has its default counts as open.
    """
    if isinstance(model, Python):
        return {name: one.search for name, one in model.tune.params.items()} if model.tune else {}
    fields, given = type(model).model_fields, model.model_fields_set
    if given >= {name for name, field in fields.items() if field.default is not None}:
        given = {name for name in given if getattr(model, name) != fields[name].default}
    return {
        name: replace(search, whole=fields[name].annotation is int)
        for name, search in model.search_space().items()
        if name not in given
    }


def values_of(model: Model, names: list[str]) -> Values:
    """As the model has them. An own model's class decides those that its `params` leave out."""
    own = model.params if isinstance(model, Python) else vars(model)
    return {name: own[name] for name in names if name in own}


def with_values(model: Model, values: Values) -> Model:
    """It has no `tune`, so it is the very model that a study with these values would name."""
    update = {"params": model.params | values} if isinstance(model, Python) else values
    return model.model_copy(update=update | {"tune": None})
