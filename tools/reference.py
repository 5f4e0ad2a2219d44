"""Write the manual's reference of options, commands, models and metrics from the code.

Run `uv run python tools/reference.py` after changing any of them. A test fails until you do.
"""

import inspect
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from flows.commands.main import app
from recsys.config.options import Options
from recsys.metrics.registry import METRICS
from recsys.models.model import Model
from recsys.models.registry import MODELS, default_models
from recsys.personalize.model import Personalize
from recsys.study import Study
from recsys.surfaces import all_surfaces

FOLDER = Path(__file__).parents[1] / "docs/reference"
NOTICE = "<!-- tools/reference.py writes this page from the code. Edit the code, and run it. -->"
BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}

OPTIONS = """# Options

This page lists every key of [a study](study.md). A heading such as `source.columns` is the path to
a section, and `--set source.columns.user_id=Buyer` sets one of its keys from the command line.
"Empty" means that the key is left out, or is `null`. [Models](models.md) has each model's options,
and [the glossary](../concepts/glossary.md) explains the terms."""
COMMANDS = """# Commands

This page lists every command of `recsys`, as `--help` describes it.
[Studies](study.md#from-the-command-line) shows how flags change a study,
and gives the exit statuses."""
MODEL_LIST = """# Models

This page lists every model that a study can name, with its options.
[How models work](../concepts/models.md) helps you choose,
and [formulas](formulas.md) defines their scores."""
METRIC_LIST = """# Metrics

This page lists every built-in metric.
[How metrics are computed](../concepts/metrics.md) has the exact definitions and the edge cases.
The layout `top` is the single ranked list, `per_category` is the page of shelves, and `rating`
stands for predicted scores. A metric that *can decide* may be a study's `metric`."""


def prose(text: str | None) -> str:
    """Make one line of Markdown from a docstring, in which only backticks are markup."""
    parts = " ".join((text or "").split()).split("`")
    parts[::2] = [re.sub(r"[*\[\]]", r"\\\g<0>", one).replace("<", "&lt;") for one in parts[::2]]
    return "`".join(parts)


def table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines])


def quoted(values: Iterable[Any]) -> str:
    return ", ".join(f"`{one if isinstance(one, str) else json.dumps(one)}`" for one in values)


def types_in(annotation: Any) -> Iterator[Any]:
    """Yield an annotation and every type that is nested in it."""
    yield annotation
    for inner in get_args(annotation):
        yield from types_in(inner)


def sections_of(field: FieldInfo) -> list[type[Options]]:
    """Give the sections that a key can hold. Models have a page of their own."""
    classes = [one for one in types_in(field.annotation) if inspect.isclass(one)]
    return [one for one in classes if issubclass(one, Options) and not issubclass(one, Model)]


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "" if isinstance(value, BaseModel) or value in (None, [], {}, "") else quoted([value])


def meaning_of(field: FieldInfo) -> str:
    """Give a key's docstring, followed by its choices and its bounds."""
    literals = [one for one in types_in(field.annotation) if get_origin(one) is Literal]
    choices = [value for one in literals for value in get_args(one)]
    bounds = [
        f"{words} {getattr(rule, name):,}"
        for rule in field.metadata
        for name, words in BOUNDS.items()
        if hasattr(rule, name)
    ]
    text = prose(field.description)
    text += f" Choices: {quoted(choices)}." if choices else ""
    return text + (f" Range: {', '.join(bounds)}." if bounds else "")


def own_keys(section: type[Options]) -> dict[str, FieldInfo]:
    """Give a section's keys, without the one that only names its kind, such as a model's `name`."""
    return {
        field.alias or name: field
        for name, field in section.model_fields.items()
        if get_args(field.annotation) != (field.default,)
    }


def key_table(keys: dict[str, FieldInfo]) -> str:
    rows = [(f"`{name}`", default_of(field), meaning_of(field)) for name, field in keys.items()]
    return table(["Key", "Default", "Meaning"], rows) if rows else "It has no options of its own."


def described(section: type[Options]) -> Iterator[str]:
    yield from map(prose, (section.__doc__ or "").split("\n\n"))


def nested(keys: dict[str, FieldInfo], path: str, level: int, seen: set[type]) -> Iterator[str]:
    """Yield a heading and a table for each section below these keys that was not yet `seen`."""
    for name, field in keys.items():
        for section in sections_of(field):
            if section in seen:
                continue
            seen.add(section)
            kind = section.model_fields.get("kind")
            variant = f" with `kind: {kind.default}`" if kind and kind.default else ""
            yield f"{'#' * level} `{path}{name}`{variant}"
            yield from described(section)
            yield key_table(own_keys(section))
            yield from nested(own_keys(section), f"{path}{name}.", level + 1, seen)


def options() -> Iterator[str]:
    yield from (OPTIONS, "## The study", key_table(own_keys(Study)))
    yield from nested(own_keys(Study), "", 2, set())


def models() -> Iterator[str]:
    kinds = {kind.model_fields["name"].default: kind for kind in [*MODELS, Personalize]}
    shared, seen = {key: one for key, one in own_keys(Model).items() if key != "name"}, set()
    summaries = [(f"[`{name}`](#{name})", next(described(kinds[name]))) for name in sorted(kinds)]
    yield from (MODEL_LIST, table(["Model", "What it does"], summaries))
    yield "## Default models"
    yield "A study that lists no model gets those of its [surface](../concepts/surfaces.md#models)."
    yield table(["Surface", "Models", "Added by `repeats` or a `target`"], default_sets())
    yield from ("## Options of every model", key_table(shared), *nested(shared, "", 3, seen))
    for name, kind in sorted(kinds.items()):
        keys = {
            key: field
            for key, field in own_keys(kind).items()
            if key not in shared or field.description != shared[key].description
        }
        yield from (f"## `{name}`", *described(kind), key_table(keys))
        yield from nested(keys, f"{name}.", 3, seen)


def default_sets() -> Iterator[tuple[str, str, str]]:
    for surface in all_surfaces():
        usual, more = (
            dict.fromkeys(one.name for one in default_models(repeats, surface.name))
            for repeats in (False, True)
        )
        yield f"`{surface.name}`", quoted(usual), quoted(one for one in more if one not in usual)


def metrics() -> Iterator[str]:
    yield METRIC_LIST
    yield table(
        ["Metric", "Meaning", "Better", "Layouts", "Can decide"],
        (
            (f"`{name}`", prose(one.meaning), one.better, quoted(one.layouts), yes(one.can_decide))
            for name, one in METRICS.items()
        ),
    )


def yes(answer: bool) -> str:
    return "yes" if answer else "no"


def commands() -> Iterator[str]:
    yield COMMANDS
    yield from subcommands(typer.main.get_command(app), "recsys")


def subcommands(group: Any, path: str) -> Iterator[str]:
    for name, command in group.commands.items():
        yield f"## `{path} {name}`"
        yield from map(prose, (command.help or "").split("\n\n"))
        shown = [one for one in command.params if not getattr(one, "hidden", False)]
        if shown:
            yield table(["Argument", "Default", "Meaning"], map(argument, shown))
        if hasattr(command, "commands"):
            yield from subcommands(command, f"{path} {name}")


def argument(one: Any) -> tuple[str, str, str]:
    if one.param_type_name == "argument":
        names = [one.metavar or one.name.upper()]
    else:
        names = [f"{flag} {one.metavar or ''}".strip() for flag in one.opts + one.secondary_opts]
    unset = one.default is None or one.default is False or one.default in ([], ())
    default = "required" if one.required else "" if unset else f"`{one.default}`"
    return quoted(names), default, prose(one.help)


def pages() -> dict[Path, str]:
    """Give the text of each generated page, by its file."""
    return {
        FOLDER / f"{page.__name__}.md": "\n\n".join([NOTICE, *filter(None, page())]) + "\n"
        for page in (options, commands, models, metrics)
    }


if __name__ == "__main__":
    for file, text in pages().items():
        file.write_text(text, encoding="utf-8")
