"""A person is erased from a workspace, from its server's database and from a scraped folder.

`Person` takes the id out of one table, page, record or text. `erase_person` goes through a
workspace, `erase_member` through a scraped folder, and `out_of_reach` names what is left.
"""

import html
import json
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.config.mentions import is_distinctive, without_mentions
from recsys.errors import InputError, RecsysError
from recsys.ingest.columns.cells import as_text, canonical_ids
from recsys.ingest.locations import DATA_SETS
from recsys.personalize.ledger import Ledger
from recsys.senscritique.state import export, is_scraped, open_state
from recsys.store import stages
from recsys.store.files import replacing, write_text
from recsys.store.locks import if_unused
from recsys.store.retention import is_real, remove, written
from recsys.store.runs import MANIFEST, Run, alias_of, list_runs
from recsys.store.served import served_at
from recsys.store.workspace import Workspace

ERASED = "(erased)"
_ID_COLUMNS = {"user_id", "scout_id", "USER_ID", "user_alias"}
_PROSE_COLUMNS = {"observed", "parameters", "reason", "segment", "error", "html"}
_PROSE_KEYS = {"notes", "sentences", "failed_gates", "artifact", "usernames"}
_PROSE_KEYS |= {"message", "prefect.state-message"}
_BETWEEN_TAGS = re.compile(r"(?s)(<style.*?</style>|<script.*?</script>)|(?<=>)[^<]+")
_REQUESTS = re.compile(r'(?s)(?<=<section id="requests">).*?(?=</section>)')
"""This part of a report shows a few people's events, without their ids."""
_ARTIFACT_TABLES = ("artifact", "artifact_collection")
_TEXT_COLUMNS = """
    SELECT t.name, c.name, c.type FROM sqlite_master AS t, pragma_table_info(t.name) AS c
    WHERE t.type = 'table' AND (c.type = 'JSON' OR c.name = 'message')
"""

_Change = tuple[str, Callable[[], object]]
"""A change has a description, by which those of one kind are counted, and a call that makes it."""


@dataclass(frozen=True)
class Person:
    """A person is known by their id. Each `out_of_` method returns a copy without that id.

    In text, an id that is an ordinary word or number counts only where it is quoted.
    """

    id: str

    def out_of_text(self, text: str) -> str:
        escaped = html.escape(self.id).replace("&#x27;", "&#39;").replace("&quot;", "&#34;")
        spellings = self.id, escaped, json.dumps(self.id)[1:-1]
        return without_mentions(text, spellings, ERASED, is_distinctive(self.id))

    def out_of_page(self, page: str) -> str:
        return _BETWEEN_TAGS.sub(lambda found: found[1] or self.out_of_text(found[0]), page)

    def out_of_record(self, record: Any, key: str = "") -> Any:
        """Edit only the sentences of a JSON value: an edited option would end a run's history."""
        if isinstance(record, dict):
            return {name: self.out_of_record(one, name) for name, one in record.items()}
        if isinstance(record, list):
            return [self.out_of_record(one, key) for one in record]
        if not isinstance(record, str) or key not in _PROSE_KEYS:
            return record
        return ERASED if record == self.id else self.out_of_text(record)

    def is_in_artifact(self, markdown: str) -> bool:
        text = html.unescape(markdown)
        return f"| {self.id} |" in text or self.out_of_text(text) != text

    def is_in_table(self, file: Path) -> bool:
        names = [
            name for name in pq.read_schema(file).names if name in _ID_COLUMNS | _PROSE_COLUMNS
        ]
        table = pq.read_table(file, columns=names)
        return any(
            self.id in _values(table[name])
            if name in _ID_COLUMNS
            else self._edits(table[name], name)
            for name in names
        )

    def out_of_table(self, table: pa.Table) -> pa.Table:
        for name in _ID_COLUMNS.intersection(table.column_names):
            theirs = pc.equal(table[name].cast(pa.string()), self.id)
            table = table.filter(pc.invert(theirs.fill_null(False)))
        for at, field in enumerate(table.schema):
            edits = self._edits(table[at], field.name) if field.name in _PROSE_COLUMNS else {}
            # A dictionary would keep the id that its rows have lost.
            if edits or (field.name in _ID_COLUMNS and pa.types.is_dictionary(field.type)):
                values = [edits.get(one, one) for one in table[at].to_pylist()]
                table = table.set_column(at, field, pa.array(values, field.type))
        return table

    def _edits(self, column: pa.ChunkedArray, name: str) -> dict[str, str]:
        edit = self.out_of_page if name == "html" else self.out_of_text
        return {text: new for text in _values(column) if (new := edit(text)) != text}


def _values(column: pa.ChunkedArray) -> list[str]:
    """List a column's distinct texts. Those of a dictionary count even if no row has them."""
    parts = (getattr(chunk, "dictionary", chunk).unique().to_pylist() for chunk in column.chunks)
    return [one for part in parts for one in part if isinstance(one, str)]


def erase_person(workspace: Workspace, person: Person, dry_run: bool) -> list[str]:
    """Erase the person from a workspace that is not in use, and say what that changes."""
    counts, database = Counter[str](), workspace.server / "prefect.db"
    with if_unused(workspace) as unused:
        if not unused or served_at(workspace):
            raise RecsysError(
                f"{workspace.root} is in use, and was left as it is. Let its runs end, stop "
                "`recsys serve`, and erase again."
            )
        for spelt in map(Person, _spellings(workspace, person.id)):
            for what, make in _changes(workspace, spelt):
                counts[what] += 1
                if not dry_run:
                    make()
            if database.exists():
                what = "Prefect's artifacts, deleted, and its other records, rewritten"
                counts[what] += _erase_records(database, spelt, dry_run)
    lines = [f"{what}: {count:,}" for what, count in counts.items() if count]
    return lines or [f"Nothing in {workspace.root} has that id. Case and leading zeros count."]


def _spellings(workspace: Workspace, given: str) -> list[str]:
    """List the ids under which a log's reader may have stored a person, such as 7 for 7.0.

    A spelling that a stored log has beside the given one is another person's.
    """
    text = as_text(pa.array([given]))
    written_as, canonical = text[0].as_py(), canonical_ids(text)[0]
    found, others = {given, written_as, canonical.as_py()}, set[str]()
    for file in workspace.stages.glob("ingest/*/users.parquet"):
        with suppress(OSError, ValueError):
            ids = as_text(pq.read_table(file, columns=["user_id"])["user_id"])
            alike = set(ids.filter(pc.equal(canonical_ids(ids), canonical)).to_pylist())
            found |= alike
            others |= alike - {written_as} if written_as in alike else set()
    return sorted(found - others - {""})


def _changes(workspace: Workspace, person: Person) -> Iterator[_Change]:
    for folder, known in written(workspace):
        if files := sorted(filter(is_real, known)):
            yield from _in_folder(workspace, folder, files, person)
    for file in filter(is_real, Ledger(workspace.root).root.glob("results/*/*/*.parquet")):
        if _holds(file, person):
            what = "Files of paid Personalize lists, rewritten without them"
            yield what, partial(_rewrite, file, person)
    for run in list_runs(workspace):
        yield from _in_run(run, person, Person(alias_of(person.id, run.id, workspace.secret)))


def out_of_reach(workspace: Workspace, person: Person, scraped: Path | None) -> Iterator[str]:
    """Name the places that may still hold the person. They have been erased from `scraped`."""
    manifests = [run.as_written() for run in list_runs(workspace) if run.readable_manifest()]
    sources = (one["study"]["source"] for one in manifests)
    for place in dict.fromkeys(one["events"] or "the database" for one in sources):
        if not is_scraped(Path(place)):
            yield f"The source, {place}. If it still has them, the next run reads them again."
        elif not (scraped and scraped.expanduser().samefile(place)):
            yield f"The scraped folder {place}. Name it with --scraped."
    for name in DATA_SETS:
        if (workspace.downloads / name).exists():
            yield f"The public data set in {workspace.downloads / name}."
    if workspace.stages.is_symlink() or workspace.downloads.is_symlink():
        yield "The stages or downloads behind a symbolic link. Delete them yourself."
    if damaged := len(list_runs(workspace)) - len(manifests):
        yield f"Manifests that cannot be read: {damaged:,}."
    studies = {json.dumps(person.out_of_record(one["study"])) for one in manifests}
    if any(person.out_of_text(text) != text for text in studies):
        yield "The study's own options, such as source.where, which manifests record as written."
    if old := [one["id"] for one in manifests if "study_file" not in one]:
        yield f"Segments of very few people, in the runs of version 0.1.0 (up to {old[-1]})."
    if (ledger := Ledger(workspace.root)).open_keys():
        yield f"Uploads that are still at AWS. Run `{ledger.cleanup_command}`."
    yield "Exports, backups, copies of reports, and any Prefect server but that of `recsys serve`."


def _in_folder(
    workspace: Workspace, folder: Path, files: list[Path], person: Person
) -> Iterator[_Change]:
    def delete() -> None:
        for file in files:
            remove(file, workspace)

    if not folder.is_relative_to(workspace.stages):
        yield "Downloads and unfinished runs, deleted unread", delete
    elif theirs := [file for file in files if _holds(file, person)]:
        if folder.parent.name == "measure" and all(map(_is_table, theirs)):
            # Gates set later runs against these. The cache sees the edit, and uses them no more.
            for file in theirs:
                what = "Tables of each user's metrics, rewritten without them"
                yield what, partial(_rewrite, file, person)
        else:
            yield "Stages, deleted", delete


def _in_run(run: Run, person: Person, alias: Person) -> Iterator[_Change]:
    what = "Reports, manifests and tables of runs, rewritten without their id"
    if is_real(run.report):
        page = run.report.read_text(encoding="utf-8", errors="replace")
        edited, requests = person.out_of_page(page), run.folder / "typical_requests.parquet"
        if is_real(requests) and _holds(requests, alias):
            edited = _REQUESTS.sub(f"<p>{ERASED}</p>", edited)
        if edited != page:
            yield what, partial(write_text, run.report, edited)
    old = run.readable_manifest() and run.as_written()
    if (manifest := person.out_of_record(old)) != old:
        yield what, partial(write_text, run.folder / MANIFEST, json.dumps(manifest, indent=2))
    for file in filter(is_real, run.folder.glob("*.parquet")):
        for name in (person, alias):
            if _is_table(file) and name.is_in_table(file):
                yield what, partial(_rewrite, file, name)


def _holds(file: Path, person: Person) -> bool:
    """Tell whether a file may hold the person's id. One that cannot be read may hold anyone's."""
    try:
        if file.name == stages.RECORD:
            record = json.loads(file.read_bytes())[1]
            return (
                person.is_in_artifact(record["artifact"]) or person.out_of_record(record) != record
            )
        return person.is_in_table(file) if file.suffix == ".parquet" else file.suffix == ".tmp"
    except (OSError, ValueError, LookupError):
        return True


def _is_table(file: Path) -> bool:
    try:
        return file.suffix == ".parquet" and bool(pq.read_schema(file))
    except (OSError, ValueError):
        return False


def _rewrite(file: Path, person: Person) -> None:
    try:
        table = person.out_of_table(pq.read_table(file))
    except (OSError, ValueError):
        raise InputError(f"{file} is damaged. Restore it or delete it, and erase again.") from None
    with replacing(file) as temporary:
        pq.write_table(table, temporary, write_page_checksum=True)


def _erase_records(file: Path, person: Person, dry_run: bool) -> int:
    """Delete the artifacts that show the person, edit other records, and count all of them.

    Prefect copies messages and artifacts into its events, and events into further tables. So every
    message and every JSON value of every table is edited, and no list of them has to be kept whole.
    """
    try:
        with closing(sqlite3.connect(file)) as database:
            _edit_records(database, person)
            if not dry_run:
                database.commit()
                database.execute("VACUUM")  # Free pages keep the text of deleted rows.
            return database.total_changes
    except sqlite3.Error as error:
        raise RecsysError(f"{file} cannot be edited ({error}). Delete it instead.") from None


def _edit_records(database: sqlite3.Connection, person: Person) -> None:
    database.create_function("shows", 1, lambda data: person.is_in_artifact(str(json.loads(data))))
    database.create_function("edited_text", 1, person.out_of_text)
    database.create_function("edited_json", 1, partial(_edited_json, person))
    for table in _ARTIFACT_TABLES:
        database.execute(f"DELETE FROM {table} WHERE typeof(data) = 'text' AND shows(data)")
    for table, name, kind in database.execute(_TEXT_COLUMNS).fetchall():
        old = f'"{name}"'
        new = f"edited_json({old})" if kind == "JSON" else f"edited_text({old})"
        changed = f"typeof({old}) = 'text' AND {old} != {new}"
        database.execute(f'UPDATE "{table}" SET {old} = {new} WHERE {changed}')


def _edited_json(person: Person, text: str) -> str:
    def without_artifact(record: dict[str, Any]) -> dict[str, Any]:
        is_theirs = {"key", "data"} <= record.keys() and person.is_in_artifact(str(record["data"]))
        return record | {"data": ERASED} if is_theirs else record

    edited = person.out_of_record(json.loads(text, object_hook=without_artifact))
    return text if edited == json.loads(text) else json.dumps(edited)


def erase_member(folder: Path, name: str, dry_run: bool) -> tuple[str, str]:
    """Erase a member from a folder of `recsys scrape`, which never collects them again.

    Return the name as the folder's tables spell it, and what the folder had of them.
    """
    if not is_scraped(folder):
        raise InputError(f"--scraped {folder}: this is not a folder that `recsys scrape` wrote.")
    with open_state(folder) as state:
        spelt = state.value(
            "SELECT name FROM members WHERE name = ?1 UNION ALL SELECT scout FROM links "
            "WHERE scout = ?1 UNION ALL SELECT follower FROM links WHERE follower = ?1",
            name,
        )
        entries = state.value("SELECT count(*) FROM entries WHERE name = ?", spelt)
        links = state.value("SELECT count(*) FROM links WHERE follower = ?1 OR scout = ?1", name)
        if not dry_run:
            state.erase(name)
            export(state, folder)
    return spelt or name, f"{entries:,} entries and {links:,} links, never to be collected again"
