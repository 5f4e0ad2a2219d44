"""A run's tables are shown and exported as people read them: with their own ids and titles."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.frames import STRING
from recsys.log import ALWAYS, Events, instants, readable
from recsys.store import stages
from recsys.store.files import replacing
from recsys.store.runs import Run, stage_folder
from recsys.store.stages import StageRecord
from recsys.store.tables import write_table
from recsys.store.workspace import Workspace

_TITLED = {"given_item_id": "given_title", "item_id": "title"}
_FORMULA = r"^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])"
_NUMBER = r"[+-]?[0-9]+(?:\.[0-9]+)?"


class RunTables:
    """A run's tables are read by name: `metrics`, `split` (its first table), or `split.users`."""

    def __init__(self, workspace: Workspace, run: Run) -> None:
        self._workspace, self._run = workspace, run
        self._entries = [entry for entry in run.manifest()["stages"] if entry["path"]]

    def names(self) -> list[str]:
        own = sorted(path.stem for path in self._run.folder.glob("*.parquet"))
        staged = (f"{one['name']}.{table}" for one in self._entries for table in one["tables"])
        return [*own, *dict.fromkeys(staged)]

    def read(self, name: str, **wanted: str | int) -> Iterator[pd.DataFrame]:
        """Yield a part for each context and model, of the rows that have the `wanted` values."""
        for frame in self._parts(self._full_name(name), wanted):
            for column, value in wanted.items():
                if column not in frame:
                    raise InputError(f'{name} has no column "{column}" to pick rows by.')
                frame = frame[frame[column] == value]
            yield with_titles(frame, self._titles) if frame.columns.isin(_TITLED).any() else frame

    def _full_name(self, name: str) -> str:
        names = self.names()
        short = [one for one in names if name in one.split(".")]
        if name not in names and not short:
            raise InputError(f'The run has no table "{name}". {nearest(name, names)}')
        return name if name in names else short[0]

    def _parts(self, name: str, wanted: dict[str, str | int]) -> Iterator[pd.DataFrame]:
        stage_name, _, table = name.partition(".")
        if not table:
            yield self._run.frame(name)
        for entry in self._entries:
            labels = {key: entry[key] for key in ("context", "model") if entry[key]}
            picked = all(wanted.get(key, value) == value for key, value in labels.items())
            if entry["name"] == stage_name and table in entry["tables"] and picked:
                frame = self._decoded(self._stage(entry), table, entry["context"])
                new = {key: value for key, value in labels.items() if key not in frame}
                yield frame.assign(**new)[[*new, *frame.columns]]

    def _stage(self, entry: dict[str, Any]) -> StageRecord:
        folder = stage_folder(self._workspace, entry)
        if (stage := stages.find(folder)) is None:
            raise InputError(
                f"The {entry['name']} stage of run {self._run.id} has been cleaned away or is "
                "damaged. The run's metrics remain; evaluate again to make its stages."
            )
        return stage

    def stage(self, name: str, context: str | None = None, model: str | None = None) -> StageRecord:
        """Find a stage of the run. If the run made it twice, give the last."""
        by_key = {(one["name"], one["context"], one["model"]): one for one in self._entries}
        return self._stage(by_key[name, context, model])

    @cached_property
    def _log(self) -> StageRecord:
        return self.stage("ingest")

    def _decoded(self, stage: StageRecord, table: str, context: str | None) -> pd.DataFrame:
        if (stage.name, table) in (("ingest", "events"), ("likes", "likes")):
            return self._events()
        frame = stage.tables[table].frame()
        if stage.name == "ingest":
            return _with_ids(stage, table, frame)
        if (stage.name, table) == ("recommend", "lists"):
            frame = with_hits(frame, self.stage("split", context).tables["truth"].frame())
        if table == "lists" and "request" in frame:
            asked = stage.tables["users"].frame().filter(["timestamp", "given_item_id"])
            keys = frame[["request", "user_id"]].join(asked, on="request")
            return keys.join(frame.drop(columns=["request", "user_id"]))
        if table == "segments" and stage.name == "split" and "user_id" not in frame:
            return stage.tables["users"].frame().join(frame)
        return frame

    def _events(self) -> pd.DataFrame:
        likes = self.stage("likes").tables["likes"].frame()
        stored = self._log.tables["events"].frame().join(likes)
        events = Events.of(**{str(name): np.asarray(column) for name, column in stored.items()})
        users, items = self._log.tables["users"].frame(), self._log.tables["items"].frame()
        facts = self._log.facts
        return readable(events, users, items, facts["timed"], facts.get("event_types", ()))

    @cached_property
    def _titles(self) -> pd.Series:
        return self._log.tables["items"].frame().set_index("item_id").title


def _with_ids(log: StageRecord, table: str, frame: pd.DataFrame) -> pd.DataFrame:
    """Put ids for the row numbers, and dates for the times, in a table of the stored log."""
    if table == "links":
        ids = log.tables["users"].frame().user_id.array
        since = pd.to_datetime(frame.time, unit="ns", utc=True).mask(frame.time == ALWAYS)
        links = {"user_id": ids.take(frame.user), "scout_id": ids.take(frame.scout)}
        return pd.DataFrame(links).assign(since=since)
    if table not in ("availability", "releases"):
        return frame
    items = pd.DataFrame({"item_id": log.tables["items"].frame().item_id.array.take(frame.item)})
    if table == "releases":
        return items.assign(released_by=instants(frame.time))
    dated = items.assign(available_from=instants(frame.start), available_until=instants(frame.end))
    return dated.join(frame.iloc[:, 3:])


def with_titles(frame: pd.DataFrame, titles: pd.Series) -> pd.DataFrame:
    """Add titles beside each column of item ids, if any item has one. `titles` is indexed by id."""
    titled = frame.copy(deep=False)
    for ids, name in _TITLED.items():
        if ids in frame and name not in frame and (titles != "").any():
            found = titles.reindex(frame[ids].astype(STRING))
            titled.insert(list(titled).index(ids) + 1, name, found.array)
    return titled


def with_hits(lists: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Add the column `hit`, which says whether an item is in its request's truth."""
    keys = ["request" if "request" in lists else "user_id", "item_id"]
    return lists.assign(
        hit=pd.MultiIndex.from_frame(lists[keys]).isin(pd.MultiIndex.from_frame(truth[keys]))
    )


def export_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write Parquet or CSV, by the suffix, whole or not at all.

    Parquet is exact. In CSV, text that a spreadsheet would run as a formula gets a leading `'`.
    """
    path = Path(path)
    if path.suffix.lower() == ".parquet":
        write_table(frame, path)
    elif path.suffix.lower() == ".csv":
        with replacing(path) as temporary:
            inert(frame).to_csv(temporary, index=False, encoding="utf-8", lineterminator="\r\n")
    else:
        raise InputError(f"{path}: the name must end in .csv or .parquet.")


def refuse_overwriting(path: Path, workspace: Workspace, run: Run) -> None:
    """An export may replace an earlier one, but not what the run read, nor a stored result."""
    manifest, target = run.manifest(), path.resolve()
    named = [*manifest["inputs"], *_paths(manifest["study"])]
    stored = any(map(target.is_relative_to, (workspace.runs, workspace.stages)))
    if target.exists() and (stored or target in {Path(name).resolve() for name in named}):
        raise InputError(f"{path} is one of a run's own files. Export to another name.")


def _paths(options: Any) -> list[str]:
    """Find the paths among a resolved study's options, where every path is absolute."""
    if isinstance(options, dict | list):
        values = options.values() if isinstance(options, dict) else options
        return [path for value in values for path in _paths(value)]
    return [options] if isinstance(options, str) and Path(options).is_absolute() else []


def inert(frame: pd.DataFrame) -> pd.DataFrame:
    """Put a `'` before each cell and header that a spreadsheet would run as a formula."""
    columns = [one if one.dtype.kind in "biufM" else _inert(one) for _, one in frame.items()]
    return pd.concat(columns, axis=1).set_axis(list(_inert(pd.Series(frame.columns))), axis=1)


def _inert(column: pd.Series) -> pd.Series:
    text = column.astype(STRING)
    if not pd.Series(text.unique()).str.contains(_FORMULA).any():  # Lists repeat their texts.
        return text
    return text.mask(text.str.contains(_FORMULA) & ~text.str.fullmatch(_NUMBER), "'" + text)
