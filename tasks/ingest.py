"""Read the source, and store the log with its rejected rows."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, fields, replace
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow.parquet as pq
from prefect.states import Completed, State

from recsys.errors import InputError, TransientError
from recsys.log import Events, Log
from recsys.quality import ingest as ingestion
from recsys.quality.anomalies import staleness
from recsys.quality.likes import SCALES
from recsys.sources.locate import Located, locate
from recsys.sources.origin import origin
from recsys.sources.source import Source
from recsys.store.files import file_digest
from recsys.store.memory import Memory
from recsys.store.stages import Output, Stage
from tasks import markdown
from tasks.stage import Job, run_stage, stage_task

_STORED = [field.name for field in fields(Events) if field.name != "like"]
_just_read: dict[str, Log] = {}
"""A log that this process has just stored, kept until its first use to save decoding it again."""


@stage_task("read the log")
def ingest(job: Job) -> State[Stage]:
    source, held_out = job.study.source, job.study.split.held_out
    located = locate(source, job.workspace.downloads, held_out)
    state, notes = _read(job, located, source), list(located.notes)
    if source.scale is None and (tonight := _stage(state).facts["scale"]):
        memory = Memory(job.workspace, "scale", origin(source), source.columns.rating)
        if (earlier := memory.recall().get("scale", tonight)) != tonight:
            # A log that no longer fits the earlier scale at all has been replaced.
            with suppress(InputError):
                state = _read(job, located, source.model_copy(update={"scale": earlier}))
            notes.append(
                f"The scores now look like {SCALES[tonight].words}; earlier runs found "
                f"{SCALES[earlier].words}. Set source.scale to settle it."
            )
        memory.keep({"scale": _stage(state).facts["scale"]})
    stage = _stage(state)
    if stage.facts["timed"]:
        last, zone = stage.facts["last_event"], stage.facts["timezone"]
        notes += staleness(last, job.now, source, zone)
    return Completed(name=state.name, data=replace(stage, notes=stage.notes + notes))


def _stage(state: State[Stage]) -> Stage:
    return cast(Stage, state.data)


def _read(job: Job, located: Located, source: Source) -> State[Stage]:
    before = _stamps(located.files)
    digests = {str(file): file_digest(file) for file in located.files}
    any_score = job.study.like_above is not None
    computed: list[Log] = []

    def compute() -> Output:
        with ThreadPoolExecutor(1) as spare_core:
            spare_core.submit(import_module, "great_expectations")  # A new log will be validated.
            ingested = ingestion.ingest(located, source, any_score, job.now)
        if _stamps(located.files) != before:
            raise TransientError("A file changed while it was read. Run again once it is written.")
        computed.append(ingested.log)
        return _output(ingested, digests)

    def holds(facts: dict[str, Any]) -> bool:
        return bool(facts["holds"][0] <= job.now < facts["holds"][1])

    inputs = digests, replace(located, notes=()), source, any_score
    _just_read.clear()
    state = run_stage(job, "ingest", "quality", inputs, compute, holds=holds)
    _just_read.update({_stage(state).digest: log for log in computed})
    return state


def _stamps(files: list[Path]) -> list[tuple[int, int]]:
    return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]


def _output(ingested: ingestion.Ingested, digests: dict[str, str]) -> Output:
    log = ingested.log
    tables = {
        "events": log.events.to_table().drop_columns("like"),
        "users": log.users,
        "items": log.items,
        "links": log.links,
        "rejected": ingested.rejected,
    }
    counts = {name: len(tables[name]) for name in ("events", "users", "items", "links")}
    facts = {
        "inputs": digests,
        "counts": counts,
        "balance": asdict(ingested.balance),
        "columns": ingested.columns,
        "scale": ingested.scale,
        "timezone": log.timezone,
        "timed": log.timed,
        "first_event": log.events.time[0],
        "last_event": log.events.time.max(where=~log.events.undated, initial=log.events.time[0]),
        "holds": ingested.holds,
    }
    notes = [f"{ingested.balance}.", *ingested.notes]
    preview = log.frame(log.events[-markdown.PREVIEW_ROWS :]).drop(columns="like")
    read_from = {f"{role} is read from": header for role, header in ingested.columns.items()}
    blocks = [markdown.facts(counts | read_from), markdown.table(preview)]
    blocks += [markdown.table(ingested.rejected)] if len(ingested.rejected) else []
    return Output(tables, markdown.page("The log", *blocks, notes=notes), facts, notes)


def stored_log(ingested: Stage, likes: Stage) -> Log:
    columns = {name: stored_column(ingested, name) for name in _STORED}
    _just_read.clear()
    return Log(
        events=Events(**columns, like=stored_column(likes, "like", "likes")),
        users=ingested.frame("users"),
        items=ingested.frame("items").astype({"release": "datetime64[s]"}),
        links=ingested.frame("links"),
        timezone=ingested.facts["timezone"],
        timed=ingested.facts["timed"],
    )


def stored_column(stage: Stage, name: str, table: str = "events") -> np.ndarray:
    """Read a row group at a time, so that Arrow never holds a second copy of the column."""
    if table == "events" and (log := _just_read.get(stage.digest)):
        return log.events.columns()[name]
    with pq.ParquetFile(stage.file(table)) as file:
        column = np.empty(
            file.metadata.num_rows, file.schema_arrow.field(name).type.to_pandas_dtype()
        )
        start = 0
        for group in range(file.num_row_groups):
            part = file.read_row_group(group, [name], use_threads=False)[name]
            column[start : start + len(part)] = part.to_numpy()
            start += len(part)
    return column
