"""What every section of a study has in common."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, model_validator


def nearest(word: str, known: list[str]) -> str:
    """End a message about an unknown word with the nearest known one, or with all of them."""
    close = get_close_matches(word, known, n=1)
    return f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(known)}."


class Options(BaseModel):
    """A section of the study. A field's docstring is its description in the Prefect UI."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        """A key with nothing after it, as YAML allows, stands for its default."""
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f'unknown key "{key}". {nearest(str(key), [*cls.model_fields])}')
        return {
            key: value
            for key, value in given.items()
            if value is not None or _may_be_none(cls.model_fields[key].annotation)
        }


def _may_be_none(annotation: Any) -> bool:
    return annotation is Any or type(None) in get_args(annotation)


def base_folder(info: ValidationInfo) -> Path:
    """The folder that relative paths start from: the study file's, or else the current one."""
    return (info.context or {}).get("base") or Path.cwd()


def _locate(text: str, info: ValidationInfo) -> str:
    return text if "://" in text else str(base_folder(info) / Path(text).expanduser())


Location = Annotated[str, AfterValidator(_locate)]
"""A URL, or a path that validation makes absolute."""
