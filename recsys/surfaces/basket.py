"""In a basket, one item is hidden, and a request must guess it from the rest."""

import numpy as np

from recsys.surfaces.surface import ABOUT_THE_USER, WindowSurface, Wording, level_text
from recsys.surfaces.window_requests import RequestIndex, RequestSet, SessionItems
from recsys.training.timeline import Timeline


class Basket(WindowSurface):
    """There is one request for each liked item of a session with two or more. It is the truth."""

    name = "basket"
    takes_items = True
    single_truth = True
    default_models = ("together", "session_knn", "item_knn", "als", "trending")
    wording = Wording(
        place="the basket",
        how="Each liked item of a session is taken out in turn. A model sees the rest, and its "
        "list is judged on the missing one.",
        truth="The item that was taken out of the basket",
        knows="A request also knows the rest of its basket and its own user's events before it, "
        "and nobody else's.",
        segments="place_in_session is the size of the basket, with the missing item. No request is "
        f"cold, since each knows the rest of its basket. {ABOUT_THE_USER}",
        hidden=(
            "The rest of the basket and the user's earlier items are never recommended, and the "
            "earlier items never count.",
            "The rest of the basket is never recommended, but the user's earlier items may be.",
        ),
        no_request="no session of its window has two liked items, of which one can be truth",
    )

    def find(self, timeline: Timeline, window: np.ndarray, repeats: bool) -> RequestSet:
        had = SessionItems.of(timeline, window)
        session, rows = had.session[had.liked], had.deciding[had.liked]
        step = np.c_[np.searchsorted(session, session), np.searchsorted(session, session, "right")]
        row, sizes, entries = had.session_start[session], np.diff(step)[:, 0], np.arange(len(rows))
        start, stop = timeline.starts[timeline.events.user[row]], timeline.step_start[row]
        allowed = repeats | ~timeline.had_before(rows, stop)
        index = RequestIndex(
            row=row,
            history_start=start,
            history_stop=stop,
            hidden_stop=start if repeats else stop,
            step=step,
            truth=np.c_[entries, entries + 1],
            given_item=np.full(len(rows), -1),
            missing_item=timeline.events.item[rows],
            truth_size=((sizes > 1) & allowed & had.targeted[had.liked]).astype(int),
            place=sizes,
        )
        return RequestSet(index[np.lexsort((rows, row))], rows, rows, timeline.session, had.large)

    def segment_text(self, name: str, label: str) -> str:
        return f"baskets of {level_text(label, 'item')}"


SURFACE = Basket()
