"""The ledger records everything that we create at AWS, before it is created.

An entry belongs to one training. Its names start with a random word, so no other workspace or
person has a resource of the same name. Whoever works on an entry holds its lock, which the
operating system releases if they die: an entry with a free lock is what a crash left.

    WORKSPACE/personalize/
        ledger/KEY.json                   the entry, while anything may exist at AWS
        locks/KEY
        results/KEY/training.json         what the service said of the training
        results/KEY/CONFIG/PART.parquet   the lists that were paid for
"""

import os
import secrets
import shlex
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from recsys.errors import ModelError
from recsys.store.files import replacing


class Resource(BaseModel):
    """A resource is one thing at AWS, such as a dataset or a campaign."""

    kind: str
    name: str
    parent: str | None = None
    """The service lists the resource under the parent that has this ARN."""
    arn: str | None = None
    """The ARN is None until the service has confirmed it. The resource may exist even so."""


class LedgerEntry(BaseModel):
    """An entry lists the resources of one training, in the order in which they were made."""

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
        """Return the prefix of all our objects in the bucket."""
        return f"{self.prefix}/{self.name}/"

    def of_kind(self, kind: str) -> list[Resource]:
        return [resource for resource in self.resources if resource.kind == kind]


@dataclass(frozen=True)
class Ledger:
    """The ledger is a workspace's record of open trainings, and says where their results go."""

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
        """List the trainings that may still have something at AWS."""
        return sorted(path.stem for path in self.root.glob("ledger/*.json"))

    def abandoned(self) -> set[str]:
        """Return the keys of the open trainings that no run is looking after."""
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

    def try_lock(self, key: str) -> AbstractContextManager[object] | None:
        """Take the lock unless somebody else has it. Leaving a `with` block on it releases it."""
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        held = ExitStack()
        try:
            held.enter_context(FileLock(self.root / "locks" / key, timeout=0, thread_local=False))
        except Timeout:
            return None
        return held

    def is_live(self, key: str) -> bool:
        """Return whether a run is working on this training now."""
        if (lock := self.try_lock(key)) is None:
            return True
        with lock:
            return False

    def _file(self, key: str) -> Path:
        return self.root / "ledger" / f"{key}.json"
