"""Erasing a person from the database of `recsys serve`, while that is stopped."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from flows.server.internals import ARTIFACTS, TEXTS
from recsys.errors import RecsysError
from recsys.pipeline.erasure.person import Person


def erase_records(file: Path, person: Person, dry_run: bool) -> int:
    """Delete the artifacts that show them, edit the rest, and return how many records that is."""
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
    def edited(text: str | None, column: str) -> str | None:
        if text is None or column == "message":
            return text and person.out_of_text(text)
        old = json.loads(text)
        return text if (new := person.out_of_record(old)) == old else json.dumps(new)

    database.create_function("shows", 1, lambda data: person.is_in_artifact(_loaded(data)))
    database.create_function("edited", 2, edited)
    for table in ARTIFACTS:
        database.execute(f"DELETE FROM {table} WHERE shows(data)")
    for table, columns in TEXTS.items():
        for column in columns:
            new = f"edited({column}, '{column}')"
            database.execute(f"UPDATE {table} SET {column} = {new} WHERE {column} != {new}")


def _loaded(data: object) -> str:
    return str(json.loads(data)) if isinstance(data, str) else ""
