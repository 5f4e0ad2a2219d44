"""Where things are in a workspace."""

from dataclasses import dataclass
from pathlib import Path

from recsys.errors import InputError

DEFAULT = "data/workspace"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def create(cls, folder: str | Path) -> "Workspace":
        root = Path(folder).expanduser().resolve()
        try:
            (root / "stages").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{root} cannot be the workspace: {error.strerror}.") from error
        return cls(root)

    def stage(self, name: str, key: str) -> Path:
        return self.root / "stages" / name / key

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def memory(self) -> Path:
        """What earlier runs chose, and later ones keep."""
        return self.root / "memory"
