import logging
import os
import secrets
from functools import cache

import pytest

from tests.personalize import standin as stand
from tests.personalize.shop import Shop


@pytest.fixture(scope="session")
def servers():
    from botocore import session
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3, personalize = ThreadedMotoServer("127.0.0.1", 0, verbose=False), stand.serve()
    s3.start()
    with pytest.MonkeyPatch.context() as patch:
        # Each session would parse botocore's service models again.
        patch.setattr(session, "create_loader", cache(session.create_loader))
        yield f"http://127.0.0.1:{s3.get_host_and_port()[1]}", personalize
    s3.stop()
    personalize.shutdown()


@pytest.fixture(autouse=True)
def loopback_only(servers, monkeypatch):
    """No test sees the developer's AWS settings, and every client talks to this machine."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    s3, personalize = servers[0], f"http://127.0.0.1:{servers[1].server_port}"
    settings = {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "eu-west-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "AWS_ENDPOINT_URL": s3,
        "AWS_ENDPOINT_URL_S3": s3,
        "AWS_ENDPOINT_URL_PERSONALIZE": personalize,
        "AWS_ENDPOINT_URL_PERSONALIZE_RUNTIME": personalize,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def aws(servers, loopback_only):
    """A fresh stand-in, with an empty bucket."""
    import boto3

    standin = servers[1].standin = stand.StandIn(boto3.client("s3"), f"b-{secrets.token_hex(4)}")
    return standin


@pytest.fixture
def shop(aws, tmp_path):
    return Shop(tmp_path / "workspace", aws.bucket)
