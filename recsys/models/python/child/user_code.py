"""This module finds and imports the user's code, and says where that code went wrong."""

import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from recsys.errors import ModelError

_STANDARD = Path(os.__file__).parent
_INSTALLED = {"site-packages", "dist-packages"}


def resolve_class_path(path: str, base: Path) -> str:
    """Check `file.py:Class` or `module:Class`, and make a place under `base` an absolute file."""
    place, _, name = path.rpartition(":")
    if not place or not name.isidentifier():
        raise ValueError(f'"{path}" names no class. Write my_model.py:MyModel or module:MyModel.')
    if place.endswith(".py"):
        return f"{base / Path(place).expanduser()}:{name}"
    if not all(part.isidentifier() for part in place.split(".")):
        raise ValueError(f'"{place}" is neither a .py file nor the name of a module.')
    stem = base.joinpath(*place.split("."))
    files = [file for file in (stem / "__init__.py", stem.with_suffix(".py")) if file.is_file()]
    return f"{files[0]}:{name}" if files else path


def root_of(file: Path) -> Path:
    """Return the folder from which a file is imported: its own, or the one above its package."""
    root = file.parent
    while (root / "__init__.py").is_file() and root.name:
        root = root.parent
    return root


def import_from(place: str) -> ModuleType:
    """Import a module or a file, under a name by which worker processes can import it too.

    A file's neighbours come right after the standard library, since another copy of the same
    project may be importable.
    """
    importlib.invalidate_caches()
    if not place.endswith(".py"):
        return importlib.import_module(place)
    file = Path(place)
    root = root_of(file)
    name = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    if file.parent == root and _is_taken(name, file):
        name, os.environ["RECSYS_MODEL_FILE"] = "_own_model", place
    standard = [one for one in sys.path if _is_standard(Path(one))]
    sys.path[:] = dict.fromkeys([*standard, str(root), *_namespace_roots(file, root), *sys.path])
    module = importlib.import_module(name)
    if not (module.__file__ and file.samefile(module.__file__)):
        raise ImportError(f"the name {name} belongs to {module.__file__}. Rename your package")
    return module


def _is_standard(path: Path) -> bool:
    return path.is_relative_to(_STANDARD) and not _INSTALLED & {*path.parts}


def _is_taken(name: str, file: Path) -> bool:
    """Tell if a file must leave its name to a library, which a file `implicit.py` may import."""
    if (
        not name.isidentifier()
        or name in sys.modules
        or (file.parent / name / "__init__.py").exists()
    ):
        return True
    if not (spec := importlib.util.find_spec(name)) or not spec.origin:
        return False
    found = Path(spec.origin)
    return not spec.has_location or _is_standard(found) or bool(_INSTALLED & {*found.parts})


def _namespace_roots(file: Path, root: Path) -> Iterator[str]:
    """Find the folder above a package with no `__init__.py`, if a copy of it is importable."""
    for folder in (root, *root.parents):
        name = folder.name
        if name.isidentifier() and name not in sys.modules:
            copies = getattr(importlib.util.find_spec(name), "submodule_search_locations", None)
            if any((one / file.relative_to(folder)).is_file() for one in map(Path, copies or ())):
                yield str(folder.parent)


@contextmanager
def as_model_error(step: str) -> Iterator[None]:
    """Turn whatever the user's code raises in the block into a ModelError that names the step."""
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        what = shortened(f"{type(error).__name__}: {error}".removesuffix(": "), 1000)
        raise ModelError(f"{step} raised {what}{_where(error)}") from error


def shortened(text: str, most: int) -> str:
    """Cut the text between two words, since half of a secret or of an id could not be masked."""
    return text if len(text) <= most else " ".join([*text[: most + 1].split(" ")[:-1], "…"])


def _where(error: BaseException) -> str:
    """Name the innermost line in the folder where the user's code was entered."""
    plumbing = Path(__file__).parents[3], Path(traceback.__file__).parent / "importlib"
    lines = [
        (Path(frame.filename), frame)
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.line and not any(map(Path(frame.filename).is_relative_to, plumbing))
    ]
    if not lines:
        return "."
    file, frame = [line for line in lines if line[0].parent == lines[0][0].parent][-1]
    return f" ({file.name}, line {frame.lineno}: {frame.line})"
