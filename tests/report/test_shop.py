import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.analysis.typical_requests import choose_typical
from tests.report.test_page import sections

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lines():
    """Every fourth order is a guest's, and every fiftieth is ten times the usual size."""
    rng = np.random.default_rng(0)
    appeal = 1 / np.arange(5, 85)
    return pd.DataFrame(
        {
            "InvoiceNo": order,
            "CustomerID": f"c{order % 97}" if order % 4 else None,
            "StockCode": f"p{item}",
            "InvoiceDate": pd.Timestamp("2021-07-05") + pd.Timedelta(hours=order),
            "Quantity": 2,
            "UnitPrice": f"£{item + 1}",
        }
        for order in range(28 * 24)
        for item in rng.choice(80, 40 if order % 50 == 1 else 4, False, appeal / appeal.sum())
    )


@pytest.fixture(scope="module")
def basket(lines):
    log = recsys.log_from_frames(lines, value=["Quantity", "UnitPrice"])
    models = ["popular", {"name": "popular", "label": "twin items"}, "random"]
    split = {"window": "7d", "pivots": ["2021-07-26"]}
    return recsys.evaluate(log, models, surface="basket", split=split, metric="value", repeats=True)


@pytest.fixture(scope="module")
def text(basket):
    return sections(SimpleNamespace(report=SimpleNamespace(read_text=basket.report)))


def test_a_shop_reads_of_customers_and_money(text):
    assert 'Revenue is money, in £: "Quantity" × "UnitPrice"' in text["value"]
    assert re.search(r"The largest \d+ of the \d+ test customers make [\d.]+%", text["value"])
    for name in ("answer", "leaderboard", "value", "requests", "segments", "online_test", "models"):
        said = text[name].replace("twin items", "").lower()
        assert not re.findall(r"\b(?:users?|likes?|sessions?|contexts?|pivots?)\b", said), name
    assert '"twin items"' in text["answer"] and "twin products" not in " ".join(text.values())


def test_guests_are_counted(text, lines):
    is_guest, tested = lines.CustomerID.isna(), lines.InvoiceDate >= "2021-07-26"
    guests = lines.InvoiceNo[is_guest].nunique()
    said = re.search(r"(\d+) of the (\d+) customers are guests.*? got ([\d.]+)%", text["answer"])

    assert (int(said[1]), int(said[2])) == (guests, guests + lines.CustomerID.nunique())
    assert float(said[3]) == pytest.approx(100 * is_guest[tested].mean(), abs=0.05)


def test_typical_baskets_are_of_usual_size_and_show_amounts(text):
    cards = re.findall(r"In the basket (.*?) Hidden p(\d+) \(£([\d.]+)\)", text["requests"])

    assert len({given for given, *_ in cards}) == 6
    assert {len(given.split(" · ")) for given, *_ in cards} == {3}
    assert [float(worth) for *_, worth in cards] == [2 * (int(n) + 1) for _, n, _ in cards]


def test_typical_product_pages_are_from_orders_of_usual_size(lines):
    log = recsys.log_from_frames(lines)
    split = {"window": "14d", "pivots": ["2021-07-19"]}
    context = next(recsys.contexts(log, split, surface="similar_items", repeats=True))
    sizes = np.diff(context.truth.indptr)
    assert set(sizes) == {3, 39}
    for seed in range(60):
        ease = np.random.default_rng(seed).random(len(sizes))
        assert set(sizes[choose_typical(ease, context)]) == {3}


def test_identical_lists_get_no_interval(text):
    assert "twin items the same on every list" in text["statistics"]


def test_amounts_and_bands_are_explained(text):
    assert "An order makes a list for each of its products" in text["value"]
    assert "An amount in brackets is what that purchase was worth" in text["requests"]
    assert "difference in revenue (value)" in text["statistics"]
    assert "not by whether two bands overlap" in text["leaderboard"]


def test_slates_do_not_count_the_models_that_hit_since_all_do(lines, text):
    shown = lines.dropna().assign(clicked=lambda rows: rows.index % 2)
    split = {"window": "7d", "pivots": ["2021-07-26"]}
    run = recsys.evaluate(recsys.log_from_frames(shown), ["popular"], surface="slate", split=split)

    assert "hit by" in text["requests"]
    assert "first hit at" in (page := run.report()) and ", hit by" not in page
