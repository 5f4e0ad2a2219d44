import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from flows.commands.personalize import app
from recsys.errors import InputError
from recsys.models.user_features import user_features
from recsys.personalize.export import (
    datasets_of,
    schema_of,
    training_key,
    write_csv,
    write_datasets,
)
from recsys.store.files import write_text
from tests.logs import context_of, day, events_of, random_log
from tests.personalize.standin import read_csv

PIVOT = "1998-02-28T21:22:14Z"


def grid(users=25, items=40, score=9):
    return [(f"u{user}", f"i{item}", 1, score) for user in range(users) for item in range(items)]


def datasets(rows, features="none", learn_from="likes", **tables):
    context = context_of([*rows, ("u0", "new", 11)], 10, **tables)
    return datasets_of(context.past, features, learn_from)


def test_the_command_writes_training_events_only(shared, tmp_path):
    folder = shared / "data" / "ml-100k"
    line = ["export", str(folder), "--pivot", PIVOT, "--window", "54d", "--out", str(tmp_path)]
    done = CliRunner().invoke(app, [*line, "--user-features", "metadata"], catch_exceptions=False)

    assert done.exit_code == 0
    log = pd.read_csv(folder / "u.data", sep="\t", names=["user", "item", "score", "time"])
    early = log.time < pd.Timestamp(PIVOT).timestamp()
    written = pd.read_csv(tmp_path / "interactions.csv")
    columns = ["USER_ID", "ITEM_ID", "EVENT_VALUE", "TIMESTAMP"]
    assert sorted(written[columns].to_numpy().tolist()) == sorted(log[early].to_numpy().tolist())
    assert ((written.EVENT_TYPE == "like") == (written.EVENT_VALUE > 3)).all()
    users = (tmp_path / "users.csv").read_text().splitlines()
    assert users[:2] == ["USER_ID,AGE,GENDER,OCCUPATION,ZIP_CODE", "1,24,M,technician,857"]
    assert len(users) - 1 == log[early].user.nunique()
    assert set(pd.read_csv(tmp_path / "items.csv").ITEM_ID) == set(log[early].item)
    asked = [json.loads(one) for one in (tmp_path / "batch-input.json").read_text().splitlines()]
    assert {int(one["userId"]) for one in asked} == set(log[~early & (log.score > 3)].user)
    fields = json.loads((tmp_path / "users.avsc").read_text())["fields"]
    assert fields[1:3] == [
        {"name": "AGE", "type": ["float", "null"]},
        {"name": "GENDER", "type": ["string", "null"], "categorical": True},
    ]
    newcomers = {int(one["userId"]) for one in asked} - set(log[early].user)
    assert f"{len(newcomers)} of the {len(asked)} test users have no training" in done.stdout
    assert "100,000" in done.stdout


@pytest.mark.parametrize("name", ["out", "out/items.csv", "out/users.avsc"])
def test_nothing_is_overwritten(tmp_path, name):
    write_text(tmp_path / name, "mine")
    line = ["export", "log.csv", "--out", str(tmp_path / "out")]
    with pytest.raises(InputError, match=f"{name} exists, and nothing is overwritten"):
        CliRunner().invoke(app, line, catch_exceptions=False)


def test_numbers_have_no_exponent(tmp_path):
    numbers = [1e16, 1e-5, -0.0, 0.0, np.nan, 3.7]
    write_csv(pd.DataFrame({"ID": list("abcdef"), "X": numbers}), tmp_path / "x.csv")
    written = (tmp_path / "x.csv").read_bytes()
    assert written == b"ID,X\na,10000000000000000\nb,0.00001\nc,0\nd,0\ne,\nf,3.7\n"


def test_the_components_are_the_rankers():
    events, items = random_log(events=4500)
    past = context_of(events, 32, items).past
    exported = datasets_of(past, "pca", "likes")["users"].set_index("USER_ID")
    local = user_features(past, "pca").set_axis(past.users.user_id)
    assert exported.shape == (past.known_users, 5)
    np.testing.assert_allclose(exported, local.loc[exported.index], atol=5e-5)


def test_the_key_ignores_row_order_and_the_future_but_not_the_past():
    events, items = random_log(events=4500)

    def key(frame):
        return training_key(datasets_of(context_of(frame, 32, items).past, "pca", "likes"), {})

    future = events.timestamp >= day(32)
    renamed = events.assign(user_id=events.user_id.mask(future, "a newcomer"))
    assert key(events) == key(renamed.sample(frac=1, random_state=0))
    assert key(events) != key(events.drop(events.index[~future][0]))


def test_the_key_never_changes_between_releases():
    """If this fails, everybody's paid trainings would be paid for again."""
    users = pd.DataFrame({"user_id": ["u0", "u1"], "age": [30.5, 41], "town": ["Lyon", "Nice"]})
    tables = datasets(grid(), "metadata", users=users)
    assert training_key(tables, {"eventType": "like"}) == "a74be6c5a0a78640fd91d784"


def test_awkward_text_survives(tmp_path):
    ids = ["007", "NA", "a,\\b", "é x", "a|b"]
    users = pd.DataFrame({"user_id": ["u0", "u1"], "2 é": ["a|b\rc", "c"], "Item id": [1, 2]})
    rows = [*grid(), *(("u0", item, 2) for item in ids), ("u1", "i0", 3, "bookmark")]
    tables = datasets(rows, "metadata", users=users)
    write_datasets(tables, tmp_path)

    back = read_csv((tmp_path / "interactions.csv").read_text())
    assert set(back.ITEM_ID[-6:-1]) == set(ids)
    assert back.iloc[-1].tolist() == ["u1", "i0", "1625356800", "bookmark", ""]
    assert (tmp_path / "users.csv").read_text().startswith("USER_ID,F_2,ITEM_ID_\nu0,a/b c,1\n")
    assert json.loads(schema_of("items", tables["items"]))["name"] == "Items"


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (grid()[1:], {}, "there are 999 events, and 25 such users"),
        (grid(24, 50), {}, "there are 1,200 events, and 24 such users"),
        (grid(score=2), {}, "there are 0 likes.*set learn_from to all"),
        ([*grid(), ("u0", "x" * 257, 2)], {}, "ITEM_ID .* has 257 characters"),
        ([*grid(), ("u0", "a\rb", 2)], {}, "holds a line break"),
        ([*grid(), ("u0", '12"', 2)], {}, "holds a double quote"),
        (grid(), {"features": "metadata"}, "nothing is known that tells users apart"),
        (
            grid(),
            {"items": pd.DataFrame({"item_id": ["i0"], "genres": ["g" * 1001]})},
            "has 1,001 characters",
        ),
        (
            grid(),
            {
                "features": "metadata",
                "users": pd.DataFrame({"user_id": ["u0"], **{f"f{n}": n for n in range(26)}}),
            },
            "Users have 26 attributes",
        ),
    ],
)
def test_the_services_limits_are_checked(rows, options, message):
    with pytest.raises(InputError, match=message):
        datasets(rows, **options)


def test_text_is_escaped_with_backslashes(tmp_path):
    write_csv(pd.DataFrame({"ID": list("abc"), "X": ['12" mix', "AC\\DC", "a,b"]}), tmp_path / "x")
    assert (tmp_path / "x").read_text().split("\n")[1:4] == [
        r'a,"12\" mix"',
        r'b,"AC\\DC"',
        'c,"a,b"',
    ]


def test_field_names_differ_by_more_than_underscores():
    titles = ["sign up", "sig nup", "Sign-up", "us erid"]
    users = pd.DataFrame({"user_id": ["u0", "u1"], **{title: [1, 2] for title in titles}})
    past = context_of([*grid(), ("u0", "new", 11)], 10).past
    past = replace(past, users=past.users.merge(users, how="left"))
    names = ["USER_ID", "SIGN_UP", "SIG_NUP_2", "SIGN_UP_3", "US_ERID_2"]
    assert list(datasets_of(past, "metadata", "likes")["users"]) == names


def test_a_large_batch_input_is_exported_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("recsys.personalize.questions.LARGEST_BATCH", 2 * len('{"userId": "u0"}\n'))
    events_of(*grid(), *((f"u{n}", "new", 11) for n in range(3))).to_csv(
        tmp_path / "log.csv", index=False
    )
    line = ["export", str(tmp_path / "log.csv"), "--pivot", "2021-07-10", "--out", str(tmp_path)]
    CliRunner().invoke(app, line, catch_exceptions=False)
    lines = {file.name: file.read_text().count("\n") for file in tmp_path.glob("batch-*")}
    assert lines == {"batch-input.json": 2, "batch-input-2.json": 1}


def test_the_minimums_themselves_pass():
    assert len(datasets(grid(score=2), learn_from="all")["interactions"]) == 1000


def test_candidates_go_into_the_batch_input(tmp_path):
    rows = [*grid(), ("u1", "extra", 2), ("u0", "extra", 11)]
    events_of(*rows).to_csv(tmp_path / "log.csv", index=False)
    line = ["export", str(tmp_path / "log.csv"), "--pivot", "2021-07-10", "--candidates", "popular"]
    CliRunner().invoke(app, [*line, "--out", str(tmp_path)], catch_exceptions=False)
    asked = json.loads((tmp_path / "batch-input.json").read_text())
    assert asked == {"userId": "u0", "itemList": ["extra"]}


def test_the_policies_name_the_bucket_and_the_role():
    role = "arn:aws:iam::123456789012:role/learner"
    done = CliRunner().invoke(app, ["policies", "--bucket", "films", "--role-arn", role])
    printed = json.loads(done.stdout)
    assert printed["bucket_policy"]["Statement"] == [
        {
            "Effect": "Allow",
            "Principal": {"Service": "personalize.amazonaws.com"},
            "Action": ["s3:GetObject", "s3:ListBucket", "s3:PutObject"],
            "Resource": ["arn:aws:s3:::films", "arn:aws:s3:::films/recsys/*"],
        }
    ]
    passing = printed["caller_permissions"]["Statement"][-1]
    assert (passing["Action"], passing["Resource"]) == (["iam:PassRole"], role)
