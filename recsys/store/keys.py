"""A stage's key: its parameters, its inputs' content, its code and the libraries under it."""

import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import xxhash
from pydantic_core import to_json

LAYERS = (
    "ingest",
    "senscritique",
    "simulator",
    "training",
    "surfaces",
    "splits",
    "ranking",
    "models",
    "metrics",
    "tuning",
    "personalize",
    "statistics",
    "gates",
    "online",
    "analysis",
    "history",
    "report",
)
"""A layer imports only those before it, so a stage's code is its own layer and the earlier ones."""

LIBRARIES = (
    "charset-normalizer",
    "duckdb",
    "great-expectations",
    "numba",
    "numpy",
    "optuna",
    "pandas",
    "prefect",
    "pyarrow",
    "python-calamine",
    "recsys-eval",
    "scikit-learn",
    "scipy",
    "vl-convert-python",
)


def digest(*parts: Any) -> str:
    """Of anything that pydantic can write as JSON, small frames, and what has a `digest`."""
    return xxhash.xxh3_128_hexdigest(to_json(parts, fallback=_content))


def _content(part: Any) -> Any:
    return part.to_csv(index=False) if hasattr(part, "to_csv") else part.digest


@cache
def code_digest(layer: str = LAYERS[-1]) -> str:
    library = Path(__file__).parent.parent
    later = LAYERS[LAYERS.index(layer) + 1 :]
    return digest([one for name, one in source_digests(library).items() if name not in later])


@cache
def source_digests(package: Path) -> dict[str, str]:
    """One digest for each file or folder at the top of a package."""
    states: dict[str, xxhash.xxh3_128] = {}
    for path in sorted(package.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            name = path.relative_to(package)
            state = states.setdefault(name.parts[0], xxhash.xxh3_128())
            state.update(name.as_posix().encode() + path.read_bytes())
    return {name: state.hexdigest() for name, state in states.items()}


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found
