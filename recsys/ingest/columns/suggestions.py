"""This module writes the queries and options that messages offer, ready to paste.

A name from a user's file passes through SQL, YAML and the shell, and stays text in each.
"""

import math
import re
import shlex

import yaml

from recsys.errors import InputError
from recsys.ingest.source import ALL_EVENTS, Source

MANUAL = "The manual's page docs/how-to/exports.md has a study for each kind of export."


def identifier(name: str) -> str:
    """Quote the name of a column or a table for SQL."""
    return '"' + name.strip().replace('"', '""') + '"'


def literal(text: str) -> str:
    """Quote a text for SQL."""
    return "'" + text.replace("'", "''") + "'"


def events_table(source: Source) -> str:
    """Give the SQL for the events as they are read now, so that a new query keeps the old one."""
    if not source.reshape:
        return ALL_EVENTS
    query = re.sub(r";(\s|--[^\n]*)*$", "", source.reshape.strip())
    return f"({query}\n)" if "--" in query else f"({query})"


def _yaml(value: str) -> str:
    plain = value.isprintable()  # Any other text is written with escapes.
    style = None if plain else '"'
    text = yaml.safe_dump(value, default_style=style, allow_unicode=plain, width=math.inf)
    return text.removesuffix("...\n").removesuffix("\n")


def ask(finding: str, option: str, value: str | None, otherwise: str) -> InputError:
    """Make the error that offers a `value` for an option of the source, or else the manual."""
    if value is None:
        return InputError(f"{finding} source.{option} can mend that. {MANUAL} {otherwise}")
    *sections, key = option.split(".")
    lines = [f"{'  ' * depth}{name}:" for depth, name in enumerate(["source", *sections, key], 1)]
    flag = shlex.quote(f"source.{option}={_yaml(value)}")
    study = "\n".join(lines) + f" {_yaml(value)}"
    return InputError(
        f"{finding} To read it rightly, add this flag:\n  --set {flag}\n"
        f"or this to the study:\n{study}\n{otherwise}"
    )
