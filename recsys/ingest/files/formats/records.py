"""Rows that each hold a list of records, as exports of analytics have. Each record is a row."""

from collections.abc import Mapping, Sequence

from recsys.errors import InputError
from recsys.ingest.columns.names import INSIDE
from recsys.ingest.columns.spec import ColumnSpec


def with_records(
    header: Sequence[str], lists: Mapping[str, Sequence[str]], wanted: ColumnSpec, name: str
) -> tuple[str | None, list[str]]:
    """The list to open, if the wanted columns are in one, and the header with its fields.

    `lists` has the fields of each column that holds records.
    """
    opened = {
        key: [*(cell for cell in header if cell != key), *(key + INSIDE + one for one in fields)]
        for key, fields in lists.items()
    }
    fitting = [key for key in opened if wanted.fits(opened[key])]
    if len(fitting) > 1:
        raise InputError(
            f'{name}: the rows could be the records of "{fitting[0]}" or of "{fitting[1]}". Name '
            f'the item in {wanted.option}.item_id, as in "{opened[fitting[0]][len(header) - 1]}".'
        )
    key = next(iter(fitting or opened), None)
    return key, [*header] if key is None else opened[key]
