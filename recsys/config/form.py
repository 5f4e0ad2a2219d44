"""The Prefect UI draws its form from the study's JSON schema, which these functions adjust."""

from typing import Annotated, Any

from pydantic import BaseModel, WithJsonSchema

USUAL = ["split", "models", "metric", "baseline", "surface", "target", "layouts", "gates", "export"]
"""The form starts with the options that people change most, and those that name a model."""
_TABS = {
    "null": "empty",
    "string": "text",
    "integer": "whole number",
    "number": "number",
    "boolean": "yes or no",
    "array": "list",
    "object": "keys and values",
}


def for_the_form(schema: dict[str, Any], section: type[BaseModel]) -> None:
    """Give a section's fields their titles and their order in the form."""
    fields, own = schema.get("properties", {}), vars(section).get("__annotations__", {})
    for name, field in fields.items():
        field.setdefault("title", name.replace("_", " ").title())
        # What sets this section apart comes before what it inherits.
        field["position"] = 0 if "const" in field else 1 if name in own else 2
        if "const" in field:
            schema["title"], field["enum"] = field["const"], [field["const"]]
            field.setdefault("description", "The tab above chooses it.")
        if "anyOf" in field:
            field["anyOf"] = [tab for choice in field["anyOf"] for tab in _tabs(choice)]


def _tabs(choice: dict[str, Any]) -> list[dict[str, Any]]:
    """Give a branch of a union a tab for each of its words, or one that names its type plainly."""
    if "title" in choice or "type" not in choice:
        return [choice]
    words = [choice["const"]] if "const" in choice else choice.get("enum", [])
    tabs = [{"title": word, "type": "string", "const": word, "enum": [word]} for word in words]
    return tabs or [choice | {"title": _TABS[choice["type"]]}]


OptionalText = Annotated[
    str | None, WithJsonSchema({"anyOf": _tabs({"type": "string"}) + _tabs({"type": "null"})})
]
"""A flow's own parameter gets the same tabs as a study's option."""


def usual_first(schema: dict[str, Any], study: type[BaseModel]) -> None:
    """Put the usual options first in the form only: records and validators rely on field order."""
    for_the_form(schema, study)
    for position, name in enumerate(USUAL, -len(USUAL)):
        schema["properties"][name]["position"] = position


def checking(name: str, pattern: str, expected: str) -> dict[str, Any]:
    """Return a union's `json_schema_extra`, with which the form checks an option by a pattern.

    Within the union, the error would name no option. A failed `pattern` would be quoted, whereas
    a failed `const` says that its text "was expected".
    """
    check = {"if": {"pattern": f"(?i)^ *({pattern}) *$"}, "else": {"const": expected}}
    return {"patternProperties": {f"^{name}$": check}}


def suggesting(values: list[str]) -> dict[str, Any]:
    """Return a field's `json_schema_extra` for a drop-down, beside a box for any other text."""
    usual = {"title": "usual", "enum": values, "type": "string"}
    return {"anyOf": [usual, {"title": "other", "type": "string"}]}
