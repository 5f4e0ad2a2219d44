"""A person is erased from Prefect's database in a workspace, while `recsys serve` is stopped.

Prefect copies messages and artifacts into its events, and events into further tables. So every
message and every JSON value of every table is edited, and no list of them has to be kept whole.
"""

import json
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from recsys.erasure.person import ERASED, Person
from recsys.errors import RecsysError

_ARTIFACT_TABLES = ("artifact", "artifact_collection")
_TEXT_COLUMNS = """
    SELECT t.name, c.name, c.type FROM sqlite_master AS t, pragma_table_info(t.name) AS c
    WHERE t.type = 'table' AND (c.type = 'JSON' OR c.name = 'message')
"""


def erase_records(file: Path, person: Person, dry_run: bool) -> int:
    """Delete the artifacts that show the person, edit other records, and count all of them."""
    try:
        with closing(sqlite3.connect(file)) as database:
            _edit(database, person)
            if not dry_run:
                database.commit()
                database.execute("VACUUM")  # Free pages keep the text of deleted rows.
            return database.total_changes
    except sqlite3.Error as error:
        raise RecsysError(f"{file} cannot be edited ({error}). Delete it instead.") from None


def _edit(database: sqlite3.Connection, person: Person) -> None:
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
