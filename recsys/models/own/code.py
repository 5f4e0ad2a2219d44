"""Finding the user's code, and running it so that its faults and its modules stay its own."""

import importlib
import importlib.util
import modulefinder
import pkgutil
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from recsys.config.options import nearest
from recsys.errors import ModelError
from recsys.store.keys import digest

_ONE_AT_A_TIME = threading.RLock()
_INSTALLED = {"site-packages", "dist-packages"}
_OURS = {"tasks", "flows"}
"""Names of this project's packages that a user's modules may well have too."""


def anchored(path: str, base: Path) -> str:
    """`file.py:Class` or `module:Class`, with a place under `base` made an absolute file."""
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


class Code:
    """One fresh copy of the user's modules. Only inside `running` can they be imported."""

    def __init__(self, path: str) -> None:
        self._place, _, self._name = path.rpartition(":")
        self._file = Path(self._place) if self._place.endswith(".py") else None
        self._root = self._file and self._file.parent
        while self._root and (self._root / "__init__.py").is_file() and self._root.name:
            self._root = self._root.parent
        beside = pkgutil.iter_modules([str(self._root)]) if self._root else ()
        self._names = {module.name for module in beside} - {"recsys", "__main__"}
        self._folders = {one.name for one in self._root.glob("*/")} if self._root else set()
        self._alias = f"own_model_{digest(self._place)}"
        self._modules: dict[str, ModuleType] = {}

    def sources(self) -> list[Path] | None:
        """Its file, and the files beside it that it imports. None if they cannot be told."""
        try:
            if self._file is None:
                return self._sources_of_module()
            finder = modulefinder.ModuleFinder([str(self._root)], excludes=["recsys"])
            if self._file.parent == self._root:
                finder.run_script(str(self._file))
            else:
                finder.import_hook(self._dotted())
        except Exception:
            return None
        files = (vars(module)["__file__"] for module in finder.modules.values())
        return sorted({Path(file) for file in files if file})

    def load(self) -> Any:
        """The class."""
        if self._file and not self._file.is_file():
            raise ModelError(f"there is no file {self._file}.")
        with self.running("loading it"):
            module = self._import()
        if not callable(getattr(module, self._name, None)):
            classes = [name for name, value in vars(module).items() if isinstance(value, type)]
            cure = nearest(self._name, classes) if classes else ""
            raise ModelError(f'{self._place} has no class "{self._name}". {cure}')
        return getattr(module, self._name)

    @contextmanager
    def running(self, step: str) -> Iterator[None]:
        with _ONE_AT_A_TIME, self._importable():
            try:
                yield
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                what = f"{type(error).__name__}: {error}".removesuffix(": ")[:1000]
                raise ModelError(f"{step} raised {what}{_where(error)}") from error

    def _sources_of_module(self) -> list[Path] | None:
        """An installed library's other files are not followed. Those of a checkout are."""
        origin = Path(importlib.util.find_spec(self._place).origin)  # type: ignore[union-attr, arg-type]
        if origin.suffix != ".py" or not _INSTALLED.isdisjoint(origin.parts):
            return [origin]
        return Code(f"{origin}:{self._name}").sources()

    def _import(self) -> ModuleType:
        if self._file is None or self._file.parent != self._root:
            return importlib.import_module(self._dotted())
        module = sys.modules[self._alias] = ModuleType(self._alias)
        module.__file__ = str(self._file)
        exec(compile(self._file.read_bytes(), self._file, "exec"), vars(module))
        return module

    def _dotted(self) -> str:
        if self._file is None or self._root is None:
            return self._place
        parts = self._file.relative_to(self._root).with_suffix("").parts
        return ".".join(parts).removesuffix(".__init__")

    @contextmanager
    def _importable(self) -> Iterator[None]:
        if self._root is None:
            yield
            return
        # Last on the path, so that a file called implicit.py can still import the library.
        sys.path.insert(0 if self._names & _OURS else len(sys.path), str(self._root))
        # Bytecode is trusted by the second and the size of its source, so a quick edit can be lost.
        writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        importlib.invalidate_caches()
        others = self._withdraw(self._is_in_the_way)
        sys.modules.update(self._modules)
        try:
            yield
        finally:
            self._modules = self._withdraw(self._is_theirs)
            sys.modules.update(others)
            sys.dont_write_bytecode = writes
            with suppress(ValueError):
                sys.path.remove(str(self._root))

    def _withdraw(self, wanted: Callable[[str], bool]) -> dict[str, ModuleType]:
        """Take some top-level modules, with all below them, out of `sys.modules`."""
        tops = {
            name
            for name in (*self._names, *self._folders - {*_OURS, "recsys"}, self._alias)
            if name in sys.modules and wanted(name)
        }
        names = [name for name in (list(sys.modules) if tops else ()) if name.split(".")[0] in tops]
        return {name: sys.modules.pop(name) for name in names}

    def _is_theirs(self, name: str) -> bool:
        module = sys.modules[name]
        places = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or ""]
        return name == self._alias or any(Path(place).parent == self._root for place in places)

    def _is_in_the_way(self, name: str) -> bool:
        return name in _OURS or self._is_theirs(name)


def _where(error: BaseException) -> str:
    """The innermost line in the folder where the user's code was entered."""
    plumbing = Path(__file__).parents[2], Path(traceback.__file__).parent / "importlib"
    lines = [
        (Path(frame.filename), frame)
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.line and not any(map(Path(frame.filename).is_relative_to, plumbing))
    ]
    if not lines:
        return "."
    file, frame = [line for line in lines if line[0].parent == lines[0][0].parent][-1]
    return f" ({file.name}, line {frame.lineno}: {frame.line})"
