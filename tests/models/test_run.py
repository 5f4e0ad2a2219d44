"""A model that is made of other models."""

import time
from typing import ClassVar

import numpy as np
import psutil
import pytest

from recsys.errors import InputError, ModelError
from recsys.models.builtin.ease import Ease
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.lists import ListsModel
from recsys.models.builtin.popular import Popular
from recsys.models.model import CombinedModel
from recsys.models.python.model import Python
from recsys.models.ranker.model import Ranker
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.ranking.scorer import CombinedScorer
from recsys.splits.split import SplitPoint
from recsys.store.keys import digest
from tests.logs import context_of
from tests.models.fitted import tops_of
from tests.models.python.files import ROWS, WINDOW, written
from tests.models.python.test_reacting import Plain, PoolingLater, Remembering
from tests.models.test_reacting import usual

SMALL = context_of(ROWS + WINDOW, 5)
NOTE_THE_PROCESS = "open(HERE + '/fits', 'a').write(f'{os.getpid()} ')"


class Best(CombinedModel):
    """Each item gets the highest score that a member gives it."""

    name: str = "best"

    def combine(self, past, members):
        return Highest(members)


class Highest(CombinedScorer):
    def scores(self, users):
        each = [member.scores(users) for member in self.members.values()]
        return np.max(np.broadcast_arrays(*each), axis=0)


class Slow(Popular):
    fits: ClassVar[list] = []

    def fit(self, past):
        self.fits.append(past)
        time.sleep(0.2)
        return super().fit(past)


class Broken(Popular):
    def fit(self, past):
        raise ValueError("no luck")


def still_running(folder):
    return [psutil.pid_exists(int(pid)) for pid in (folder / "fits").read_text().split()]


def test_a_member_in_its_own_process_is_fitted_once_and_closed(tmp_path):
    mine = written(tmp_path, fit=NOTE_THE_PROCESS)
    whole = Best(members=[mine, Best(label="inner", members=[mine])])
    result = recommend(whole, SMALL, Layouts())
    assert SMALL.items.item_id[result.lists.top[:, 0]].tolist() == ["3", "3"]
    assert still_running(tmp_path) == [False] and result.peak_memory > 1e6


def test_the_whole_fails_if_a_member_does_and_leaves_no_process(tmp_path):
    whole = Best(members=[written(tmp_path, fit=NOTE_THE_PROCESS), Broken()])
    with pytest.raises(ModelError, match='Model "best" failed at day 5: ValueError: no luck'):
        tops_of(whole, SMALL)
    assert still_running(tmp_path) == [False]


def test_a_member_is_fitted_once_and_the_whole_is_charged_for_it():
    Slow.fits.clear()
    whole = Best(members=[Slow(), Best(label="inner", members=[Slow(), ItemKnn()])])
    assert recommend(whole, SMALL, Layouts()).seconds["fit_seconds"] >= 0.2
    assert len(Slow.fits) == 1
    recommend(Best(members=[Slow(), Best(members=[Slow(period="1d")])]), SMALL, Layouts())
    assert len(Slow.fits) == 3


def test_it_passes_on_what_is_said_of_its_members_and_reacts_only_if_one_does():
    class AtThePivot:
        def fit(self, data): ...

        def recommend(self, users, k):
            return {}

    mine, context = Python.of(AtThePivot, label="mine"), usual("next_item")
    mixed, deaf = (
        " ".join(recommend(Best(members=members), context, Layouts()).notes)
        for members in ([mine, Ease(max_items=5)], [mine])
    )
    assert '"ease": It models the 5 most liked' in mixed and '"mine" cannot react' in mixed
    assert '"best" cannot react' in deaf and '"best" cannot react' not in mixed


def test_a_member_aims_at_the_studys_metric():
    assert Best(members=[Ranker()]).judged_by("value@10").members == [Ranker(aim="value")]


def test_a_member_keeps_its_reranking_and_follows_the_requests():
    member, context = ItemKnn(rerank={"diversity": 0.5}), usual("next_item")
    alone, whole = (recommend(one, context, Layouts()) for one in (member, Best(members=[member])))
    np.testing.assert_array_equal(whole.lists.top, alone.lists.top)


def test_a_member_that_knows_the_future_is_found_out():
    class Oracle:
        def fit(self, data): ...

        def recommend(self, users, k):
            return [[f"new-{user}", "a"] for user in users]

    users = [f"u{number}" for number in range(60)]
    rows = [row for user in users for row in ((user, "a", 1), (user, f"new-{user}", 6))]
    with pytest.raises(ModelError, match="it knows the future"):
        tops_of(Best(members=[Popular(), Python.of(Oracle)]), context_of(rows, 5))


def test_a_member_that_remembers_requests_is_found_out():
    whole = Best(members=[Popular(), Python.of(Remembering, batch_size=1)])
    with pytest.raises(ModelError, match="two different answers to one request"):
        recommend(whole, usual("basket"), Layouts())


def test_when_a_member_starts_again_no_other_is_asked_about_an_earlier_time():
    class Chronological(Plain):
        def score_requests(self, requests):
            latest = vars(self).setdefault("latest", {})
            for user, moment in zip(requests.user_ids, requests.times, strict=True):
                assert latest.get(user, moment) <= moment
                latest[user] = moment
            return super().score_requests(requests)

    whole = Best(members=[Python.of(Chronological), Python.of(PoolingLater)])
    context = usual("next_item")
    found, plain = (recommend(one, context, Layouts()) for one in (whole, Python.of(Plain)))
    np.testing.assert_array_equal(found.lists.top, plain.lists.top)


def test_it_depends_on_what_its_members_do(tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "secret")
    (tmp_path / "weights").touch()
    mine = written(tmp_path, depends_on=["weights"], params={"word": "${WORD}"})
    whole = Best(members=[Popular(), mine])
    assert whole.depends_on() == [tmp_path / "weights"] and whole.variables == {"WORD": "secret"}
    assert digest(whole) != digest(Best(members=[Popular(period="1d"), mine]))
    assert Best(members=[Popular(), written(tmp_path)]).depends_on() is None
    assert whole.personalised and not Best(members=[Popular()]).personalised


def test_lists_made_elsewhere_leave_its_times_unknown_and_limit_its_contexts(tmp_path):
    (tmp_path / "lists.csv").write_text("user,item\nu,3\n")
    listed = ListsModel(path=str(tmp_path / "lists.csv"), trained_until="2021-07-02")
    whole = Best(members=[Popular(), listed])
    assert recommend(whole, SMALL, Layouts()).seconds == {} and not whole.fits_here
    with pytest.raises(InputError, match="trained until"):
        whole.check_contexts([SplitPoint(name="fold 1")], "UTC")
