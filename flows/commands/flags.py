"""The flags that several commands share, and the study that they make."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from recsys.errors import InputError
from recsys.store.workspace import DEFAULT

if TYPE_CHECKING:
    from recsys.study import Study

DEFAULT_OUT = Path(DEFAULT)

Source = Annotated[
    str, Argument(metavar="SOURCE", help="A log (file, folder, glob, URL or name) or a study.yaml.")
]
Out = Annotated[Path, Option(metavar="DIR", help="The workspace, which keeps stages and runs.")]
Items = Annotated[str | None, Option(metavar="FILE", help="The catalogue.")]
Users = Annotated[str | None, Option(metavar="FILE", help="The users' attributes.")]
Models = Annotated[str | None, Option(metavar="A,B", help="Model names, or labels of the study.")]
Pivots = Annotated[list[str] | None, Option(metavar="DATE", help="Test at this date; repeatable.")]
Window = Annotated[str | None, Option(metavar="7d", help="How long each test lasts.")]
Contexts = Annotated[int | None, Option(metavar="N", help="How many of the latest windows.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any option of a study, such as layouts.top=10."),
]


def study_from(
    source: str,
    items: str | None = None,
    users: str | None = None,
    models: str | None = None,
    pivots: list[str] | None = None,
    window: str | None = None,
    contexts: int | None = None,
    settings: list[str] | None = None,
) -> "Study":
    """Flags override the study's file, and their paths start from the current folder."""
    from recsys.study_file import build_study
    from recsys.yaml_text import read_options

    path = Path(source)
    is_file = path.suffix.lower() in (".yaml", ".yml")
    options: dict[str, Any] = read_options(path) if is_file else {"source": source}
    if isinstance(options.get("source"), str):
        options["source"] = {"events": options["source"]}
    if contexts is not None and pivots:
        raise InputError("--contexts counts the latest windows and --pivot names them: use one.")
    flags = {
        "source.items": items and _absolute(items),
        "source.users": users and _absolute(users),
        "split.pivots": [] if contexts is not None else pivots or None,
        "split.window": window,
        "split.contexts": contexts,
    }
    for key, value in flags.items():
        if value is not None:
            _put(options, key, value)
    apply_settings(options, settings)
    if models is not None:
        _choose_models(options, [name.strip() for name in models.split(",")])
    base = path.resolve().parent if is_file else Path.cwd()
    return build_study(options, base, path.name if is_file else "options")


def apply_settings(options: dict[str, Any], settings: list[str] | None) -> None:
    for key, value in map(_parse_setting, settings or []):
        _put(options, key, value)


def _absolute(location: str) -> str:
    return location if "://" in location else str(Path(location).expanduser().absolute())


def _parse_setting(setting: str) -> tuple[str, Any]:
    from recsys.yaml_text import parse_yaml

    key, equals, value = setting.partition("=")
    if not equals:
        raise InputError(f'--set needs KEY=VALUE, such as like_above=3, not "{setting}".')
    # YAML reserves these first characters, and date formats and separators start with them.
    bare = value.startswith(("%", "@", "`", ",", "|", "*", ":"))
    return key.strip(), value if bare else parse_yaml(value, f"--set {key}")


def _put(options: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for section in sections:
        options[section] = options.get(section) or {}
        options = options[section]
        if not isinstance(options, dict):
            raise InputError(f'"{key}" cannot be set: "{section}" has no keys inside it.')
    options[last] = value


def _choose_models(options: dict[str, Any], names: list[str]) -> None:
    listed = options.get("models")
    spelt = [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
    by_label = {str(model.get("label") or model.get("name")): model for model in spelt}
    options["models"] = [by_label.get(name, name) for name in names]
    if options.get("baseline") not in names:
        options.pop("baseline", None)
