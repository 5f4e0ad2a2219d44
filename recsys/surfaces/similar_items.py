"""On a product page, a request knows one item and nothing of the viewer."""

import numpy as np
import pandas as pd

from recsys.surfaces.surface import WindowSurface, Wording
from recsys.surfaces.window_requests import RequestIndex, RequestSet, SessionItems, WindowRequests
from recsys.training.catalogue import head_of
from recsys.training.timeline import Timeline

_GIVEN_ITEMS = {"head": "a much used item", "tail": "a little used item", "unseen": "a new item"}


class SimilarItems(WindowSurface):
    """There is one request for each item of a session. Its truth is the likes from then on."""

    name = "similar_items"
    personal = False
    takes_items = True
    default_models = ("together", "previous_content", "item_knn", "trending")
    segment_names = ("place_in_session", "given_item")
    wording = Wording(
        place="the product page",
        how="A model is given one item and nothing about the viewer. Its list is judged on what "
        "the viewer went on to like in that session.",
        truth="Went on to like",
        hit="an item that the viewer went on to like",
        given="On the page of",
        knows="The model knows the given item alone, and metrics that speak of the user's likes "
        "take that item for them.",
        hidden=("The given item is never recommended, and any other may be.",) * 2,
        no_request="in no session of its window is an item followed by a like of another",
        unpersonalised="model that ignores the given item",
        is_blind="ignores the given item",
        personalising="using the given item",
    )

    def find(self, timeline: Timeline, window: np.ndarray, repeats: bool) -> RequestSet:
        had, events = SessionItems.of(timeline, window), timeline.events
        liked = np.flatnonzero(had.targeted)
        liked = liked[np.lexsort((had.last_like[liked], had.session[liked]))]
        # With each session's likes in order of time, those from an item on are the end of its list.
        moment = had.session * len(events) + timeline.step_start[had.first]
        likes = had.session[liked] * len(events) + had.last_like[liked]
        ends = np.searchsorted(had.session[liked], had.session, "right")
        truth, entries = np.c_[np.searchsorted(likes, moment), ends], np.arange(len(had.first))
        user_start = timeline.starts[events.user[had.first]]
        index = RequestIndex(
            row=had.first,
            history_start=user_start,
            history_stop=user_start,
            hidden_stop=user_start,
            step=np.c_[entries, entries + 1],
            truth=truth,
            given_item=events.item[had.first],
            missing_item=np.full(len(entries), -1),
            truth_size=np.diff(truth)[:, 0] - had.targeted,
            place=timeline.place[had.first],
        )
        in_order = index[np.argsort(had.first)]
        return RequestSet(in_order, had.first, had.deciding[liked], timeline.session, had.large)

    def segments(self, requests: WindowRequests) -> dict[str, pd.Categorical]:
        past = requests.past
        counts = np.pad(past.event_counts, (0, len(requests.items) - past.item_count))
        kind = np.where(counts == 0, 2, ~head_of(counts, past.catalogue_size))
        given_item = pd.Categorical.from_codes(kind[requests.given_items], [*_GIVEN_ITEMS])
        return super().segments(requests) | {"given_item": given_item}

    def segment_text(self, name: str, label: str) -> str:
        if name == "given_item":
            return f"the pages of {_GIVEN_ITEMS[label]}"
        return super().segment_text(name, label)


SURFACE = SimilarItems()
