import pandas as pd
import pytest

import recsys
from recsys.display.nouns import amount, in_own_words, metric_title
from recsys.ingest.tables.subject import LogSubject

SHOP = LogSubject(is_shop=True, is_money=True)


def test_a_shop_gets_its_nouns_and_names_stay():
    usual = 'Users liked an item of "user likes" in a session. See source.items, item_id, dislikes.'

    assert in_own_words(usual, LogSubject()) == usual
    assert in_own_words(usual, SHOP) == (
        'Customers purchased a product of "user likes" in an order. '
        "See source.items, item_id, dislikes."
    )
    assert in_own_words(metric_title("items", SHOP), SHOP) == '"items"'


@pytest.mark.parametrize(
    ("currency", "value", "text"),
    [("£", 3.5, "£3.50"), ("EUR", 12, "12.00 EUR"), ("", 0.0123, "0.0123")],
)
def test_an_amount_has_its_currency(currency, value, text):
    assert amount(value, LogSubject(is_money=True, currency=currency)) == text


@pytest.mark.parametrize(
    ("columns", "value", "expected"),
    [
        ({"Price": ["£2", "£3"]}, ["Price"], (True, True, "£")),
        ({"net": [2, 3], "currency": ["EUR", "EUR"]}, ["net"], (True, True, "EUR")),
        ({"margin": [2, 3]}, ["margin"], (True, False, "")),
        ({"InvoiceNo": ["a", "b"]}, [], (True, False, "")),
        ({"minutes": [2, 3]}, ["minutes"], (False, False, "")),
        ({"price": [2, 3], "event_type": ["view", "purchase"]}, ["price"], (False, True, "")),
    ],
)
def test_only_a_log_of_purchases_is_a_shops(columns, value, expected):
    events = {"user_id": ["u", "v"], "item_id": ["i", "j"], "date": ["2021-07-15"] * 2} | columns
    log = recsys.log_from_frames(pd.DataFrame(events), value=value)
    subject = log.ingestion.subject

    assert (subject.is_shop, subject.is_revenue, subject.currency) == expected
