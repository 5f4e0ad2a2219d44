"""A stage's key, and its result from the store or computed into it.

The store is the only cache. Prefect's own would miss every night (its key holds the run's id) or
return files that are gone.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from recsys.config.withheld import keyed
from recsys.errors import InputError
from recsys.models.python import loaded
from recsys.pipeline import progress
from recsys.pipeline.result import Result
from recsys.store import stages
from recsys.store.files import file_digest, stamps
from recsys.store.keys import code_digest, digest, source_digests, versions
from recsys.store.saved_choices import SavedChoices
from recsys.store.stages import StageRecord
from recsys.store.workspace import Workspace


class Cache:
    """A workspace's stages, as one run sees them. It is sent to Dask's workers."""

    def __init__(self, workspace: Workspace, run_id: str, now: int) -> None:
        self.workspace, self.run_id, self.now = workspace, run_id, now
        self.code, self._secret = running_code(), workspace.secret

    def get(
        self,
        name: str,
        layer: str,
        arguments: tuple | None,
        kind: type[Result],
        compute: Callable[[], tuple[Result, str]],
        title: str,
    ) -> tuple[Result, StageRecord]:
        """The key holds the arguments, the files that they name, and the code that runs.

        What a user's model loads is known only once it has run. So its stage is stored under what
        it did load, and looked for under the present state of what it loaded the last time.
        """
        refuse_other_code(self.code, running_code())
        readers = _readers(arguments or ())
        declared = [reader.depends_on() for reader in readers]
        files = [file for some in declared for file in some or ()]
        before, digests = stamps(files), {str(file): file_digest(file) for file in files}
        only_in = self.run_id if arguments is None or None in declared else None
        variables = [getattr(reader, "variables", {}) for reader in readers]
        memory = SavedChoices(self.workspace, "loaded", name, self._key(readers))

        def folder_for(reads: dict[str, str], run_id: str | None) -> Path:
            code = code_digest(layer), source_digests(Path(__file__).parent), versions()
            return self.workspace.stage(
                name, self._key(arguments, variables, sorted(reads.items()), run_id, code)
            )

        reads = loaded.current(memory.recall().get("names", ())) | digests
        folder = folder_for(reads, only_in)
        # A second run that wants the same stage waits here, and then finds it.
        with FileLock(folder / stages.LOCK), progress.working(title) as work:
            os.utime(folder)
            stage = stages.find(folder)
            result = stage and kind.stored_as(stage, stage.tables)
            if not (stage and result and result.is_fresh(self.now)):
                with loaded.recording() as modules:
                    result, artifact = compute()
                if modules:
                    memory.keep({"names": sorted(modules)})
                reads = digests | modules
                steady = stamps(files) == before and loaded.UNKNOWN not in modules.values()
                folder = folder_for(reads, only_in if steady else self.run_id)
                stage = stages.save(folder, result.tables, result.facts, result.notes, artifact)
        labels = {"context": result.context, "model": result.model}
        stage = replace(stage, seconds=work.seconds, reads=reads, **labels)  # type: ignore[arg-type]
        return kind.stored_as(stage, result.tables), stage

    def _key(self, *parts: Any) -> str:
        """Manifests name the stages' folders, and options may hold passwords."""
        return keyed(digest(*parts), self._secret)


def _readers(arguments: tuple) -> list[Any]:
    """The arguments that name files, such as models and a located source."""
    flat = (one for given in arguments for one in (given if isinstance(given, list) else [given]))
    return [one for one in flat if hasattr(one, "depends_on")]


def running_code() -> dict[str, str]:
    """What a process on another machine must share with the one that runs the flow."""
    own = digest(code_digest(), source_digests(Path(__file__).parent))
    return versions() | {"recsys's source": own[:8]}


def refuse_other_code(ours: dict[str, str], theirs: dict[str, str]) -> None:
    for name in ours.keys() & theirs.keys() - {"python"}:
        if ours[name] != theirs[name]:
            raise InputError(
                f"A Dask worker has {name} {theirs[name]}, and this command has {ours[name]}. "
                "Install the same versions on every worker, and restart them."
            )
