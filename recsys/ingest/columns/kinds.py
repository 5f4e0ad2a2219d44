"""The kind of each event, from its type and its score."""

import numpy as np

from recsys.errors import InputError
from recsys.ingest.columns.cells import EncodedColumn
from recsys.ingest.columns.names import plain
from recsys.ingest.source import EventTypes
from recsys.log import Kind

IGNORED, UNTYPED, ACTION = -1, -2, -3
"""An action, such as a play, is a review if it has a score and an interaction if it has none."""
MEANINGS = {"interaction": Kind.INTERACTION, "bookmark": Kind.BOOKMARK, "ignore": IGNORED}

_USUAL = {
    Kind.REVIEW: "review reviewed rating rate rated score",
    Kind.CRITIC: "critic critique",
    Kind.BOOKMARK: "bookmark bookmarked wish wishlist addtowishlist watchlist addtowatchlist save",
    Kind.INTERACTION: "interaction",
    ACTION: "click clicked view viewed pageview productviewed watch watched play played listen "
    "listened stream read purchase purchased buy bought order transaction checkout cart addtocart "
    "like liked favorite favourite download install share",
}
USUAL = {word: int(kind) for kind, words in _USUAL.items() for word in words.split()}


def usual_kind(word: str) -> int | None:
    """Of a word in the form that `plain` gives, or of its plural."""
    return USUAL.get(word, USUAL.get(word.removesuffix("s")))


def meanings(types: EncodedColumn, kept: np.ndarray, given: EventTypes, place: str) -> np.ndarray:
    """Each row's `Kind`, or `IGNORED`, `UNTYPED` or `ACTION`. An unknown type is never guessed."""
    stated = {
        plain(word) or word: int(kind)
        for name, kind in {"review": Kind.REVIEW, **MEANINGS}.items()
        for word in getattr(given, name)
    }
    counts = np.bincount(types.codes[kept], minlength=len(types.values))
    words = types.values.to_pylist()
    known = stated
    if "*" not in stated:
        usual = {word: kind for word in map(plain, words) if (kind := usual_kind(word)) is not None}
        known = {**usual, "": UNTYPED, **stated}
    unknown = [
        f'"{words[at]}" ({counts[at]:,})'
        for at in np.argsort(-counts)[: np.count_nonzero(counts)]
        if (plain(words[at]) or words[at]) not in known
    ]
    if unknown and "*" not in stated:
        raise InputError(
            f"{place}: it is not known what these event types mean: {', '.join(unknown[:20])}. "
            "List each under source.event_types as interaction, bookmark, review or ignore. "
            "If the column is something else, set source.columns.kind to none."
        )
    return np.array([known.get(plain(w) or w, IGNORED) for w in words], np.int8)[types.codes]
