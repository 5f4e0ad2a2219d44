"""A workspace is the folder that holds the runs and the cache."""

import json
from pathlib import Path
from typing import Self

from recsys.errors import InputError
from recsys.store.files import make_secret, secret_of, write_text

DEFAULT = "data/workspace"
FORMAT_VERSION = 1
MARKER = ".recsys.json"
_CLAIMED = ".recsys"


class Workspace:
    """A workspace knows where each kind of file goes under its root, which need not exist."""

    def __init__(self, folder: str | Path) -> None:
        self.root = Path(folder).expanduser().resolve()
        self.stages = self.root / "stages"
        self.runs = self.root / "runs"
        self.drafts = self.root / "drafts"
        """Runs are written here, and then moved to `runs`."""
        self.downloads = self.root / "downloads"
        self.memory = self.root / "memory"
        """This folder holds what earlier runs chose, and later ones keep."""
        self.locks = self.root / "locks"
        self.server = self.root / "server"
        """This folder holds the password, address and database of `recsys serve`."""

    @classmethod
    def create(cls, folder: str | Path) -> Self:
        """Open a workspace for writing, and make it if there is none."""
        new = cls(folder)
        known = new._has_marker()
        try:
            new.stages.mkdir(parents=True, exist_ok=True)
            make_secret(new.root)
        except OSError as error:
            raise InputError(f"{new.root} cannot be the workspace: {error.strerror}.") from error
        if not known:
            write_text(new.root / MARKER, json.dumps({"format_version": FORMAT_VERSION}))
        return new

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        """Open a workspace that exists. Nothing is written."""
        found = cls(folder)
        if found._has_marker() or any(found.runs.glob("*Z-*/manifest.json")):
            return found
        raise InputError(
            f"{found.root} is not a workspace. Name one with --out, or evaluate a log."
        )

    @classmethod
    def if_any(cls, folder: str | Path) -> Self | None:
        """Open the workspace if there is one, for a command that can do without."""
        found = cls(folder)
        return found if found._has_marker() else None

    @property
    def secret(self) -> bytes:
        return secret_of(self.root)

    def stage(self, name: str, key: str) -> Path:
        return self.stages / name / key

    def _has_marker(self) -> bool:
        """Tell whether the root is marked as a workspace, and refuse one of a newer format."""
        try:
            refuse_newer(json.loads((self.root / MARKER).read_bytes())["format_version"], self.root)
        except (OSError, ValueError, KeyError, TypeError):
            return False
        return True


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
