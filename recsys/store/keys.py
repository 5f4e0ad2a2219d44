"""Cache keys are digests of values, of the source code, and of the libraries' versions."""

import pickle
import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import xxhash
from pydantic_core import to_json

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
    "recsys-backtest",
    "scikit-learn",
    "scipy",
    "vl-convert-python",
)


def digest(*parts: Any) -> str:
    """Digest anything that pydantic can write as JSON, small frames, and what has a `digest`."""
    return xxhash.xxh3_128_hexdigest(to_json(parts, fallback=_content))


def _content(part: Any) -> Any:
    return part.to_csv(index=False) if hasattr(part, "to_csv") else part.digest


def memory_digest(*parts: Any) -> str:
    """Digest objects with large arrays. Equal ones may differ in it, but unequal ones always do."""
    state = xxhash.xxh3_128()
    state.update(pickle.dumps(parts, 5, buffer_callback=lambda data: state.update(data.raw())))
    return state.hexdigest()


def code_digest() -> str:
    """Digest the whole source of the package `recsys`."""
    return source_digest(Path(__file__).parent.parent)


@cache
def source_digest(package: Path) -> str:
    """Digest the name and the content of every file of a package, templates included."""
    state = xxhash.xxh3_128()
    for path in sorted(package.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            state.update(path.relative_to(package).as_posix().encode() + path.read_bytes())
    return state.hexdigest()


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found
