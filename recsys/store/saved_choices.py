"""A workspace keeps some choices from one night to the next."""

import json
from contextlib import suppress
from typing import Any

from recsys.store.files import write_text
from recsys.store.keys import digest
from recsys.store.workspace import Workspace


class SavedChoices:
    """The choices about one subject are one JSON file. With no workspace, nothing is kept."""

    def __init__(self, workspace: Workspace | None, *subject: Any, read_only: bool = False) -> None:
        self._path = workspace and workspace.memory / f"{digest(*subject)}.json"
        self._read_only = read_only

    def recall(self) -> dict[str, Any]:
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads(self._path.read_bytes())) if self._path else {}
        return {}

    def keep(self, choices: dict[str, Any]) -> None:
        if self._path and not self._read_only:
            write_text(self._path, json.dumps(self.recall() | choices, indent=2))
