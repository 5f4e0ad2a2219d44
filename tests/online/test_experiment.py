import numpy as np
import pandas as pd
import pytest
import yaml
from pytest import approx
from typer.testing import CliRunner

import recsys
from flows.commands.demo import demo_study
from flows.commands.main import app
from flows.server.running import summary_of
from recsys.pipeline.order import run_experiment
from recsys.pipeline.stage import Job
from recsys.study import load_study
from tests.logs import day

START, USERS = 60, 600


def purchases(gain=0.0, days=88):
    """Users buy at rates of their own. From `START` on, the odd ones buy more by `gain`."""
    rng = np.random.default_rng(0)
    rate = np.tile(rng.gamma(4, 0.08, USERS)[:, None], days)
    rate[1::2, START:] *= 1 + gain
    user, when = np.divmod(np.arange(rate.size).repeat(rng.poisson(rate).ravel()), days)
    return pd.DataFrame(
        {
            "user_id": user,
            "item_id": (rng.random(len(user)) ** 3 * 60).astype(int),
            "timestamp": day(0) + pd.to_timedelta(when + rng.random(len(user)), "D").floor("s"),
            "price": rng.integers(1, 20, len(user)),
        }
    )


def assigned(users=USERS, names=("old", "new")):
    user = np.arange(users)
    variant = np.array(names)[user % len(names)]
    return pd.DataFrame({"user_id": user.astype(str), "variant": variant, "timestamp": day(START)})


@pytest.fixture(scope="module")
def log():
    return recsys.log_from_frames(purchases(0.3, days=90), value="price")


@pytest.fixture
def plan(tmp_path):
    def write(rows, **options):
        rows.to_parquet(path := tmp_path / "served.parquet")
        return {"path": str(path), "control": "old", "start": f"{day(START):%Y-%m-%d}"} | options

    return write


@pytest.fixture
def read(log, plan):
    return lambda rows, **options: recsys.experiment(log, plan(rows, **options))


def test_a_true_gain_is_found(read):
    found = read(assigned())
    likes = found.table.set_index("outcome").loc["likes"]
    assert likes.verdict == "better" and likes.low < 0.3 * likes.control_mean < likes.high
    assert found.answer[0].startswith('In the A/B test, "new" is better than "old": +')
    assert "has run its planned 28 days" in found.answer[-1] and "capped at" in repr(found)
    assert read(assigned(), control="new").table.verdict[0] == "worse"


def test_lists_that_only_match_what_people_buy_win_nothing(plan):
    events = purchases()
    own = events[["user_id", "item_id"]].drop_duplicates().astype(str).groupby("user_id").head(5)
    rows = assigned().merge(own)
    rows["item_id"] = rows.item_id.where(rows.variant == "new", "59")
    found = recsys.evaluate(recsys.log_from_frames(events), "popular", production=plan(rows))
    online = found.tables["online"].set_index(["scope", "metric", "variant"]).value
    assert online["all", "recall", "new"] > 5 * online["all", "recall", "old"]
    assert set(found.tables["experiment"].verdict) == {"unclear"}
    assert "online_tests" not in found.tables and "under a day left" in " ".join(found.answer)


@pytest.mark.parametrize(
    ("case", "start", "count"), [("finished", "10-02", 2), ("running", "12-18", 3)]
)
def test_the_expected_values(case, start, count, journey, plan, shared):
    household = journey.users.user_id.astype(int)
    rows = pd.DataFrame(
        {
            "user_id": household,
            "variant": np.array(["control", "b", "c"])[household % count],
            "timestamp": pd.Timestamp(f"2017-{start}") + pd.to_timedelta(household % 7, "D"),
        }
    )
    table = recsys.experiment(journey, plan(rows, control=None, start=f"2017-{start}")).table
    expected = pd.read_csv(shared / "expected/experiments.csv").query("case == @case")
    expected = expected.drop(columns="case").reset_index(drop=True)
    assert list(table) == [*expected, "verdict"]
    assert table.iloc[:, :3].values.tolist() == expected.iloc[:, :3].values.tolist()
    assert table.iloc[:, 3:8].values == approx(expected.iloc[:, 3:].values, abs=1e-5)


@pytest.fixture(scope="module")
def journey(shared):
    return recsys.read_log(shared / "data/complete-journey", value="sales_value")


def test_users_count_from_their_first_row_also_if_they_do_nothing(plan):
    events = pd.DataFrame(
        [(0, START + 1), (0, START + 3), (2, START - 1), (1, START + 5), (1, START + 28)],
        columns=["user_id", "timestamp"],
    )
    events = events.assign(item_id="a", timestamp=events.timestamp.map(day))
    rows = assigned(60)
    rows.loc[0, "timestamp"] = day(START + 2)
    outside = assigned(70)[60:].assign(timestamp=[day(START - 1), day(START + 28)] * 5)
    production = plan(pd.concat([rows, rows[:9].assign(timestamp=day(START + 9)), outside]))
    likes = recsys.experiment(recsys.log_from_frames(events), production).table.iloc[0]
    assert (likes.users, likes["mean"], likes.control_mean) == (30, 1 / 30, 1 / 30)


def test_returns_count_as_they_were_known_at_the_end(plan):
    rows = [(1, "whole", 1, 1), (1, "whole", 2, -1), (1, "half", 1, 2), (1, "half", 3, -1)]
    rows += [(1, "late", 1, 1), (1, "late", 29, -1), (0, "kept", 30, 1)]
    events = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp", "quantity"])
    events = events.assign(timestamp=(START + events.timestamp).map(day), price=30)
    log = recsys.log_from_frames(events, value=["quantity", "price"])
    table = recsys.experiment(log, plan(assigned(60))).table
    assert list(table["mean"] * 30) == approx([2, 60, 1])


def test_the_adjustment_ends_where_a_variant_first_ran(read):
    """Adjusting by days on which the variant already worked would take away its gain."""
    later = assigned().assign(timestamp=day(START + 14))
    start = f"{day(START + 14):%Y-%m-%d}"
    blind, aware = (
        read(rows, start=start, days=14).table.difference[0]
        for rows in (later, pd.concat([assigned(), later]))
    )
    assert aware > 1.1 * blind


def test_a_running_test_has_wider_intervals_and_ignores_the_future(plan):
    events = purchases(days=START + 7)
    shift = pd.Timestamp.now("UTC").floor("D") - day(START + 7)
    events["timestamp"] += shift
    soon = events[:1].assign(timestamp=pd.Timestamp.now("UTC") + pd.Timedelta(minutes=4))
    rows, start = assigned().assign(timestamp=day(START) + shift), (day(START) + shift).isoformat()

    def width(events, days):
        found = recsys.experiment(
            recsys.log_from_frames(events), plan(rows, start=start, days=days)
        )
        return (found.table.high - found.table.low)[0], found.answer[-1]

    assert width(events, 28)[0] == approx(2 * width(events, 7)[0])
    assert width(pd.concat([events, soon]), 28) == width(events, 28)
    assert "21 days left" in width(events, 28)[1]


def ramped():
    """One user in ten is new in the first week and nine in the second, so the whole is even."""
    rows = assigned()
    is_late = (rows.index // 2 % 10 == 0) ^ (rows.variant == "new")
    return rows.assign(timestamp=rows.timestamp.mask(is_late, day(START + 8)))


@pytest.mark.parametrize(
    ("rows", "options", "said"),
    [
        (assigned(), {"start": None}, 'start: 2021-08-30\n  days: 28\n  control: "old"'),
        (assigned(), {"start": "2022-01-01"}, "the log ends before production.start"),
        (assigned(58), {}, "too early"),
        (assigned(names=("old", "old", "new")), {}, 'split 400 in "old" and 200 in "new"'),
        (assigned(), {"shares": {"old": 0.9, "new": 0.1}}, "does not fit the planned shares"),
        (ramped(), {}, "the newcomers of its week 1"),
        (pd.concat([assigned(), assigned(7, ("new", "old"))]), {}, "7 customers (1.2%) met more"),
    ],
)
def test_no_verdict(rows, options, said, read):
    found = read(rows, **options)
    assert set(found.table.verdict) == {"invalid"} and said in found.answer[0]
    assert "%" not in repr(found).replace(found.answer[0], "").replace("95% interval", "")


def test_planned_shares_a_few_mixed_users_and_guests_leave_a_verdict(read):
    guests = assigned(3).assign(user_id=[None, "", "NULL"])
    rows = pd.concat([assigned(names=("old", "new", "old", "old")), assigned(1, ["new"]), guests])
    found = read(rows, shares={"old": 75, "new": 25})
    assert found.table.verdict[0] == "better" and '449 in "old"' in found.notes[0]
    assert "1 customer who met more than one variant, and 3 rows of guests" in found.notes[1]


def test_only_the_sample_counts(plan):
    log = recsys.log_from_frames(purchases(), sample=0.5)
    found = recsys.experiment(log, plan(assigned()))
    assert found.table.users[0] == (log.users.user_id.astype(int) % 2).sum()


@pytest.mark.parametrize(
    ("rows", "options", "said"),
    [
        (assigned(), {"control": "olde"}, 'no row is of "olde". Did you mean "old"'),
        (assigned().assign(user_id=lambda rows: "x" + rows.user_id), {}, "none of its user ids"),
        (assigned(2).assign(experiment=["a", "b"]), {}, "several experiments"),
        (assigned(), {"shares": {"old": 1, "neu": 1}}, 'no share for "new"'),
        (assigned(), {"models": {"neww": "popular"}}, 'no variant "neww"'),
        (assigned(), {"outcome": "click_rate"}, 'needs lists with a column "clicked"'),
        (assigned().assign(item_id=1, clicked="maybe"), {}, "production.columns.clicked"),
        (assigned().assign(items="[7, 8]", clicked=7), {}, "no flag or count"),
        (assigned().assign(items="[1, 2]", clicked=[[1]] * USERS), {}, "no flag or count"),
        (assigned(), {"start": "2021-09-01"}, "has no rows in the days of the test"),
        (assigned(names=["old"]), {"start": None}, "only one variant"),
        (assigned().drop(columns="timestamp"), {}, "production.columns.timestamp"),
    ],
)
def test_errors(rows, options, said, read):
    with pytest.raises(recsys.InputError, match=said):
        read(rows, **options)


def test_the_deciding_outcome_and_a_loss_in_another(log, plan):
    rows = assigned().merge(pd.DataFrame({"item_id": range(4)}), how="cross")
    rows["clicked"] = rows.item_id < np.where(rows.variant == "old", 2, 1)
    found = recsys.experiment(log, plan(rows), metric="value")
    assert "in revenue for each customer" in found.answer[0]
    assert '"new" has a clear loss: -50.0% in the click rate' in found.answer[1]
    assert "is worse than" in recsys.experiment(log, plan(rows, outcome="click_rate")).answer[0]


def test_the_offline_verdict_is_of_the_contexts_before_the_test(log, plan):
    def evaluated(*days, **models):
        split = {"window": "7d", "pivots": [f"{day(one):%Y-%m-%d}" for one in days]}
        production = plan(assigned(), models=models)
        return recsys.evaluate(log, ["random", "popular"], split=split, production=production)

    found = evaluated(46, 53, 54, old="random", new="popular")
    row = found.tables["experiment_offline"].iloc[0]
    assert row[["baseline", "contexts", "offline", "online"]].tolist() == [
        "random",
        2,
        *["better"] * 2,
    ]
    earlier = evaluated(46, 53).comparisons.query("segment == 'all' and metric == 'ndcg'")
    assert row.difference == approx(-earlier.difference.iloc[0])
    assert "The offline verdict and the A/B test agree." in repr(found)
    assert "do not agree" in repr(evaluated(46, old="popular", new="random"))
    assert "cannot be compared" in repr(evaluated(46, new="random"))
    assert "no test date ended before" in repr(evaluated(70, new="random"))


def test_the_command_the_flow_and_the_library_give_one_readout(log, plan, run_study, tmp_path):
    purchases(0.3, days=90).to_parquet(tmp_path / "events.parquet")
    study = {"source": {"events": "events.parquet", "value": "price"}, "models": ["popular"]}
    study["production"] = plan(assigned())
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    found, run = recsys.experiment(log, study["production"]), run_study(**study)
    line = ["experiment", str(tmp_path / "study.yaml"), "--out", str(tmp_path / "other")]
    printed = CliRunner().invoke(app, line, catch_exceptions=False).output
    pd.testing.assert_frame_equal(run.frame("experiment"), found.table)
    assert found.answer[0] in run.manifest()["sentences"][:5]
    assert found.answer[0] in printed and found.answer[0] in summary_of(run)
    assert "night by night" in run.report.read_text()
    nights = run.frame("experiment_nights")
    assert list(nights.day) == [*range(1, 29)] and nights.low.iloc[-1] == found.table.low[0]
    cut = purchases(0.3, days=90).loc[lambda events: events.timestamp < day(START + 10)]
    then = recsys.experiment(recsys.log_from_frames(cut), study["production"]).table
    assert nights.low[9] == approx(then.low[0], rel=1e-2)


@pytest.mark.slow
def test_the_command_sets_today_beside_a_stored_offline_verdict(plan, prefect_server, tmp_path):
    from flows.evaluate import evaluate

    file, out = tmp_path / "study.yaml", str(tmp_path / "out")
    study = {"source": "events.parquet", "models": ["random", "popular"]}
    study["split"] = {"window": "7d", "pivots": [f"{day(46):%Y-%m-%d}"]}
    production = plan(assigned(), models={"old": "random", "new": "popular"})

    def printed(days, **changes):
        purchases(0.3).loc[lambda events: events.timestamp < day(days)].to_parquet(
            tmp_path / "events.parquet"
        )
        file.write_text(yaml.safe_dump(study | {"production": production | changes}))
        line = ["experiment", str(file), "--out", out]
        return CliRunner().invoke(app, line, catch_exceptions=False).output

    assert "Offline" not in printed(START + 1)
    run = evaluate(load_study(file), out)
    assert "has not shown this difference" in printed(START + 1)
    later = printed(START + 28)
    assert "The offline verdict and the A/B test agree." in later and run.id in later
    assert "Offline" not in printed(START + 28, models={"old": "popular", "new": "random"})


@pytest.mark.slow
def test_the_demo_finds_the_gain_that_is_planted_in_it(tmp_path, monkeypatch):
    def likes(folder):
        return run_experiment(Job(), load_study(demo_study(folder))).experiment.frame().iloc[0]

    planted = likes(tmp_path / "with")
    monkeypatch.setattr("recsys.simulator.community.LIFT", 0)
    gain = planted["mean"] - likes(tmp_path / "without")["mean"]
    assert planted.verdict == "better" and planted.low < gain < planted.high
