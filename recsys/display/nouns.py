"""This module gives results the words of the log at hand: a shop has customers and purchases.

Sentences are written once, with the usual nouns, and `in_own_words` puts in those of a shop.
"""

import re

from recsys.ingest.tables.subject import LogSubject
from recsys.periods import Span
from recsys.statistics.headline import Headline
from recsys.surfaces import surface_named
from recsys.text import counted, number

SHOP_NOUNS = {
    "user": "customer",
    "an item": "a product",
    "item": "product",
    "a session": "an order",
    "session": "order",
    "like": "purchase",
    "liked": "purchased",
}
"""Each usual word has this word in a shop. Plurals and capitals follow."""
_REVENUE = {"in value": "in revenue"}
_NAMES = r'"[^"]*"|<code>.*?</code>|<b class="name">.*?</b>|<[^ <>][^<>]*>'
_WORDS = re.compile(
    rf"{_NAMES}|(?<![\w.])({'|'.join(SHOP_NOUNS | _REVENUE)})(s?)\b(?![.=]\w)",
    re.IGNORECASE | re.DOTALL,
)
_METRIC_NOUNS = {
    "ndcg": "ranking quality",
    "hit_ratio": "hit rate",
    "auc": "share of well-ordered pairs",
    "pairwise_distance": "variety",
    "self_information": "rarity",
}


def in_own_words(text: str, subject: LogSubject) -> str:
    """Put in a shop's nouns. What is quoted stays as it is, and so do HTML's code and tags.

    >>> in_own_words('Users liked an item of "item knn".', LogSubject(is_shop=True))
    'Customers purchased a product of "item knn".'
    """
    nouns = (SHOP_NOUNS if subject.is_shop else {}) | (_REVENUE if subject.is_revenue else {})

    def own(found: re.Match[str]) -> str:
        if not (usual := found[1]) or usual.lower() not in nouns:
            return found[0]
        noun = nouns[usual.lower()] + found[2]
        return noun.capitalize() if usual[0].isupper() else noun

    return _WORDS.sub(own, text)


def metric_noun(name: str, subject: LogSubject) -> str:
    """Say what a metric measures in a word or two, or else give its name."""
    whole, _, cutoff = name.partition("@")
    money = {"value": "revenue", "value_recall": "share of revenue"} if subject.is_revenue else {}
    if not (noun := (_METRIC_NOUNS | money).get(whole)):
        return f'"{name}"' if in_own_words(name, subject) != name else name
    return f"{noun} in the first {cutoff}" if cutoff.isdigit() else noun


def metric_title(name: str, subject: LogSubject) -> str:
    """Give a metric's noun together with its name, as in "ranking quality (ndcg)"."""
    noun = metric_noun(name, subject)
    return noun if name == noun.strip('"') else f"{noun} ({name})"


def amount(value: float, subject: LogSubject) -> str:
    """Write a value, with the currency if it is known."""
    in_cents = subject.is_money and 0.1 <= abs(value) < 1000
    digits, currency = f"{value:.2f}" if in_cents else number(value), subject.currency
    is_symbol = currency and not currency[-1].isalpha()
    return f"{currency}{digits}" if is_symbol else f"{digits} {currency}".strip()


def per_what(headline: Headline) -> str:
    """Say what a mean amount is taken over, as in "per test user over 7 days"."""
    surface = surface_named(headline.surface)
    if surface.in_window:
        return "per list"
    over = f" over {length_text(headline.window)}" if headline.window else ""
    return f"per {surface.wording.tested}{over}"


def length_text(length: str) -> str:
    """Write a length of time, such as 7d, in words."""
    span = Span.parse(length)
    if span.months:
        return counted(span.months, "month")
    return counted(span.hours, "hour") if span.hours % 24 else counted(span.hours // 24, "day")
