"""The Prefect UI draws its form from the study's JSON schema, which these functions adjust."""

from typing import Any

from pydantic import BaseModel

USUAL = ["split", "models", "metric", "baseline", "surface", "target", "layouts"]
"""The options of a study that people change most. The form starts with them."""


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
        for choice in field.get("anyOf", ()):
            if choice.get("type") == "null":
                choice["title"] = "empty"


def usual_first(schema: dict[str, Any], study: type[BaseModel]) -> None:
    """Put the usual options first in the form only: records and validators rely on field order."""
    for_the_form(schema, study)
    for position, name in enumerate(USUAL, -len(USUAL)):
        schema["properties"][name]["position"] = position


def checking(name: str, pattern: str, cure: str) -> dict[str, Any]:
    """Return a union's `json_schema_extra`, with which the form checks an option by a pattern.

    Within the union, the error would name no option. It quotes the pattern, and so the cure.
    """
    return {"patternProperties": {f"^{name}$": {"pattern": f"(?i)(?# {cure} )^ *({pattern}) *$"}}}


def suggesting(values: list[str]) -> dict[str, Any]:
    """Return a field's `json_schema_extra` for a drop-down, beside a box for any other text."""
    usual = {"title": "usual", "enum": values, "type": "string"}
    return {"anyOf": [usual, {"title": "other", "type": "string"}]}
