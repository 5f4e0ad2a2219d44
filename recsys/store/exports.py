"""Lists leave the workspace as one file, here or at a URL, which appears whole or not at all."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq
from pydantic import field_validator, model_validator

from recsys.config.options import Location, Options
from recsys.config.redaction import NOT_RECORDED, redacted
from recsys.errors import InputError, RecsysError, TransientError
from recsys.frames import to_pandas
from recsys.store.files import replacing
from recsys.store.views import inert


class Export(Options):
    """Where a night, or `evaluate --export`, writes the lists of the model to ship."""

    path: Location
    """A .parquet or .csv file, here or at a URL such as s3://shop/lists.parquet."""
    model: str | None = None
    """The label of the model to ship. Empty: the one that the run's answer advises."""

    @model_validator(mode="before")
    @classmethod
    def _from_location(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given

    @field_validator("path", mode="before")
    @classmethod
    def _plain_if_local(cls, path: Any) -> Any:
        return re.sub("^(file|local)://", "", path) if isinstance(path, str) else path

    @field_validator("path")
    @classmethod
    def _known_format(cls, path: str) -> str:
        if not path.lower().endswith((".csv", ".parquet", NOT_RECORDED)):
            raise ValueError("the name must end in .csv or .parquet.")
        return path

    def check_place(self) -> None:
        """Refuse a place that can never be written. Nothing is written to find that out."""
        if "://" in self.path:
            import fsspec

            scheme = self.path.partition("://")[0].rpartition("::")[2]
            with _naming_errors(self.path):
                fsspec.get_filesystem_class(scheme)
            if scheme in ("http", "https"):
                raise InputError(f"{redacted(self.path)}: a web address can only be read.")
            return
        folder = next(filter(Path.exists, Path(self.path).parents))
        if Path(self.path).is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"{self.path} cannot be written. Name a file in a writable folder.")

    def write(self, parts: Iterator[pd.DataFrame]) -> int:
        """Write frames with the same columns as one table, and count its rows.

        Parquet is exact. In CSV, text that a spreadsheet would run as a formula gets a leading `'`.
        """
        is_csv, rows = self.path.lower().endswith(".csv"), 0
        safe = (inert(_times_as_text(part)) for part in parts) if is_csv else parts
        tables = (pa.Table.from_pandas(part, preserve_index=False) for part in safe)
        first, kind = next(tables), _csv_writer if is_csv else pq.ParquetWriter
        with _opened(self.path) as file, kind(file, first.schema.remove_metadata()) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
                rows += len(table)
        return rows


def _times_as_text(part: pd.DataFrame) -> pd.DataFrame:
    """Format each distinct time once, since Arrow is slower at that than at all other cells."""
    for name in part.select_dtypes("datetimetz"):
        codes, times = pd.factorize(part[name], use_na_sentinel=False)
        part = part.assign(**{name: to_pandas(pa.array(times).cast(pa.string()).take(codes)).array})
    return part


def _csv_writer(file: IO[bytes], schema: pa.Schema) -> csv.CSVWriter:
    """Arrow writes CSV many times as fast as pandas does."""
    return csv.CSVWriter(file, schema, write_options=csv.WriteOptions(quoting_header="none"))


@contextmanager
def _opened(location: str) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of `location` if the block succeeds."""
    if "://" not in location:
        with replacing(Path(location)) as temporary, temporary.open("wb") as file:
            yield file
        return
    with _naming_errors(location), _replacing_remote(location) as file:
        yield file


@contextmanager
def _naming_errors(location: str) -> Iterator[None]:
    try:
        yield
    except RecsysError:
        raise
    except Exception as error:  # Each file system has errors of its own, which may quote a secret.
        wrong = isinstance(error, ImportError | ValueError | PermissionError | NotImplementedError)
        cure = error if isinstance(error, ImportError) else "Check the address and its access"
        message = f"{redacted(location)}: it could not be written ({type(error).__name__}). {cure}."
        raise (InputError if wrong else TransientError)(message) from None


@contextmanager
def _replacing_remote(url: str) -> Iterator[IO[bytes]]:
    import fsspec

    system, path = fsspec.url_to_fs(url, use_listings_cache=False)
    temporary = f"{path.rpartition('/')[0]}/.{uuid.uuid4().hex}.tmp"
    try:
        with system.open(temporary, "wb") as file:
            yield file
        system.mv(temporary, path)
    except BaseException:
        with suppress(Exception):
            system.rm_file(temporary)
        raise
