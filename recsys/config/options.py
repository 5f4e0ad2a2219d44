"""Every section of a study derives from `Options`, and is validated with plain error messages."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from recsys.config.form import for_the_form
from recsys.config.redaction import NOT_RECORDED, text_without_secrets
from recsys.errors import InputError


def nearest(word: str, known: list[str]) -> str:
    """End a message about an unknown word with the nearest known one, or with all of them."""
    close = get_close_matches(word, known, n=1)
    return f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(known)}."


class Options(BaseModel):
    """Each subclass is a section of the study. The Prefect UI shows its fields' docstrings."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
        hide_input_in_errors=True,
        json_schema_extra=for_the_form,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        """A key with nothing after it, as YAML allows, stands for its default."""
        if not isinstance(given, dict):
            return given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key in given:
            if key not in fields:
                raise ValueError(f'unknown key "{key}". {nearest(str(key), [*fields])}')
        return {
            key: value
            for key, value in given.items()
            if value is not None or _may_be_none(fields[key].annotation)
        }


def _may_be_none(annotation: Any) -> bool:
    return annotation is Any or type(None) in get_args(annotation)


def base_folder(info: ValidationInfo) -> Path:
    """Return the folder that relative paths start from: the study file's, or the current one."""
    return (info.context or {}).get("base") or Path.cwd()


def _locate(text: str, info: ValidationInfo) -> str:
    return text if "://" in text else str(base_folder(info) / Path(text).expanduser())


Location = Annotated[str, AfterValidator(_locate)]
"""A URL, or a path that validation makes absolute."""


Section = TypeVar("Section", bound=Options)


def validated(
    kind: type[Section], given: dict[str, Any], origin: str, base: Path | None = None
) -> Section:
    """Build the options, or raise an InputError with a line for each problem.

    Relative paths start from `base`, and each line starts with `origin`, such as a file's name.
    """
    try:
        return kind.model_validate(given, context={"base": base})
    except ValidationError as error:
        lines = (f"{origin}: {_without_logins(line)}" for line in _problems(error, given))
        raise InputError("\n".join(lines)) from None


def _without_logins(text: str) -> str:
    """A misplaced URL is repeated in a message, which a night's log keeps."""
    text = re.sub(r"(://)(?:\S*@)?([^\s?'\"]*)(?:\?[^\s'\"]*)?", r"\1\2", text)
    return re.sub(
        r'"[^"]*"',
        lambda one: NOT_RECORDED if text_without_secrets(one[0]) != one[0] else one[0],
        text,
    )


def _shown(value: Any, place: str) -> str:
    """A value in the wrong place may be a secret, so only a plain one is repeated."""
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "keys and values"
    plain = re.fullmatch(r"[\d .,%:-]*[A-Za-z _-]{0,20}", str(value)) and "params" not in place
    return str(value)[:60] if plain else "this value"


def _problems(error: ValidationError, given: dict[str, Any]) -> Iterator[str]:
    for problem in error.errors()[:10]:
        place = re.sub(r"(?s)(?<=\.params)\..*", "", ".".join(_keys(problem["loc"], given)))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            message = "this is required."
        elif problem["type"] != "value_error":
            message = re.sub("a valid dictionary.*", "keys and values", message)
            message = f"{message}, not {_shown(problem['input'], place)}."
        yield f"{place}: {message}" if place else message


def _keys(steps: tuple[str | int, ...], given: Any) -> Iterator[str]:
    """Yield the path to a problem, without the names that pydantic adds for a union's branches."""
    for number, step in enumerate(steps, 1):
        inside = dict(enumerate(given)) if isinstance(given, list) else given
        if isinstance(inside, dict) and step in inside:
            given = inside[step]
        elif number < len(steps):
            continue
        yield str(step)
