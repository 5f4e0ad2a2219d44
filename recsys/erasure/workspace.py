"""A person is erased from a workspace, and the places that are out of reach are named."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from recsys.erasure.person import ERASED, Person
from recsys.erasure.server import erase_records
from recsys.errors import InputError, RecsysError
from recsys.ingest.locations import DATA_SETS
from recsys.personalize.ledger import Ledger
from recsys.senscritique.state import is_scraped
from recsys.store import stages
from recsys.store.files import replacing, write_text
from recsys.store.locks import if_unused
from recsys.store.retention import is_real, remove, written
from recsys.store.runs import MANIFEST, Run, alias_of, list_runs
from recsys.store.served import served_at
from recsys.store.workspace import Workspace

_REQUESTS = re.compile(r'(?s)(?<=<section id="requests">).*?(?=</section>)')
"""This part of a report shows a few people's events, without their ids."""


_Change = tuple[str, Callable[[], object]]
"""A change has a description, by which those of one kind are counted, and a call that makes it."""


def erase_person(workspace: Workspace, person: Person, dry_run: bool) -> list[str]:
    """Erase the person from a workspace that is not in use, and say what that changes."""
    counts, database = Counter[str](), workspace.server / "prefect.db"
    with if_unused(workspace) as unused:
        if not unused or served_at(workspace):
            raise RecsysError(
                f"{workspace.root} is in use, and was left as it is. Let its runs end, stop "
                "`recsys serve`, and erase again."
            )
        for what, make in _changes(workspace, person):
            counts[what] += 1
            if not dry_run:
                make()
        if database.exists():
            what = "Prefect's artifacts, deleted, and its other records, rewritten"
            counts[what] = erase_records(database, person, dry_run)
    lines = [f"{what}: {count:,}" for what, count in counts.items() if count]
    return lines or [f"Nothing in {workspace.root} has that id. Case and leading zeros count."]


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
