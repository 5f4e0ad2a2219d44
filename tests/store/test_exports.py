import fsspec
import pandas as pd
import pytest

from recsys.errors import InputError, ModelError, RecsysError
from recsys.store.exports import Export

PART = pd.DataFrame({"item_id": ["007", 'a,"b"\nc'], "score": [1.5, None]})


@pytest.fixture(scope="module")
def bucket():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(
            fsspec.config.conf, "s3", {"endpoint_url": address, "key": "a", "secret": "b"}
        )
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        fsspec.filesystem("s3").mkdir("shop")
        yield "s3://shop/out"
    server.stop()


@pytest.fixture(params=["", "file://", pytest.param("s3://", marks=pytest.mark.slow)])
def folder(request, tmp_path):
    if request.param == "s3://":
        return f"{request.getfixturevalue('bucket')}/{tmp_path.name}"
    return f"{request.param}{tmp_path}/new"


def failing():
    yield PART
    raise ModelError("It broke.")


@pytest.mark.parametrize("name", ["lists.parquet", "lists.csv"])
def test_a_file_is_replaced_whole_or_not_at_all(folder, name):
    export = Export(path=f"{folder}/{name}")
    export.write(iter([PART]))
    assert export.write(iter([PART, PART])) == 4
    with pytest.raises(ModelError):
        export.write(failing())
    system, path = fsspec.url_to_fs(export.path, use_listings_cache=False)
    with system.open(path) as file:
        table = pd.read_csv(file) if name.endswith("csv") else pd.read_parquet(file)
    assert table.fillna(0).to_dict("list") == pd.concat([PART, PART]).fillna(0).to_dict("list")
    assert system.ls(path.rpartition("/")[0], detail=False) == [path]


def test_an_address_that_cannot_be_written_shows_no_password():
    with pytest.raises(InputError, match=r"^nowhere://host/a\.csv: it could not be written"):
        Export(path="nowhere://me:hunter2@host/a.csv").write(iter([PART]))


@pytest.mark.slow
def test_a_missing_bucket_is_an_error(bucket):
    with pytest.raises(RecsysError, match="could not be written"):
        Export(path="s3://other/a.csv").write(iter([PART]))
