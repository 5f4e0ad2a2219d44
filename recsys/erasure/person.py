"""A person's id is found in tables, pages, records and text, and taken out of them."""

import html
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.config.mentions import is_distinctive, without_mentions

ERASED = "(erased)"
_ID_COLUMNS = {"user_id", "scout_id", "USER_ID", "user_alias"}
_PROSE_COLUMNS = {"observed", "parameters", "reason", "segment", "error", "html"}
_PROSE_KEYS = {"notes", "sentences", "failed_gates", "artifact", "usernames"}
_PROSE_KEYS |= {"message", "prefect.state-message"}
_BETWEEN_TAGS = re.compile(r"(?s)(<style.*?</style>|<script.*?</script>)|(?<=>)[^<]+")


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
