import json
import pickle

import pytest

from recsys.config.redaction import (
    NOT_RECORDED,
    placeholder,
    redacted,
    with_known_params,
    without_secrets,
)
from recsys.errors import InputError
from recsys.history.protocol import models_of
from recsys.ingest.files.locate import locate
from recsys.store.runs import new_run_id, publish
from recsys.store.workspace import Workspace
from recsys.study import Study, load_study

SECRETS = [
    {"dsn": "host=db password=hunter"},
    {"odbc": "Server=db;Pwd=hunter;"},
    {"url": "postgresql://ada:a/hunter@db/shop"},
    {"hook": "https://hooks.example/T0/hunter"},
    {"token": ["hunter"]},
    {"private_key": "hunter"},
    {"dbPass": "hunter"},
    {"apikey": "hunter"},
    {"api_key_2": "hunter"},
    {"password_prod": "hunter"},
    {"pin_code": 4711},
    {"pin_number": 4711},
    {"otp_code": 4711},
    {"auth_code": 4711},
    {"api_key_prod": "hunter"},
    {"accessKeyId": "hunter"},
    {"db_pass_prod": "hunter"},
    {"cookie_value": "hunter"},
    {"token_v2": "hunter"},
    {"tokens": ["hunter"]},
    {"anything": "hunter2"},
    {"pin": 4711},
    {"db": {"replicas": [{"password": 4711}]}},
    {"roles": {"hunter-4711": "admin"}},
    {"arguments": ["password", "hunter"]},
    {"hunter 4711": True},
]


def study_with(params, **options):
    model = {"name": "python", "path": "m.py:M", "params": params}
    return Study(**{"source": "log.csv", "models": [model]} | options)


def params_of(record):
    return record["models"][0]["params"]


@pytest.mark.parametrize("params", SECRETS)
def test_a_secret_is_never_recorded_and_can_be_put_back(params):
    study = study_with(params)
    for key in (None, b"key"):
        record = study.record(key)
        assert "hunter" not in json.dumps(record) and "4711" not in json.dumps(record)
        assert Study(**record).record() == record
        assert params_of(study.restore(record, key)) == params
    assert "hunter" not in study.model_dump_json() + repr(study)


def test_what_is_plainly_harmless_is_recorded():
    params = {"damping": 0.7, "passes": 3, "use_auth": True, "tokenizer": "bert", "norm": "l2"}
    params |= {"layers": [64, 32], "loss": {"kind": "warp", "l2": 0.1}, "user_factors": None}
    params |= {"max_tokens": 50, "key_dim": 64, "token_type": "word", "maxTokens": 50}
    assert params_of(study_with(params).record(b"key")) == params


def test_a_digest_follows_the_value_and_the_workspace():
    def digest(value, key=b"key"):
        return params_of(study_with({"db": value}).record(key))["db"]

    assert digest({"pwd": "a", "port": 1}) == digest({"port": 1, "pwd": "a"})
    assert len({digest("pwd=a"), digest("pwd=b"), digest("pwd=a", b"other")}) == 3


def test_a_variable_is_followed_and_not_recorded(monkeypatch):
    records = []
    for value in ("hunter", "gatherer"):
        monkeypatch.setenv("WORD", value)
        study = pickle.loads(pickle.dumps(study_with({"a": "${WORD}", "b": ["x ${WORD}"]})))
        records.append(params_of(study.record(b"key")))
        assert value not in json.dumps(records)
        assert params_of(study.record()) == {"a": "${WORD}", "b": NOT_RECORDED}
    assert all(records[0][name] != records[1][name] for name in "ab")


def test_plain_params_of_the_first_release_compare_with_digests(tmp_path):
    workspace, study = Workspace.create(tmp_path), study_with({"weights": "/srv/v1.npy"})
    old = study.record()
    old["models"][0]["params"] = {"weights": "/srv/v1.npy"}
    run = publish(workspace, {"id": new_run_id(), "study": old}, {}, "")
    assert models_of(run.manifest()) == models_of(study.heading("", workspace))
    other = study_with({"weights": "/srv/v2.npy"})
    assert models_of(run.manifest()) != models_of(other.heading("", workspace))


def test_a_param_that_a_release_withheld_compares_with_its_value():
    tune = {"params": {"key_dim": {"choices": [8, 16]}}}
    model = {"name": "python", "path": "m.py:M", "params": {"max_tokens": 50, "pin": 50}}
    study = Study(source="log.csv", models=[model | {"tune": tune}])
    today, old = study.record(b"key"), study.record(b"key")
    ranges = old["models"][0]["tune"]["params"]
    ranges["key_dim"] = placeholder(ranges["key_dim"], b"key")
    params_of(old)["max_tokens"] = placeholder(50, b"key")
    assert with_known_params(old, today, b"key") == today != old
    changed = study_with({"max_tokens": 51, "pin": 50}).record(b"key")
    assert with_known_params(old, changed, b"key") == old


def test_an_edited_model_gets_its_own_secrets_back():
    models = [
        {"name": "python", "path": "m.py:M", "label": label, "params": {"key": label, "n": 1}}
        for label in "ab"
    ]
    study = Study(source="https://u:p@h/x?table=a", models=models)
    form = study.record()
    form["models"].reverse()
    form["models"][0]["params"]["n"] = 2
    form["models"][1]["path"] = "other.py:M"
    whole = study.restore(form)
    assert [one["params"] for one in whole["models"]] == [
        {"key": "b", "n": 2},
        {"key": NOT_RECORDED, "n": 1},
    ]
    assert whole["source"]["events"] == "https://u:p@h/x?table=a"
    form["source"]["events"] = "https://other/x"
    assert study.restore(form)["source"]["events"] == "https://other/x"


def test_queries_with_credentials_and_members_names_are_withheld():
    source = {"query": "select * from dblink('password=hunter', 'q')", "items_query": "select 1"}
    study = Study(source=source, scrape={"usernames": ["hunter", "ann"]})
    record = study.record(b"key")
    assert "hunter" not in json.dumps(record) and record["source"]["items_query"] == "select 1"
    assert without_secrets(record, b"key") == record
    assert Study(**study.restore(record, b"key")) == study


def test_no_digest_of_a_query_can_be_made_without_the_workspace(tmp_path, monkeypatch):
    (database := tmp_path / "shop.db").touch()
    monkeypatch.setenv("RECSYS_DATABASE_URL", f"sqlite:///{database}")
    study = Study(source={"query": "select 'password=hunter' as login"})

    def digests(name):
        workspace = Workspace.create(tmp_path / name)
        (snapshot,) = locate(study.source, workspace.downloads).depends_on()
        return {study.heading("", workspace)["origin"], snapshot.parent.name}

    assert digests("ours") == digests("ours")
    assert not digests("ours") & digests("theirs")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("ftp://ada:a/b@c@host/log.csv", "ftp://host/log.csv"),
        ("https://host:8080/@shop/log.csv?key=1", "https://host:8080/@shop/log.csv"),
    ],
)
def test_only_the_login_and_the_query_leave_a_url(url, shown):
    assert redacted(url) == shown


@pytest.mark.parametrize(
    "models",
    [
        "[{name: python, path: 'm.py:M', params: hunter}]",
        "[{name: python, path: 'm.py:M', params: [{token: hunter}]}]",
        "[{name: python, path: 'm.py:M', params: {password: *hunter}}]",
        "[{name: python, path: 'm.py:M', params: {password: !hunter }}]",
        "[{name: python, path: 'm.py:M', password=hunter}]",
        "{name: python, params: {word: hunter}}",
        "['pg://ada:a/hunter@db']",
        "[{name: als, factors: hunter2!x}]",
    ],
)
def test_a_wrong_study_is_refused_without_its_secrets(models, tmp_path):
    (tmp_path / "study.yaml").write_text(f"source: log.csv\nmodels: {models}")
    with pytest.raises(InputError, match=r"study\.yaml") as refusal:
        load_study(tmp_path / "study.yaml")
    assert "hunter" not in str(refusal.value)
