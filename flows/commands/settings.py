"""`--set KEY=VALUE`: one option of a study, by its path."""

from pathlib import Path
from typing import Any

from recsys.errors import InputError
from recsys.ingest.datasets import DATA_SETS
from recsys.ingest.places import PLACES

_BARE_WORDS = {"source": "events", "split": "kind"}
"""The key that a section stands for when it is one word, as in `split: random`."""
_PATHS = {*(f"source.{name}" for name in PLACES), "split.test"}
_MODELS = "models."


def apply_settings(options: dict[str, Any], settings: list[str] | None) -> None:
    """Another kind of split starts afresh, so it is set before the options that go with it."""
    for key, value in sorted(_parsed(settings), key=lambda setting: setting[0] != "split.kind"):
        if key == "split.kind" and value != split_kind(options):
            options["split"] = {}
        if not key.startswith(_MODELS):
            put(options, key, value)


def apply_model_settings(options: dict[str, Any], settings: list[str] | None) -> None:
    """Those written as `models.LABEL.KEY`. They come last, once the models are chosen."""
    for key, value in _parsed(settings):
        if key.startswith(_MODELS):
            model, option = _model_of(options, key.removeprefix(_MODELS))
            put(model, option, _from_here(model, option, value))


def put(options: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for name in sections:
        options = _section(options, name)
    options[last] = _absolute(value) if key in _PATHS else value


def split_kind(options: dict[str, Any]) -> Any:
    return _section(options, "split").get("kind", "temporal")


def label_of(model: Any) -> str:
    return str(model.get("label") or model.get("name") if isinstance(model, dict) else model)


def _model_of(options: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    """The model whose label begins the key, and the rest of the key. A label may hold dots."""
    from recsys.config.options import nearest
    from recsys.models.registry import USUAL_NAMES

    section = "models" if options.get("models") else "adjusted_models"
    if not isinstance(models := options.setdefault(section, []), list):
        raise InputError(f"{section} must be a list.")
    listed = [*map(label_of, models)]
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


def _from_here(model: dict[str, Any], option: str, value: Any) -> Any:
    """Paths in flags start from the current folder. A module's name is not one."""
    if option == "path" and model.get("name") == "python" and ".py:" not in str(value):
        return value
    if option == "depends_on" and isinstance(value, list):
        return [*map(_absolute, value)]
    return _absolute(value) if option in ("path", "interpreter", "batch_output") else value


def _absolute(location: Any) -> Any:
    if not (location and isinstance(location, str)) or "://" in location or location in DATA_SETS:
        return location
    return str(Path(location).expanduser().absolute())


def _parsed(settings: list[str] | None) -> list[tuple[str, Any]]:
    return [_parse(setting) for setting in settings or []]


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
