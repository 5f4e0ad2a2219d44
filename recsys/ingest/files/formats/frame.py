"""A pandas data frame is read like a file."""

import pandas as pd
import pyarrow as pa

from recsys.frames import STRING
from recsys.ingest.columns.cells import TEXT
from recsys.ingest.columns.spec import draw_rows
from recsys.ingest.files.formats.part import FilePart, RowBatch


def read_frame(frame: pd.DataFrame, name: str) -> FilePart:
    """Open a data frame as one part. A named index counts as a column."""
    if any(level is not None and level not in frame for level in frame.index.names):
        frame = frame.reset_index()
    rows = draw_rows(len(frame))
    return FilePart(
        name,
        header=[str(label) for label in frame.columns],
        sample=lambda at: to_arrow(frame.iloc[rows, at]),
        read=lambda places: [RowBatch({at: to_arrow(frame.iloc[:, at]) for at in places})],
    )


def to_arrow(cells: pd.Series) -> pa.ChunkedArray:
    """Convert a column with its type or, if its cells are of several types, as text."""
    try:
        # Arrow would give every datetime object the zone of the first.
        mixed = cells.dtype == object and pd.api.types.infer_dtype(cells).startswith("date")
        column = pa.array(cells.astype(STRING) if mixed else cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        column = pa.array(cells.astype(STRING), TEXT, from_pandas=True)
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
