"""Which of a model's options tuning may change, and the model with other values for them."""

from typing import Any

from recsys.models.model import Model, Search

Values = dict[str, Any]


def open_fields(model: Model) -> dict[str, Search]:
    """The fields with a declared range that the study leaves open.

    A form, or a study that went through JSON, spells out every field. There, a field that still
    has its default counts as open.
    """
    fields, given = type(model).model_fields, model.model_fields_set
    if given >= {name for name, field in fields.items() if field.default is not None}:
        given = {name for name in given if getattr(model, name) != fields[name].default}
    return {name: search for name, search in model.search_space().items() if name not in given}


def with_values(model: Model, values: Values) -> Model:
    """It has no `tune`, so it is the very model that a study with these values would name."""
    return model.model_copy(update=values | {"tune": None})
