"""URLs, named data sets and zip archives are copied to local files.

Beside each copy, such as `events.csv`, a file `.events.csv.version` holds the copy's digest and the
remote version that it came from. A copy is made again if either no longer matches.
"""

import hashlib
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from recsys.config.redaction import keyed_digest, redacted
from recsys.errors import NO_AWS_CREDENTIALS, InputError, RecsysError, TransientError
from recsys.ingest.files.folders import (
    VERSIONED,
    grounds_to_refuse,
    is_hidden,
    is_table,
    refuse_versioned,
)
from recsys.ingest.files.formats.unpacking import members, refuse_bomb
from recsys.ingest.locations import DATA_SETS
from recsys.store.files import file_digest, make_secret, replacing, write_text
from recsys.store.keys import digest

MIRROR = "RECSYS_DATA_MIRROR"
"""This environment variable holds the URL of a folder that stands in for the publishers."""
_TRANSIENT_STATUSES = {408, 425, 429, *range(500, 600)}
_CREDENTIAL_ERRORS = {"NoCredentialsError", "PartialCredentialsError", "ProfileNotFound"}
"""These errors of botocore are known by name, since botocore comes with an extra."""


def download(url: str, downloads: Path) -> Path | list[Path]:
    """Copy what a URL names, and return the local files or, for a folder, the local folder."""
    if not re.match(r"(?i)https?://", url):
        return _mirror(url, _folder(url, downloads))
    name = PurePosixPath(unquote(urlsplit(url).path)).name.strip(".\0") or "download"
    return [_fetch(url, _folder(url, downloads) / name)]


def _folder(url: str, downloads: Path) -> Path:
    """Name the folder of a URL's copies. Reports show the name, so a password's digest is keyed."""
    return downloads / (
        digest(url) if redacted(url) == url else keyed_digest(url, make_secret(downloads))
    )


def _fetch(url: str, target: Path) -> Path:
    """Download over HTTP, unless the server's ETag shows that the copy is current."""
    from recsys.ingest.files import web  # Only a download pays for importing httpx.

    held = _version(target)
    with _with_messages(url):
        if held and held == web.etag(url):
            return target
        with web.stream("GET", url) as response:
            version = response.headers.get("ETag", "")
            if held and held == version:
                return target
            blocks = response.iter_raw() if target.suffix == ".gz" else web.decoded(response)
            with replacing(target) as temporary, temporary.open("wb") as copy:
                for block in blocks:
                    copy.write(block)
                    refuse_bomb(redacted(url), response.num_bytes_downloaded, copy.tell())
        _record_version(target, version)
    return target


def _version(target: Path) -> str:
    """Return the remote version of a copy, or "" if the copy is missing or damaged."""
    try:
        recorded, _, version = _version_file(target).read_text(encoding="utf-8").partition(" ")
        return version if recorded == file_digest(target) else ""
    except FileNotFoundError:
        return ""


def _record_version(target: Path, version: str) -> None:
    write_text(_version_file(target), f"{file_digest(target)} {version}")


def _version_file(target: Path) -> Path:
    return target.with_name(f".{target.name}.version")


def _mirror(url: str, folder: Path) -> Path | list[Path]:
    """Copy a remote file, glob or folder with fsspec, and delete copies of files that are gone."""
    import fsspec

    with _with_messages(url):
        system, path = fsspec.url_to_fs(url, use_listings_cache=False)
        whole_folder = system.isdir(path)
        found = system.find(path, detail=True) if whole_folder else system.glob(path, detail=True)
        root = re.sub(r"[^/]*([*?\[].*)?$", "", path.rstrip("/") + "/" * whole_folder, count=1)
        names = {Path(name): name for name in sorted(found) if found[name]["type"] == "file"}
        files = [one for one in names if not (".." in one.parts or is_hidden(one, Path(root)))]
        read = [Path(root) / "*"] if whole_folder else files
        refuse_versioned(read, [*names, *_marks_above(system, path)], f"{redacted(url)}: ")
        grounds = grounds_to_refuse(files, names) if whole_folder else ()
        copies = _leave_empty(folder, (file.relative_to(root) for file in grounds))
        for file in filter(is_table, files) if whole_folder else files:
            name, target = names[file], folder / file.relative_to(root)
            version = str(found[name].get("ETag") or found[name].get("etag") or "")
            if not version or version != _version(target):
                with replacing(target) as temporary:
                    system.get_file(name, str(temporary))
                _record_version(target, version)
            copies.append(target)
    if not copies:
        raise InputError(f"{redacted(url)}: there is no such file. Check the address.")
    held = (file for name in ("[!.]*", *VERSIONED) for file in folder.rglob(name))
    for gone in {*filter(Path.is_file, held)} - {*copies}:
        gone.unlink(missing_ok=True)
    return folder if whole_folder else copies


def _leave_empty(folder: Path, names: Iterable[Path]) -> list[Path]:
    files = [folder / name for name in names if ".." not in name.parts]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    return files


def _marks_above(system: Any, path: str) -> Iterator[Path]:
    """Find what marks a versioned table, in the folders that a remote path or glob runs through."""
    for folder in filter(lambda folder: folder.name, Path(path).parents):
        for mark in VERSIONED:
            with suppress(FileNotFoundError, PermissionError):  # Access may start lower down.
                yield from map(Path, system.glob(str(folder / mark)))


@contextmanager
def _with_messages(url: str) -> Iterator[None]:
    """Turn any failure of a download into one of our errors, which never shows a secret."""
    try:
        yield
    except InputError:
        raise
    except (ImportError, ValueError) as error:
        cure = error if isinstance(error, ImportError) else "Check the address"
        raise InputError(f"{redacted(url)}: this kind of URL cannot be read. {cure}.") from None
    except (FileNotFoundError, PermissionError):
        message = f"{redacted(url)}: it is missing, or access is denied. Check it."
        raise InputError(message) from None
    except Exception as error:  # Each file system has errors of its own.
        raise _download_error(url, error) from None


def _download_error(url: str, error: Exception) -> RecsysError:
    """Word a failure without the library's own message, which may repeat the address."""
    if type(error).__name__ in _CREDENTIAL_ERRORS:
        return InputError(f"{redacted(url)}: {NO_AWS_CREDENTIALS}")
    status = getattr(error, "status", None)
    cause = f"the server answers {status}" if status else f"it failed ({type(error).__name__})"
    if status and status not in _TRANSIENT_STATUSES:
        return InputError(f"{redacted(url)}: {cause}. Check the address and its access.")
    return TransientError(f"{redacted(url)}: {cause}. Check the connection, or try again later.")


def unzipped(archive: Path, downloads: Path) -> Path | None:
    """Unpack the tables of a zip of several files, and return their folder, or else None."""
    if archive.suffix.lower() != ".zip" or not zipfile.is_zipfile(archive):
        return None
    folder = downloads / digest(file_digest(archive))
    try:
        with zipfile.ZipFile(archive) as packed:
            files = members(packed, archive.name)
            names = {Path(file.filename.lstrip("/")): file for file in files}
            listing = [Path(name.lstrip("/")) for name in packed.namelist()]
            refuse_versioned([Path("*")] if len(files) > 1 else names, listing, f"{archive.name}: ")
            if len(files) <= 1:
                return None
            visible = [name for name in names if not is_hidden(name, Path())]
            _leave_empty(folder, grounds_to_refuse(visible, listing))
            for file in filter(is_table, visible):
                if not _version(target := folder / file):
                    with replacing(target) as temporary, temporary.open("wb") as copy:
                        shutil.copyfileobj(packed.open(names[file]), copy)
                    _record_version(target, "unpacked")
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"{archive.name}: it cannot be unpacked ({error}).") from None
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def data_set(name: str, downloads: Path) -> Path:
    """Return the folder of a named data set. A file counts as downloaded once it is verified."""
    known, folder = DATA_SETS[name], downloads / name
    address = os.environ.get(MIRROR, known.address).rstrip("/")
    fresh = [file for file in known.files if _version(folder / file) != "verified"]
    for file in fresh:
        _version_file(folder / file).unlink(missing_ok=True)
        _fetch(f"{address}/{file}", folder / file)
        if not known.md5:
            published = _fetch(f"{address}/{file}.md5", folder / f".{file}.md5").read_bytes()
            _verify(name, folder / file, published.decode("latin-1"))
    tables = unzipped(folder / known.files[0], folder) or folder
    for file, md5 in known.md5.items() if fresh else ():
        _verify(name, next(tables.rglob(file), folder / known.files[0]), md5)
    for file in fresh:
        _record_version(folder / file, "verified")
    return tables


def _verify(name: str, file: Path, published: str) -> None:
    with file.open("rb") as content:
        md5 = hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if md5 not in published.lower():
        raise InputError(
            f"{name}: the download of {file.name} does not have its published MD5, so it is not "
            "used. Try again, or download the data set yourself and give its folder."
        )
