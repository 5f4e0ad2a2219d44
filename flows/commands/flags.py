"""Several commands share these flags, which make a study or override the one in a file.

`--set KEY=VALUE` reaches any option of a study by its path, as in `--set split.window=7d`.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from recsys.errors import InputError
from recsys.ingest.locations import DATA_SETS, LOCATION_OPTIONS
from recsys.store.workspace import DEFAULT
from recsys.surfaces import SurfaceName

if TYPE_CHECKING:
    from recsys.study import Study

DEFAULT_OUT = Path(DEFAULT)
_BARE_WORDS = {"source": "events", "split": "kind"}
"""A section that is one word, as in `split: random`, is the value of this key."""
_PATHS = {*(f"source.{name}" for name in LOCATION_OPTIONS), "split.test", "pool.items"}
_MODELS = "models."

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
Surface = Annotated[SurfaceName | None, Option(help="Where the lists are shown.")]
Dask = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run the models on this Dask scheduler, or on a `local` one."),
]
Verbose = Annotated[
    bool, Option("--verbose", "-v", help="Also print how the log was read, and the whole verdict.")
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
    """Make the study of a log or of a study's file, with the flags over it.

    A path in a flag starts from the current folder, and a path in the file from the file's folder.
    """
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
    _apply_model_settings(options, settings)
    if is_study(source):
        return build_study(options, path.resolve().parent, path.name).read_from(path)
    return build_study(options, Path.cwd(), "options")


def with_surface(settings: list[str] | None, surface: str | None) -> list[str] | None:
    """Add `--surface` to the settings, as if it were `--set surface=NAME`."""
    return [*(settings or []), f"surface={surface}"] if surface else settings


def is_study(source: str) -> bool:
    return Path(source).suffix.lower() in (".yaml", ".yml")


def overridden(
    study: "Study", items: str | None, users: str | None, settings: list[str] | None
) -> "Study":
    """Apply flags to a run's study. What names its models goes, so that they can be replaced."""
    from recsys.study import build_study

    options = study.model_dump(exclude={"baseline", "export", "gates"})
    apply_settings(options, settings)
    _apply_model_settings(options, settings)
    _set_tables(options, items, users)
    return build_study(options, Path.cwd(), "options")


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


def _chosen_models(listed: Any, names: list[str]) -> list[Any]:
    """Pick the named models, and then the members that they need."""
    from recsys.models.combined.members import labels_used

    by_label = {_label_of(model): model for model in listed} if isinstance(listed, list) else {}
    members = dict.fromkeys(one for name in names for one in labels_used(name, by_label))
    return [by_label.get(name, name) for name in [*names, *(m for m in members if m not in names)]]


def apply_settings(options: dict[str, Any], settings: list[str] | None) -> None:
    """Apply every `--set` but those of models.

    Another kind of split starts afresh, so `split.kind` is set before the split's other options.
    """
    parsed = map(_parse, settings or [])
    for key, value in sorted(parsed, key=lambda setting: setting[0] != "split.kind"):
        if key == "split.kind" and value != _split_kind(options):
            options["split"] = {}
        if not key.startswith(_MODELS):
            _put(options, key, value)


def _apply_model_settings(options: dict[str, Any], settings: list[str] | None) -> None:
    """Apply each `--set models.LABEL.KEY`. These come last, once the models are chosen."""
    for key, value in map(_parse, settings or []):
        if key.startswith(_MODELS):
            model, option = _model_of(options, key.removeprefix(_MODELS))
            _put(model, option, _absolute_in_model(model, option, value))


def _put(options: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for name in sections:
        options = _section(options, name)
    options[last] = _absolute(value) if key in _PATHS else value


def _split_kind(options: dict[str, Any]) -> Any:
    return _section(options, "split").get("kind", "temporal")


def _label_of(model: Any) -> str:
    return str(model.get("label") or model.get("name") if isinstance(model, dict) else model)


def _model_of(options: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    """Find the model whose label begins the key, and the rest of the key. Labels may hold dots."""
    from recsys.config.options import nearest
    from recsys.models.registry import USUAL_NAMES

    section = "models" if options.get("models") else "adjusted_models"
    if not isinstance(models := options.setdefault(section, []), list):
        raise InputError(f"{section} must be a list.")
    listed = [*map(_label_of, models)]
    labels = listed if section == "models" else [*listed, *USUAL_NAMES]
    label = max((one for one in labels if key.startswith(f"{one}.")), key=len, default=None)
    if label is None:
        asked = key.partition(".")[0]
        cure = "Name an option too" if key in labels else f'No model is called "{asked}"'
        raise InputError(f"--set models.LABEL.KEY=VALUE: {cure}. {nearest(asked, labels)}")
    if label not in listed:
        listed.append(label)
        models.append(label)
    at = listed.index(label)
    models[at] = models[at] if isinstance(models[at], dict) else {"name": label}
    return models[at], key.removeprefix(f"{label}.")


def _absolute_in_model(model: dict[str, Any], option: str, value: Any) -> Any:
    """Make a model's path absolute, from the current folder. A module's name is not a path."""
    if option == "path" and model.get("name") == "python" and ".py:" not in str(value):
        return value
    if option == "depends_on" and isinstance(value, list):
        return [*map(_absolute, value)]
    return _absolute(value) if option in ("path", "interpreter", "batch_output") else value


def _absolute(location: Any) -> Any:
    if not (location and isinstance(location, str)) or "://" in location or location in DATA_SETS:
        return location
    return str(Path(location).expanduser().absolute())


def _parse(setting: str) -> tuple[str, Any]:
    from recsys.config.yaml_text import parse_yaml

    key, equals, value = setting.partition("=")
    if not equals:
        raise InputError('--set needs KEY=VALUE, such as like_above=3, and one has no "=".')
    # YAML reserves these first characters, and date formats and separators start with them.
    bare = value.startswith(("%", "@", "`", ",", "|", "*", ":"))
    return key.strip(), value if bare else parse_yaml(value, f"--set {key}")


def _section(options: dict[str, Any], name: str) -> dict[str, Any]:
    section = options.get(name) or {}
    if isinstance(section, str) and name in _BARE_WORDS:
        section = {_BARE_WORDS[name]: section}
    if not isinstance(section, dict):
        raise InputError(f'"{name}" has no keys inside it. Set the whole of it.')
    options[name] = section
    return section
