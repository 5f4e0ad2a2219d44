"""One life cycle's folder in the S3 bucket."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recsys.errors import ModelError
from recsys.personalize.ledger import LedgerEntry
from recsys.personalize.polling import Polling
from recsys.personalize.service import Refusal, Service, call, explained, listing


class Bucket:
    def __init__(self, service: Service, entry: LedgerEntry, polling: Polling) -> None:
        self._s3, self._entry, self._retry = service.s3, entry, polling.retry

    def check(self) -> None:
        name, region = self._entry.bucket, self._entry.region
        try:
            found = self._retry(lambda: self._call("head_bucket")).get("BucketRegion", region)
        except Refusal as refusal:
            if refusal.code not in ("404", "NoSuchBucket"):
                raise
            raise ModelError(f'there is no bucket "{name}". Create it in {region}.') from None
        if found != region:
            raise ModelError(
                f'the bucket "{name}" is in {found}, and the service would run in {region}. '
                f"Set personalize.region to {found}, or use another bucket."
            )

    def address(self, name: str) -> str:
        return f"s3://{self._entry.bucket}/{self._entry.folder}{name}"

    def upload(self, name: str, write: Callable[[Path], None]) -> None:
        """In one request, since a killed upload in parts would leave parts that bill."""

        def put() -> None:
            with path.open("rb") as file:
                self._call("put_object", Key=self._entry.folder + name, Body=file)

        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, Path(name).name))
            self._retry(put)

    @contextmanager
    def lines(self, name: str) -> Iterator[Iterator[bytes]]:
        def get() -> None:
            file.seek(0)
            with explained("get_object"):
                body = self._call("get_object", Key=self._entry.folder + name)["Body"]
                file.writelines(body.iter_chunks(1 << 20))

        with tempfile.TemporaryFile() as file:
            self._retry(get)
            file.seek(0)
            yield file

    def empty(self) -> None:
        """Delete our objects, with the versions and markers that a versioned bucket keeps."""
        try:
            self._retry(self._delete_versions)
        except Refusal as refusal:
            if refusal.code != "NoSuchBucket":
                raise

    def _delete_versions(self) -> None:
        ours = {"Bucket": self._entry.bucket, "Prefix": self._entry.folder}
        for field in ("Versions", "DeleteMarkers"):
            for one in listing(self._s3, "list_object_versions", field, **ours):
                self._call("delete_object", Key=one["Key"], VersionId=one["VersionId"])

    def _call(self, operation: str, **request: Any) -> dict[str, Any]:
        return call(self._s3, operation, Bucket=self._entry.bucket, **request)
