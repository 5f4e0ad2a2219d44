"""The flags that several commands share, and the study that they make."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from recsys.errors import InputError
from recsys.store.workspace import DEFAULT

if TYPE_CHECKING:
    from recsys.study import Study

DEFAULT_OUT = Path(DEFAULT)
_BARE_WORDS = {"source": "events", "split": "kind"}
"""The key that a section stands for when it is one word, as in `split: random`."""
_PATHS = {
    "source.events",
    "source.items",
    "source.users",
    "source.links",
    "source.availability",
    "split.test",
}

Source = Annotated[
    str, Argument(metavar="SOURCE", help="A log (file, folder, glob, URL or name) or a study.yaml.")
]
Out = Annotated[Path, Option(metavar="DIR", help="The workspace, which keeps stages and runs.")]
Consulted = Annotated[
    Path, Option("--workspace", metavar="DIR", help="Keep to the choices that its runs made.")
]
Items = Annotated[str | None, Option(metavar="FILE", help="The catalogue.")]
Users = Annotated[str | None, Option(metavar="FILE", help="The users' attributes.")]
Models = Annotated[str | None, Option(metavar="A,B", help="Model names, or labels of the study.")]
Pivots = Annotated[list[str] | None, Option(metavar="DATE", help="Test at this date; repeatable.")]
Window = Annotated[str | None, Option(metavar="7d", help="How long each test lasts.")]
Contexts = Annotated[int | None, Option(metavar="N", help="How many of the latest windows.")]
Surface = Annotated[
    Literal["home", "next_item", "similar_items", "basket"] | None,
    Option(help="Where the lists are shown."),
]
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
    from recsys.config.yaml_text import read_options
    from recsys.study import build_study

    path = Path(source)
    options: dict[str, Any] = read_options(path) if is_study(source) else {"source": source}
    written_baseline = options.get("baseline")
    apply_settings(options, settings)
    _set_tables(options, items, users)
    _set_dates(options, pivots, window, contexts)
    if models is not None:
        names = [name.strip() for name in models.removesuffix(",").split(",")]
        options["models"] = _chosen_models(options.get("models"), names)
        if options.get("baseline") == written_baseline and written_baseline not in names:
            options.pop("baseline", None)
    if is_study(source):
        return build_study(options, path.resolve().parent, path.name).read_from(path)
    return build_study(options, Path.cwd(), "options")


def with_surface(settings: list[str] | None, surface: str | None) -> list[str] | None:
    return [*(settings or []), f"surface={surface}"] if surface else settings


def is_study(source: str) -> bool:
    return Path(source).suffix.lower() in (".yaml", ".yml")


def changed(
    study: "Study", items: str | None, users: str | None, settings: list[str] | None
) -> "Study":
    """For making lists: what only judges models is left out, so that `models` can be replaced."""
    from recsys.study import build_study

    options = study.model_dump(exclude={"baseline", "gates"})
    apply_settings(options, settings)
    _set_tables(options, items, users)
    return build_study(options, Path.cwd(), "options")


def apply_settings(options: dict[str, Any], settings: list[str] | None) -> None:
    """Another kind of split starts afresh, so it is set before the options that go with it."""
    parsed = map(_parse_setting, settings or [])
    for key, value in sorted(parsed, key=lambda setting: setting[0] != "split.kind"):
        if key == "split.kind" and value != _split_kind(options):
            options["split"] = {}
        _put(options, key, value)


def _set_tables(options: dict[str, Any], items: str | None, users: str | None) -> None:
    for table, location in {"items": items, "users": users}.items():
        if location is not None:
            _put(options, f"source.{table}", location)


def _set_dates(
    options: dict[str, Any], pivots: list[str] | None, window: str | None, contexts: int | None
) -> None:
    if contexts is not None and pivots:
        raise InputError("--contexts counts the latest windows and --pivot names them: use one.")
    named = [] if contexts is not None else pivots or None
    for key, value in {"pivots": named, "window": window, "contexts": contexts}.items():
        if value is None:
            continue
        if (kind := _split_kind(options)) != "temporal":
            raise InputError(
                f'--pivot, --window and --contexts choose dates, and the split "{kind}" has none. '
                "Leave them out, or add --set split.kind=temporal."
            )
        _put(options, f"split.{key}", value)


def _split_kind(options: dict[str, Any]) -> Any:
    return _section(options, "split").get("kind", "temporal")


def _absolute(location: str) -> str:
    from recsys.sources.datasets import DATA_SETS

    is_path = "://" not in location and location not in DATA_SETS
    return str(Path(location).expanduser().absolute()) if is_path else location


def _parse_setting(setting: str) -> tuple[str, Any]:
    from recsys.config.yaml_text import parse_yaml

    key, equals, value = setting.partition("=")
    if not equals:
        raise InputError('--set needs KEY=VALUE, such as like_above=3, and one has no "=".')
    # YAML reserves these first characters, and date formats and separators start with them.
    bare = value.startswith(("%", "@", "`", ",", "|", "*", ":"))
    return key.strip(), value if bare else parse_yaml(value, f"--set {key}")


def _put(options: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for name in sections:
        options = _section(options, name)
    options[last] = (
        _absolute(value) if key in _PATHS and value and isinstance(value, str) else value
    )


def _section(options: dict[str, Any], name: str) -> dict[str, Any]:
    section = options.get(name) or {}
    if isinstance(section, str) and name in _BARE_WORDS:
        section = {_BARE_WORDS[name]: section}
    if not isinstance(section, dict):
        example = ", as in --set 'models=[{name: als, factors: 32}]'" if name == "models" else ""
        raise InputError(f'"{name}" has no keys inside it. Set the whole of it{example}.')
    options[name] = section
    return section


def _chosen_models(listed: Any, names: list[str]) -> list[Any]:
    spelt = [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
    by_label = {str(model.get("label") or model.get("name")): model for model in spelt}
    return [by_label.get(name, name) for name in names]
