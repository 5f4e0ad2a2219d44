"""Lists that are keyed by the given item, from the export to the verdict's lists and `score`."""

import numpy as np
import pandas as pd
import pytest

from recsys.errors import InputError, ModelError
from recsys.library.score import score
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.splits.export import export_context
from tests.logs import context_of, lists_by_request
from tests.models.test_lists import model_of

ROWS = [("x", item, 1) for item in "abcd"] + [("u", "a", 6), ("u", "c", 6)]
ROWS += [("v", "new", 6), ("v", "d", 6)]
SINCE = {"trained_until": "2021-07-01"}
PAGES = context_of(ROWS, 5, surface="similar_items")


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("given_item_id,item_id\na,d\na,a\na,c\nnew,c\n", {}),
        ("product_id,similar_product_id,score\na,c,1\na,d,2\nnew,c,1\n", {}),
        ("item_id,source_item,rank\nc,a,2\nd,a,1\nc,new,1\n", {}),
        ("sku,also_bought\na,d|c\nnew,c\n", {}),
        ("p,q\na,d\na,c\nnew,c\n", {"given_item_id": "p", "item_id": "q"}),
    ],
)
def test_a_product_gets_its_list_and_then_the_fallback_order(text, columns, tmp_path):
    model = model_of(tmp_path, text, columns=columns, **SINCE)
    lists = {key[2]: "".join(items) for key, items in lists_by_request(model, PAGES).items()}
    assert lists == {"a": "dcb", "c": "abd", "new": "cabd", "d": "abc"}
    notes = " ".join(recommend(model, PAGES, Layouts()).notes)
    assert "given items with no list: 2" in notes and "cannot react" not in notes


def test_other_surfaces_and_unclear_files_are_refused(tmp_path):
    model = model_of(tmp_path, "given_item_id,item_id\na,d\n", **SINCE)
    with pytest.raises(InputError, match="Set `surface: similar_items`"):
        recommend(model, context_of(ROWS, 5), Layouts())
    with pytest.raises(InputError, match=r"columns\.given_item_id"):
        model_of(tmp_path, "isbn,item_id\na,d\n", **SINCE).fit(PAGES.past)
    with pytest.raises(InputError, match="none of its given item ids"):
        model_of(tmp_path, "given_item_id,item_id\nA,d\n", **SINCE).fit(PAGES.past)


@pytest.mark.slow
def test_a_table_that_knows_which_new_item_follows_each_product_fails(tmp_path):
    numbers = range(60)
    rows = [("x", f"old{n}", 1) for n in numbers]
    rows += [(f"u{n}", item, 6) for n in numbers for item in (f"old{n}", f"new{n}", "hit")]
    context = context_of(rows, 5, surface="similar_items")

    def run(listed):
        text = "".join(f"old{n},{listed(n)} old0\n" for n in numbers)
        recommend(model_of(tmp_path, "item,also_bought\n" + text, **SINCE), context, Layouts())

    run(lambda n: "hit new7")
    with pytest.raises(ModelError, match=r"knows the future.*products whose viewers"):
        run(lambda n: f"new{n}")


def test_the_export_asks_about_products_and_its_truth_scores_their_lists(tmp_path):
    export_context(PAGES, tmp_path, tmp_path / "truth")
    given = pd.read_parquet(tmp_path / "day 5/given_items.parquet")
    assert list(given.given_item_id) == [*"abcd", "new"]
    assert not (tmp_path / "day 5/users.parquet").exists()
    lists = given.assign(items=[["b", "c"], ["a"], ["a"], ["a"], ["b"]])
    scored = score(lists, tmp_path / "truth/day 5.parquet", k=2)
    assert scored.metrics["mrr"] == np.mean([1 / 2, 1, 0, 0])
    with pytest.raises(InputError, match="need a truth of given_item_id"):
        score(lists, pd.DataFrame({"user_id": ["u"], "item_id": ["a"]}))


@pytest.mark.parametrize("surface", ["next_item", "basket"])
def test_no_request_is_exported_where_one_knows_anothers_truth(surface, tmp_path):
    export_context(context_of(ROWS, 5, surface=surface), tmp_path, tmp_path / "truth")
    assert {one.stem for one in (tmp_path / "day 5").iterdir()} == {"train", "users", "items"}
    assert list(pd.read_parquet(tmp_path / "day 5/users.parquet")) == ["user_id", "context"]
    assert len(pd.read_parquet(tmp_path / "truth/day 5.parquet")) == 4
