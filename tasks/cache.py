"""A stage's result comes from the store, or is computed into it.

The key holds the stage's arguments, the files that they name, the versions of the libraries, and
the whole source of `recsys` and `tasks`. Arguments such as a model bring their own code, so no
smaller part of the source is sure to cover all that a stage runs.

The store is the only cache. Prefect's own would miss every night (its key holds the run's id) or
return files that are gone.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, get_type_hints

from filelock import FileLock

from recsys.config.redaction import keyed_digest
from recsys.errors import InputError
from recsys.models.python import loaded
from recsys.pipeline import progress
from recsys.pipeline.stage import Result, Stage
from recsys.store import stages
from recsys.store.files import file_digest, stamps
from recsys.store.keys import code_digest, digest, source_digest, versions
from recsys.store.saved_choices import SavedChoices
from recsys.store.stages import StageRecord
from recsys.store.workspace import Workspace


class Cache:
    """One run finds and stores its stages through this object, which is sent to Dask's workers."""

    def __init__(self, workspace: Workspace, run_id: str, now: int) -> None:
        self.workspace, self.run_id, self.now = workspace, run_id, now
        self.code, self._secret = running_code(), workspace.secret

    def get(
        self, stage: Stage, arguments: tuple, clock: dict[str, Any], title: str
    ) -> tuple[Result, StageRecord]:
        """Find a stage's result in the store, or compute it and store it.

        What a user's model loads is known only once it has run. So its stage is stored under what
        it did load, and looked for under the present state of what it loaded the last time.
        """
        refuse_other_code(self.code, running_code())
        result_type: type[Result] = get_type_hints(stage.function)["return"]
        keyed_on = arguments if stage.reusable else ()
        readers = _readers(keyed_on)
        declared = [reader.depends_on() for reader in readers]
        files = [file for some in declared for file in some or ()]
        before, digests = stamps(files), {str(file): file_digest(file) for file in files}
        only_in = self.run_id if not stage.reusable or None in declared else None
        variables = [getattr(reader, "variables", {}) for reader in readers]
        last_loaded = SavedChoices(self.workspace, "loaded", stage.name, self._key(readers))

        def folder_for(reads: dict[str, str], run_id: str | None) -> Path:
            key = self._key(keyed_on, variables, sorted(reads.items()), run_id, _code(), versions())
            return self.workspace.stage(stage.name, key)

        reads = loaded.current(last_loaded.recall().get("names", ())) | digests
        folder = folder_for(reads, only_in)
        # A second run that wants the same stage waits here, and then finds it.
        with FileLock(folder / stages.LOCK), progress.working(title) as work:
            os.utime(folder)
            stored = stages.find(folder)
            result = stored and result_type.stored_as(stored, stored.tables)
            if not (stored and result and result.is_fresh(self.now)):
                with loaded.recording() as modules, ThreadPoolExecutor(1) as spare_core:
                    spare_core.submit(stage.meanwhile)
                    result = stage.function(*arguments, **clock)
                if modules:
                    last_loaded.keep({"names": sorted(modules)})
                reads, artifact = digests | modules, result.artifact()
                steady = stamps(files) == before and loaded.UNKNOWN not in modules.values()
                folder = folder_for(reads, only_in if steady else self.run_id)
                stored = stages.save(folder, result.tables, result.facts, result.notes, artifact)
        labels = {"context": result.context, "model": result.model}
        stored = replace(stored, seconds=work.seconds, reads=reads, **labels)  # type: ignore[arg-type]
        return result_type.stored_as(stored, result.tables), stored

    def _key(self, *parts: Any) -> str:
        """Digest with a secret, since manifests show keys and options may hold passwords."""
        return keyed_digest(digest(*parts), self._secret)


def _readers(arguments: tuple) -> list[Any]:
    """Pick the arguments that name files, such as models and a located source."""
    flat = (one for given in arguments for one in (given if isinstance(given, list) else [given]))
    return [one for one in flat if hasattr(one, "depends_on")]


def _code() -> str:
    return digest(code_digest(), source_digest(Path(__file__).parent))


def running_code() -> dict[str, str]:
    """Give the versions that a Dask worker must share with the process that runs the flow."""
    return versions() | {"recsys's source": _code()[:8]}


def refuse_other_code(ours: dict[str, str], theirs: dict[str, str]) -> None:
    for name in ours.keys() & theirs.keys() - {"python"}:
        if ours[name] != theirs[name]:
            raise InputError(
                f"A Dask worker has {name} {theirs[name]}, and this command has {ours[name]}. "
                "Install the same versions on every worker, and restart them."
            )
