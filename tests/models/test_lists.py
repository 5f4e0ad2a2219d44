import pandas as pd
import pytest

from recsys.errors import InputError
from recsys.models.builtin.lists import ListsModel
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.splits.split import SplitPoint
from tests.logs import context_of, day, shown_ids

EVENTS = [("ann", "h", 1), ("bob", "a", 1), ("cy", "a", 2), ("cy", "b", 2), ("cy", "c", 2)]
EVENTS += [("ann", "c", 11), ("bob", "c", 11)]


def model_of(tmp_path, text, **options):
    (tmp_path / "lists.csv").write_text(text)
    return ListsModel(path=str(tmp_path / "lists.csv"), **options)


def cut(number):
    return SplitPoint(name=day(number).date().isoformat(), pivot=day(number).value)


def test_its_items_come_first_less_the_history_then_the_fallback_order(tmp_path):
    model = model_of(tmp_path, "user,items\nann,h zz c c\n", trained_until="2021-07-11")
    context = context_of(EVENTS, 10)
    result = recommend(model, context, Layouts(top=2))
    assert shown_ids(context, result.lists.top) == {"ann": ["c", "a"], "bob": ["b", "c"]}
    assert result.notes[0].endswith(
        "unserved users: 1; slots filled from the fallback order: 3; unknown items: 1; "
        "repeats: 1; items in the history: 1."
    )
    assert model.depends_on() == [tmp_path / "lists.csv"]


def test_it_takes_its_contexts_lists_from_the_file_as_it_is_now(tmp_path):
    context = context_of(EVENTS, 10)
    for item in "bc":
        model = model_of(tmp_path, f"context,user,item\nday 9,ann,a\nday 10,ann,{item}\n")
        top = recommend(model, context, Layouts(top=1)).lists.top
        assert shown_ids(context, top)["ann"] == [item]


def test_lists_that_may_know_the_future_are_refused(tmp_path):
    undated = "user,item\nann,c\n"
    with pytest.raises(InputError, match="Add a context column"):
        model_of(tmp_path, undated).check_contexts([cut(10)], "UTC")
    model = model_of(tmp_path, undated, trained_until="2021-07-11")
    with pytest.raises(InputError, match=r"test events of 2021-07-10, fold 1\. "):
        model.check_contexts([cut(9), cut(10), SplitPoint(name="fold 1")], "UTC")
    with pytest.raises(InputError, match="trained until"):
        model.fit(context_of(EVENTS, 9).past)
    named = model_of(tmp_path, "context,user,item\n2021-07-11 00:00:00,ann,c\n")
    with pytest.raises(InputError, match="no lists for 2021-07-10, only for 2021-07-11"):
        named.check_contexts([cut(9), cut(10)], "UTC")


@pytest.mark.parametrize(("row", "noun"), [("ANN,c", "user"), ("ann,C", "item")])
def test_ids_that_match_nothing_are_an_error(tmp_path, row, noun):
    model = model_of(tmp_path, f"user,item\n{row}\n", trained_until="2021-07-01")
    with pytest.raises(InputError, match=f"none of its {noun} ids"):
        recommend(model, context_of(EVENTS, 10), Layouts())


def test_a_date_in_parquet_names_its_context(tmp_path):
    frame = pd.DataFrame({"context": [day(10).date()], "user": ["ann"], "item": ["c"]})
    frame.to_parquet(tmp_path / "lists.parquet")
    with pytest.raises(InputError, match="no lists for 2021-07-10, only for 2021-07-11"):
        ListsModel(path=str(tmp_path / "lists.parquet")).check_contexts([cut(9)], "Europe/Paris")
