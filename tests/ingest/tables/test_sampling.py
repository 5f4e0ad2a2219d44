import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recsys.ingest.files.formats import delimited, parquet
from recsys.ingest.tables.sampling import expect_in_sample, in_sample
from recsys.library.logs import log_from_frames, read_log, read_source
from recsys.library.score import score
from recsys.online.options import Production
from recsys.online.served import read_served
from tests.ingest.files import read, refused, rejects_of, rows_of, write

HEADER = "user_id,item_id,timestamp\n"
USERS = np.arange(1, 201)
EVENTS = pd.DataFrame(
    {
        "user_id": np.tile(USERS, 3),
        "item_id": np.repeat(["a", "b", "c"], len(USERS)),
        "timestamp": pd.date_range("2021-03-01", periods=3 * len(USERS), freq="h"),
    }
)


def kept(ids, share=0.3):
    ids = np.array([str(one) for one in ids])
    return set(ids[in_sample(pa.array(ids), share)].tolist())


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_BYTES", 2000)
    monkeypatch.setattr(parquet, "BATCH_BYTES", 1)


def test_the_people_never_change():
    def by_hand(text):
        bits = 0xCBF29CE484222325
        for letter in text.encode():
            bits = (bits ^ letter) * 0x100000001B3 % 2**64
        bits = (bits + 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    ids = [*map(str, USERS), "Zoé", "007", "ann@example.org"]
    assert kept(ids) == {one for one in ids if by_hand(one) < 0.3 * 2**64}


@pytest.mark.parametrize("shape", ["{}", "user-{:08x}", "{}000"])
def test_a_share_is_about_that_share_and_holds_the_smaller_ones(shape):
    ids = [shape.format(number) for number in range(20_000)]
    assert len(kept(ids, 0.1)) == pytest.approx(2000, abs=150)
    assert kept(ids, 0.01) < kept(ids, 0.1) < kept(ids, 0.5)


def spelt(shape):
    return lambda path: EVENTS.assign(user_id=EVENTS.user_id.map(shape.format)).to_csv(
        path, index=False
    )


WRITERS = {
    "plain.csv": spelt("{}"),
    "point.csv": spelt("{}.0"),
    "padded.csv.gz": spelt(" {} "),
    "formula.csv": spelt('="{}"'),
    "numpy.csv": spelt("{:.18e}"),
    "whole.parquet": EVENTS.to_parquet,
    "float.parquet": EVENTS.astype({"user_id": float}).to_parquet,
    "coded.parquet": EVENTS.astype({"user_id": str}).astype({"user_id": "category"}).to_parquet,
    "folders": lambda path: EVENTS.to_parquet(path, partition_cols=["item_id"]),
    "lines.jsonl": lambda path: EVENTS.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_keeps_the_same_people_with_all_their_events(name, tmp_path):
    WRITERS[name](tmp_path / name)
    got = read_source(tmp_path / name, sample=0.3)
    theirs = EVENTS[EVENTS.user_id.astype(str).isin(kept(USERS))]
    assert [row[:3] for row in rows_of(got)] == [*theirs.astype(str).itertuples(False, None)]
    assert str(got.balance) == (
        f"600 rows in = {len(theirs)} kept + 0 duplicates + 0 rejected "
        f"+ {600 - len(theirs)} outside the sample"
    )
    assert got.notes[0].startswith("source.sample keeps 30% of the users")


@pytest.mark.parametrize("late", ["", "1,a,2021-03-01,spare\n2,a\n"])
def test_rejected_rows_keep_their_numbers_and_the_balance_adds_up(late, tmp_path):
    rows = "".join(f"{user},a,2021-03-01\n{user},b,soon\n\n" for user in USERS)
    text = HEADER + rows + HEADER + late + rows[:30].rpartition("\n")[0]
    whole, part = (read(tmp_path, text, max_rejected=1, sample=share) for share in (1, 0.3))
    lines = ["", *text.split("\n")]
    assert rejects_of(part) == [
        (row, why)
        for row, why in rejects_of(whole)
        if lines[row].split(",")[0] in {*kept(USERS), "user_id"}
    ]
    rows_in, *parts = vars(part.balance).values()
    assert rows_in == sum(parts) == whole.balance.rows_in


@pytest.mark.parametrize("guest", ["", "NULL", "-1"])
@pytest.mark.filterwarnings("ignore:.*rows in")
def test_guests_are_sampled_by_session(guest):
    visits = EVENTS.assign(session_id="s" + EVENTS.user_id.astype(str), user_id=guest)
    log = log_from_frames(pd.concat([EVENTS, visits]), sample=0.3)
    guests = {f"guest:{one}" for one in kept(visits.session_id)}
    assert set(log.users.user_id) == kept(USERS)
    assert set(log.with_guests.users.user_id) == kept(USERS) | guests
    assert set(np.bincount(log.with_guests.events.user)) == {3}


def test_sessions_that_stand_for_users_are_sampled_as_users():
    log = log_from_frames(EVENTS.rename(columns={"user_id": "session_id"}), sample=0.3)
    assert set(log.users.user_id) == kept(USERS)


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_a_person_called_na_is_kept_whole_or_not_at_all(share):
    log = log_from_frames(EVENTS.astype(str).replace({"user_id": {"1": "NA"}}), sample=share)
    assert set(log.users.user_id) == kept(["NA", *USERS[1:]], share)
    assert set(np.bincount(log.events.user)) == {3}


def test_faults_that_name_nobody_still_stop_a_run(tmp_path):
    with refused("rounded by a spreadsheet"):
        read(tmp_path, EVENTS.to_csv(index=False) + "9.78E+12,a,2021-03-01\n" * 200, sample=0.1)
    with refused("row 602 is another header"):
        read(tmp_path, EVENTS.to_csv(index=False) + "item_id,user_id,timestamp\n", sample=0.01)


def test_users_and_links_are_of_the_sample():
    users = pd.DataFrame({"user_id": np.arange(1, 301), "age": 30})
    links = pd.DataFrame({"user_id": USERS, "scout_id": USERS + 1})
    log = log_from_frames(EVENTS, users=users, links=links, sample=0.3)
    people = kept(users.user_id)
    assert set(log.users.user_id) == people
    assert len(log.links) == sum({str(one), str(one + 1)} <= people for one in USERS) > 0


def test_production_is_judged_on_the_sample(tmp_path):
    EVENTS.assign(rank=1)[:200].to_csv(tmp_path / "served.csv", index=False)
    log = log_from_frames(EVENTS, sample=0.3)
    served = read_served(Production(path=str(tmp_path / "served.csv")), log, log.source)
    assert set(served.lists.user_id) == kept(USERS)


def test_what_a_sample_cannot_give_is_refused(tmp_path):
    with refused("holds nobody. Raise source.sample"):
        read_log(write(tmp_path, EVENTS.to_csv(index=False)), sample=1e-9)
    outsider = min({*map(str, USERS)} - kept(USERS))
    expect_in_sample([*kept(USERS)], 0.3)
    expect_in_sample([], 0.3)
    with refused(f'"{outsider}" is not among the 30%'):
        expect_in_sample([*kept(USERS), outsider], 0.3)
    with refused("Remove its sample"):
        score(EVENTS, EVENTS, source={"sample": 0.3})
