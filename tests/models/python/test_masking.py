import pandas as pd
import pytest

from recsys.errors import ModelError
from recsys.models.python.masking import SecretMasker, without_users
from tests.models.python.files import first, model_in, write

TELLING = """
class Mine:
    def __init__(self, dsn, item):
        self.dsn, self.item = dsn, item
        print("connecting with", dsn)
    def fit(self, data):
        if not self.item:
            raise OSError(f"refused {self.dsn.rpartition('=')[2]}")
    def recommend(self, users, k): return [[self.item] for _ in users]
"""


@pytest.mark.parametrize(
    ("params", "said"),
    [
        ({"dsn": "host=db password=hunter"}, "password hunter is wrong"),
        ({"odbc": "Server=db;Pwd={hunter two};"}, "hunter two"),
        ({"url": "pg://ada:a/hunter@db/shop"}, "bad a%2Fhunter"),
        ({"url": "pg://ada:hunter%21@db/shop"}, "bad hunter!"),
        ({"url": "https://hooks.example/T0/hunter22"}, "404 for /T0/hunter22"),
        ({"headers": {"X": "Bearer hunter"}}, "no such token: hunter"),
        ({"pem": "BEGIN\nhunter+1\nEND"}, r"cannot read 'BEGIN\nhunter+1\nEND'"),
        ({"db": [{"pin": 4711}]}, "pin 4711"),
        ({"roles": {"hunter-1": "admin"}}, "KeyError: 'hunter-1'"),
    ],
)
def test_any_part_of_a_secret_is_masked(params, said):
    masked = SecretMasker(params, {}).mask(said)
    assert "hunter" not in masked and "4711" not in masked
    assert f"<params.{next(iter(params))}>" in masked


def test_the_rest_of_a_message_stays():
    secrets = SecretMasker({"dsn": "host=db password=ab", "loss": "warp", "n": 64}, {})
    said = "warp is unstable at 64: host down, password refused"
    assert secrets.mask(said) == said


def test_a_number_is_masked_only_if_it_is_withheld_and_stands_alone():
    said = "loss 0.64, then 64.5, at 64."
    assert SecretMasker({"key_dim": 64, "max_tokens": 64}, {}).mask(said) == said
    assert SecretMasker({"pin": 64}, {}).mask(said) == "loss 0.64, then 64.5, at <params.pin>."


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("KeyError: 'ann@shop.example'", "KeyError: '<user>'"),
        ("ValueError: no row for Ann Lee.", "ValueError: no row for <user>."),
        ("KeyError: 12 (m.py, line 12: x)", "KeyError: <user> (m.py, line 12: x)"),
        ("ValueError: user 12 has 12 rows", "ValueError: user <user> has 12 rows"),
    ],
)
def test_users_are_masked_and_numbers_are_not(said, shown):
    ids = pd.Series(["ann@shop.example", "Ann Lee", "12", "1"])
    assert without_users(f"`fit` raised {said}", ids) == f"`fit` raised {shown}"


def test_a_model_gets_its_variables_and_repeats_none(tmp_path, context, monkeypatch, capfd, caplog):
    def mine(item):
        params = {"dsn": "host=db word=${WORD}", "item": item}
        return model_in(tmp_path, "mine.py:Mine", params=params)

    write(tmp_path / "mine.py", TELLING)
    with pytest.raises(ModelError, match="need the environment variable WORD"):
        first(mine(""), context)
    monkeypatch.setenv("WORD", "hunter")
    monkeypatch.setenv("ITEM", "007")
    assert first(mine("${ITEM}"), context) == "007"
    caplog.set_level("INFO", "recsys")
    with pytest.raises(ModelError, match=r"OSError: refused \$\{WORD\}"):
        first(mine(""), context)
    printed = capfd.readouterr().err + caplog.text
    assert "connecting with <params.dsn>" in printed and "Traceback" in printed
    assert "hunter" not in printed
