"""The flags that several commands share, and the study that they make."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from flows.commands.settings import apply_model_settings, apply_settings, label_of, put, split_kind
from recsys.errors import InputError
from recsys.store.workspace import DEFAULT
from recsys.surfaces import SurfaceName

if TYPE_CHECKING:
    from recsys.study import Study

DEFAULT_OUT = Path(DEFAULT)

Source = Annotated[
    str, Argument(metavar="SOURCE", help="A log (file, folder, glob, URL or name) or a study.yaml.")
]
Out = Annotated[Path, Option(metavar="DIR", help="The workspace, which keeps stages and runs.")]
Consulted = Annotated[
    Path, Option("--workspace", metavar="DIR", help="Keep to the choices that its runs made.")
]
Run = Annotated[str, Option(metavar="ID", help="An id, its end, or `previous`.")]
Items = Annotated[str | None, Option(metavar="FILE", help="The catalogue.")]
Users = Annotated[str | None, Option(metavar="FILE", help="The users' attributes.")]
Models = Annotated[str | None, Option(metavar="A,B", help="Model names, or labels of the study.")]
Pivots = Annotated[list[str] | None, Option(metavar="DATE", help="Test at this date; repeatable.")]
Window = Annotated[str | None, Option(metavar="7d", help="How long each test lasts.")]
Contexts = Annotated[int | None, Option(metavar="N", help="How many of the latest windows.")]
Surface = Annotated[
    SurfaceName | None,
    Option(help="Where the lists are shown."),
]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="Any option of a study, such as models.als.factors=32."
    ),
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
    apply_model_settings(options, settings)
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
    apply_model_settings(options, settings)
    _set_tables(options, items, users)
    return build_study(options, Path.cwd(), "options")


def _set_tables(options: dict[str, Any], items: str | None, users: str | None) -> None:
    for table, location in {"items": items, "users": users}.items():
        if location is not None:
            put(options, f"source.{table}", location)


def _set_dates(
    options: dict[str, Any], pivots: list[str] | None, window: str | None, contexts: int | None
) -> None:
    if contexts is not None and pivots:
        raise InputError("--contexts counts the latest windows and --pivot names them: use one.")
    named = [] if contexts is not None else pivots or None
    for key, value in {"pivots": named, "window": window, "contexts": contexts}.items():
        if value is None:
            continue
        if (kind := split_kind(options)) != "temporal":
            raise InputError(
                f'--pivot, --window and --contexts choose dates, and the split "{kind}" has none. '
                "Leave them out, or add --set split.kind=temporal."
            )
        put(options, f"split.{key}", value)


def _chosen_models(listed: Any, names: list[str]) -> list[Any]:
    by_label = {label_of(model): model for model in listed} if isinstance(listed, list) else {}
    return [by_label.get(name, name) for name in names]
