"""Touches to the JSON schema of a study's section, from which the Prefect UI draws its form."""

from typing import Any

from pydantic import BaseModel

USUAL = ["split", "models", "metric", "baseline", "surface", "target", "layouts"]
"""The options of a study that people change most. The form starts with them."""


def for_the_form(schema: dict[str, Any], section: type[BaseModel]) -> None:
    fields, own = schema.get("properties", {}), vars(section).get("__annotations__", {})
    for name, field in fields.items():
        field.setdefault("title", name.replace("_", " ").title())
        # What sets this section apart comes before what it inherits.
        field["position"] = 0 if "const" in field else 1 if name in own else 2
        if "const" in field:
            schema["title"], field["enum"] = field["const"], [field["const"]]
            field.setdefault("description", "The tab above chooses it.")
        for choice in field.get("anyOf", ()):
            if choice.get("type") == "null":
                choice["title"] = "empty"


def usual_first(schema: dict[str, Any], study: type[BaseModel]) -> None:
    """The fields keep their own order, which records and validators rely on."""
    for_the_form(schema, study)
    for position, name in enumerate(USUAL, -len(USUAL)):
        schema["properties"][name]["position"] = position


def checking(name: str, pattern: str, cure: str) -> dict[str, Any]:
    """For a union's `json_schema_extra`: the form refuses an option that does not match.

    Within the union, the error would name no option. It quotes the pattern, and so the cure.
    """
    return {"patternProperties": {f"^{name}$": {"pattern": f"(?i)(?# {cure} )^ *({pattern}) *$"}}}


def suggesting(values: list[str]) -> dict[str, Any]:
    """For a field's `json_schema_extra`: a drop-down, beside a box for any other text."""
    return {"anyOf": [{"title": "usual", "enum": values, "type": "string"}, _OTHER]}


_OTHER = {"title": "other", "type": "string"}
