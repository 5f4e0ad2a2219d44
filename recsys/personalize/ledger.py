"""The record of everything that we create at AWS, written before it is created.

An entry belongs to one training. Its names start with a random word, so no other workspace or
person has a resource of the same name. Whoever works on an entry holds its lock, which the
operating system releases if they die: an entry with a free lock is what a crash left.
"""

import os
import secrets
import shlex
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from recsys.errors import ModelError
from recsys.store.files import replacing


class Resource(BaseModel):
    kind: str
    name: str
    parent: str | None = None
    """The ARN under which the service lists it."""
    arn: str | None = None
    """Empty until the service has confirmed it. It may exist even so."""


class LedgerEntry(BaseModel):
    key: str
    region: str
    bucket: str
    prefix: str
    name: str = Field(default_factory=lambda: f"recsys-{secrets.token_hex(8)}")
    resources: list[Resource] = []
    closing: bool = False
    """Deletion has begun, so the entry cannot be resumed."""

    @property
    def folder(self) -> str:
        """Every object of ours in the bucket starts with this."""
        return f"{self.prefix}/{self.name}/"

    def of_kind(self, kind: str) -> list[Resource]:
        return [resource for resource in self.resources if resource.kind == kind]


@dataclass(frozen=True)
class Ledger:
    workspace: Path

    @property
    def root(self) -> Path:
        return self.workspace / "personalize"

    @property
    def cleanup_command(self) -> str:
        return shlex.join(["recsys", "personalize", "cleanup", "--out", str(self.workspace)])

    def results(self, key: str) -> Path:
        return self.root / "results" / key

    def open_keys(self) -> list[str]:
        return sorted(path.stem for path in self.root.glob("ledger/*.json"))

    def abandoned(self) -> set[str]:
        """The keys of what no run is looking after."""
        return {key for key in self.open_keys() if not self.is_live(key)}

    def read(self, key: str) -> LedgerEntry | None:
        try:
            return LedgerEntry.model_validate_json(self._file(key).read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise ModelError(
                f"{self._file(key)} is damaged. Look in the AWS console for resources whose names "
                "start with recsys-, delete those that no run uses, then delete this file."
            ) from None

    def write(self, entry: LedgerEntry) -> None:
        with replacing(self._file(entry.key)) as temporary, temporary.open("wb") as file:
            file.write(entry.model_dump_json(indent=2).encode())
            file.flush()
            os.fsync(file.fileno())

    def close(self, entry: LedgerEntry) -> None:
        self._file(entry.key).unlink()

    def try_lock(self, key: str) -> BaseFileLock | None:
        """The lock, held, unless somebody else has it."""
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.root / "locks" / key, thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            return None
        return lock

    def is_live(self, key: str) -> bool:
        if lock := self.try_lock(key):
            lock.release()
        return lock is None

    def _file(self, key: str) -> Path:
        return self.root / "ledger" / f"{key}.json"
