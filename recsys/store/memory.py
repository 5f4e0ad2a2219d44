"""Choices that a workspace keeps from one night to the next."""

import json
from typing import Any

from recsys.store.files import write_text
from recsys.store.keys import digest
from recsys.store.workspace import Workspace


class Memory:
    def __init__(self, workspace: Workspace, *subject: Any) -> None:
        self.path = workspace.memory / f"{digest(*subject)}.json"

    def recall(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.path.read_bytes()))
        except (FileNotFoundError, ValueError):
            return {}

    def keep(self, choices: dict[str, Any]) -> None:
        write_text(self.path, json.dumps(self.recall() | choices, indent=2))
