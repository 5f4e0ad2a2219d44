"""No return reaches a model before it happened, and each one does from then on."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.models.ranker.validation_windows import validation_windows
from recsys.models.suggestions import all_known
from recsys.online.served import following_likes
from recsys.periods import Span
from recsys.personalize import export as personalize
from recsys.splits.context import context_between
from recsys.splits.export import export_context
from recsys.splits.fingerprint import fingerprints
from recsys.splits.split import SplitPoint
from recsys.splits.temporal import window_counter
from recsys.surfaces.surface import RequestOptions
from recsys.tuning.objective import _windows
from tests.logs import day

PIVOT, END = day(10), day(15)
SURFACES = ["home", "next_item", "basket", "similar_items"]
MODELS = ["popular", "item_knn", "previous_content", "together", "session_knn", "trending"]


def orders(seed, count=500):
    """Make views and purchases in sessions, and returns that come at once, soon, late or never."""
    rng = np.random.default_rng(seed)
    user, days = rng.integers(0, 25, count), rng.integers(0, 17, count)
    hours = 24 * days + rng.integers(0, 3, count)
    rows = pd.DataFrame(
        {
            "user_id": [f"u{number}" for number in user],
            "item_id": [f"i{number}" for number in (rng.random(count) ** 2 * 40).astype(int)],
            "timestamp": day(0) + pd.to_timedelta(hours, "h"),
            "session_id": [f"s{one}-{when}" for one, when in zip(user, days, strict=True)],
            "event_type": rng.choice(["view", "purchase"], count, p=[0.2, 0.8]),
            "quantity": rng.choice([1, 2, 4], count),
            "price": rng.integers(1, 50, count),
        }
    ).drop_duplicates(["user_id", "item_id", "timestamp"])
    back = rows.sample(frac=0.5, random_state=seed)
    delay = pd.to_timedelta(rng.choice([0, 1, 24, 48, 150], len(back)), "h")
    back = back.assign(timestamp=back.timestamp + delay, event_type="refund", session_id="")
    back["quantity"] = -rng.choice([1, 2, 4, 8], len(back))
    rows = pd.concat([rows, back.drop_duplicates(["user_id", "item_id", "timestamp"])])
    return rows.sort_values(["timestamp", "quantity"], ascending=[True, False], ignore_index=True)


def as_of(rows, time):
    """Rewrite the purchases as the returns before a time leave them, one unit at a time."""
    left, units = rows.quantity.tolist(), {}
    for row in rows.itertuples():
        held = units.setdefault((row.user_id, row.item_id), [])
        if row.event_type == "purchase":
            held += [row.Index] * row.quantity
        elif row.quantity < 0 and row.timestamp < time:
            for _ in range(min(-row.quantity, len(held))):
                left[held.pop()] -= 1
    return rows.assign(quantity=left, value=rows.price * left).query("quantity > 0")


def read(rows):
    return recsys.log_from_frames(
        rows.drop(columns="value", errors="ignore"), value=["quantity", "price"]
    )


def context_of(log, surface, repeats=False):
    options = RequestOptions(surface=surface)
    return context_between(log, "test", PIVOT.value, END.value, repeats, options)


def assert_same_training(past, rows):
    """Training is what a log with no returns gives, whose purchases are as the pivot knew them."""
    plain = read(as_of(rows, pd.Timestamp(past.pivot, tz="UTC")))
    assert plain.events.returns is None and past.events.returns is None
    expected = context_between(plain, "", past.pivot, past.pivot, False).past
    pd.testing.assert_frame_equal(past.frame(past.events), expected.frame(expected.events))
    pd.testing.assert_frame_equal(past.items, expected.items)
    assert list(past.sessions) == list(expected.sessions)
    assert (past.known_users, past.catalogue_size) == (
        expected.known_users,
        expected.catalogue_size,
    )


@pytest.mark.parametrize("seed", range(3))
def test_training_and_the_windows_inside_it_know_the_returns_before_their_own_pivots(seed):
    past = context_of(read(rows := orders(seed)), "home").past
    assert_same_training(past, rows)
    inner = [*validation_windows(past, 2), *_windows(past, Span.parse("4d"))]
    assert len(inner) == 4
    for context in inner:
        assert_same_training(context.past, rows)
    assert past.gross.events.returns.time.max() < PIVOT.value


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("surface", ["next_item", "basket"])
def test_a_request_knows_the_returns_before_it_and_its_truth_those_of_the_window(surface, repeats):
    rows = orders(int(repeats))
    context, final = context_of(read(rows), surface, repeats), as_of(rows, END)
    window = rows[rows.timestamp.between(PIVOT, END, "left") & (rows.quantity > 0)]
    occasion = "timestamp" if surface == "next_item" else "session_id"
    then, expected = {time: as_of(rows, time) for time in window.timestamp.unique()}, []
    for (user, _), step in window.groupby(["user_id", occasion]):
        now = step.timestamp.min()
        history = then[now][(then[now].user_id == user) & (then[now].timestamp < now)]
        hidden = set() if repeats else set(history.item_id)
        gains = (
            final.reindex(step.index).groupby("item_id").value.sum().drop(hidden, errors="ignore")
        )
        truths = [dict(gains)] if surface == "next_item" else [{k: v} for k, v in gains.items()]
        for truth in filter(None, truths):
            rest = set() if surface == "next_item" else set(step.item_id) - set(truth)
            if rest or surface == "next_item":
                known = sorted(zip(history.item_id, history.value, strict=True))
                shown = (hidden | rest) & set(context.past.items.item_id)
                expected.append((user, now, truth, known, sorted(rest), shown, bool(known or rest)))

    known, ids, found = context.requests.known, context.items.item_id.to_numpy(), []
    events, table = known.every_event[0], context.truth_table()
    for number, truth in table.groupby("request"):
        own = events[events.user == number]
        history, rest = own[own.time < PIVOT.value], own[own.time == PIVOT.value]
        found.append(
            (
                truth.user_id.iloc[0],
                truth.timestamp.iloc[0],
                dict(zip(truth.item_id, truth.gain.round(9), strict=True)),
                sorted(zip(ids[history.item], history.value.round(9), strict=True)),
                sorted(ids[rest.item]),
                set(ids[known.hidden[[number]].indices]),
                context.warm[number],
            )
        )
    assert len(found) > 15 and not events.has("purchase")
    assert sorted(found, key=_order) == sorted(expected, key=_order)
    assert (known.latest.last_step() != known.last_step()).nnz == 0


def _order(request):
    return *request[:2], sorted(request[2])


@pytest.mark.parametrize("surface", ["home", "similar_items"])
def test_the_truth_is_what_was_kept_until_the_windows_end(surface):
    rows = orders(2)
    kept = pd.concat(
        [
            as_of(rows, PIVOT).query("timestamp < @PIVOT"),
            as_of(rows, END).query("timestamp >= @PIVOT"),
        ]
    )
    found, expected = (context_of(read(one), surface).truth_table() for one in (rows, kept))
    if surface == "similar_items":
        # The page of an item was seen, even if the item came back.
        keys = ["user_id", "timestamp", "given_item_id"]
        assert len(found.merge(kept[["user_id", "item_id"]].drop_duplicates())) == len(found)
        found, expected = (
            one.drop(columns="request").merge(other[keys].drop_duplicates())
            for one, other in ((found, expected), (expected, found))
        )
    found, expected = (one.sort_values([*one], ignore_index=True) for one in (found, expected))
    assert len(found) > 15
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("surface", SURFACES)
def test_a_window_is_counted_as_its_context_is_made(surface):
    log = read(orders(3))
    made = [context_of(log, surface, repeats) for repeats in (False, True)]
    count = window_counter(made[0].surface, log)(PIVOT.value, END.value)
    assert count.users == tuple(len(set(one.users)) for one in made)
    assert count.warm_users == tuple(len(set(one.users[one.warm])) for one in made)
    assert count.liked_pairs == made[1].truth.nnz


def test_a_key_covers_the_returns_before_the_windows_end_and_no_others():
    rows, cut = orders(4), SplitPoint(name="test", pivot=PIVOT.value, end=END.value)

    def key(until):
        return fingerprints(read(rows[(rows.quantity > 0) | (rows.timestamp < until)]), [cut])[0]

    assert key(day(99)) == key(END)
    assert len({key(END), key(day(14)), key(PIVOT), key(day(0))}) == 4


@pytest.mark.slow
@pytest.mark.parametrize("surface", SURFACES)
def test_returns_after_the_window_leave_the_numbers_of_a_log_without_returns(surface):
    rows = orders(5)
    late = rows.assign(timestamp=rows.timestamp.mask(rows.quantity < 0, END))
    split = {"pivots": "2021-07-11", "window": "5d"}
    plain, found = (
        recsys.evaluate(read(one), MODELS, surface=surface, split=split, repeats=False)
        for one in (
            rows[rows.quantity > 0],
            late.drop_duplicates(["user_id", "item_id", "timestamp"]),
        )
    )
    pd.testing.assert_frame_equal(found.lists, plain.lists)
    pd.testing.assert_frame_equal(found.comparisons, plain.comparisons)
    assert any("returned after its window had ended" in note for note in found.notes)


def test_todays_lists_and_splits_with_no_timeline_know_every_return():
    log, plain = read(rows := orders(6)), read(as_of(rows, day(99)))
    found, expected = (all_known(one, False, day(99).value) for one in (log, plain))
    pd.testing.assert_frame_equal(found.frame(found.events), expected.frame(expected.events))
    assert found.pivot == expected.pivot
    for kind in ("random", "leave_last_out"):
        ours, theirs = (next(recsys.contexts(one, {"kind": kind})) for one in (log, plain))
        pd.testing.assert_frame_equal(ours.truth_table(), theirs.truth_table())


def test_a_served_list_may_show_again_what_came_back_before_it():
    bought = [("u", item, day(when), 1) for item in "ab" for when in (0, 5)]
    back = [("u", "a", day(1), -1), ("u", "b", day(4.5), -1)]
    log = recsys.log_from_frames(
        pd.DataFrame(bought + back, columns=["user", "item", "time", "qty"])
    )
    lists = pd.DataFrame({"user_id": ["u"], "time": day(4).value})
    assert list(following_likes(lists, log, "7d", repeats=False).item_id) == ["a"]


@pytest.mark.parametrize("surface", SURFACES)
def test_exports_hold_the_purchases_as_the_pivot_knew_them(surface, tmp_path, monkeypatch):
    monkeypatch.setattr(personalize, "LEAST_INTERACTIONS", 1)
    monkeypatch.setattr(personalize, "LEAST_USERS", 1)
    rows, exported = orders(7), []
    for number, one in enumerate((rows, as_of(rows, PIVOT), as_of(rows, END))):
        context, out = context_of(read(one), surface), tmp_path / str(number)
        export_context(context, out)
        files = [pd.read_parquet(out / "test" / f"{name}.parquet") for name in ("train", "items")]
        exported.append([*files, *personalize.datasets_of(context.past, "none", "all").values()])
    found, expected, too_early = exported
    for ours, theirs in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(ours, theirs)
    assert len(found[0]) > len(too_early[0]) and len(found[2]) > len(too_early[2])


@pytest.mark.parametrize("surface", ["home", "next_item"])
def test_an_own_model_is_given_no_return_before_it_happened(surface):
    rows, given = orders(8), []

    class Spy:
        def fit(self, data):
            given.append((PIVOT, None, data.events))
            self.count = len(data.item_ids)

        def score_requests(self, requests):
            events = requests.events
            for number, (user, time) in enumerate(
                zip(requests.user_ids, requests.times, strict=True)
            ):
                given.append((time, user, events[events.request == number]))
            return np.ones((len(requests), self.count))

    recsys.recommend(Spy(), context_of(read(rows), surface))
    then = {time: as_of(rows, time) for time in {time for time, *_ in given}}
    for time, user, events in given:
        known = then[time][then[time].timestamp < time]
        known = known if user is None else known[known.user_id == user]
        assert sorted(zip(events.item_id, events.value.round(9), strict=True)) == sorted(
            zip(known.item_id, known.value, strict=True)
        )
    assert len(given) > 15
