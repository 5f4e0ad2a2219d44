"""A study from its YAML file."""

from pathlib import Path
from typing import Any

from recsys.options import validated
from recsys.study import Study
from recsys.yaml_text import read_options


def load_study(path: str | Path) -> Study:
    path = Path(path)
    return build_study(read_options(path), path.resolve().parent, path.name)


def build_study(options: dict[str, Any], base: Path, origin: str) -> Study:
    return validated(Study, options, origin, base)
