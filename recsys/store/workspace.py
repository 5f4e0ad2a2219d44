"""A workspace is the folder that holds the runs and the cache."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from recsys.errors import InputError
from recsys.store.files import make_secret, secret_of, write_text

DEFAULT = "data/workspace"
FORMAT_VERSION = 1
MARKER = ".recsys.json"
_CLAIMED = ".recsys"


@dataclass(frozen=True)
class Workspace:
    """A workspace knows where each kind of file goes under its root."""

    root: Path

    @classmethod
    def create(cls, folder: str | Path) -> Self:
        root = Path(folder).expanduser().resolve()
        known = _check_marker(root)
        try:
            (root / "stages").mkdir(parents=True, exist_ok=True)
            make_secret(root)
        except OSError as error:
            raise InputError(f"{root} cannot be the workspace: {error.strerror}.") from error
        if not known:
            write_text(root / MARKER, json.dumps({"format_version": FORMAT_VERSION}))
        return cls(root)

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        """Open a workspace that exists. Nothing is written."""
        root = Path(folder).expanduser().resolve()
        if not _check_marker(root) and not any(root.glob("runs/*Z-*/manifest.json")):
            raise InputError(f"{root} is not a workspace. Name one with --out, or evaluate a log.")
        return cls(root)

    @classmethod
    def if_any(cls, folder: str | Path) -> Self | None:
        """Open the workspace if there is one, for a command that can do without."""
        root = Path(folder).expanduser().resolve()
        return cls(root) if _check_marker(root) else None

    @property
    def secret(self) -> bytes:
        return secret_of(self.root)

    def stage(self, name: str, key: str) -> Path:
        return self.stages / name / key

    @property
    def stages(self) -> Path:
        return self.root / "stages"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def drafts(self) -> Path:
        """Runs are written here, and then moved to `runs`."""
        return self.root / "drafts"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def memory(self) -> Path:
        """This folder holds what earlier runs chose, and later ones keep."""
        return self.root / "memory"

    @property
    def locks(self) -> Path:
        return self.root / "locks"

    @property
    def server(self) -> Path:
        """This folder holds the password, address and database of `recsys serve`."""
        return self.root / "server"


def claim(folder: Path) -> Path:
    """Make a folder whose files have common names, unless it is already someone else's."""
    folder.mkdir(exist_ok=True)
    names = {path.name for path in folder.iterdir()}
    if names and _CLAIMED not in names:
        raise InputError(
            f"{folder} holds files that recsys did not write, and it needs a folder of that name. "
            "Choose another workspace with --out."
        )
    (folder / _CLAIMED).touch()
    return folder


def refuse_newer(version: int, place: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{place} has format version {version}, and this recsys reads up to "
            f"{FORMAT_VERSION}. Upgrade recsys, or use another workspace."
        )


def _check_marker(root: Path) -> bool:
    try:
        refuse_newer(json.loads((root / MARKER).read_bytes())["format_version"], root)
    except (OSError, ValueError, KeyError, TypeError):
        return False
    return True
