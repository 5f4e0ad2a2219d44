"""In a basket, one item is hidden, and a request must guess it from the rest."""

import numpy as np

from recsys.surfaces.surface import WindowSurface, Wording, level_text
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
        how="Take a session with two or more liked items. Hide one, and ask the model to guess it "
        "from the rest. Repeat for each item.",
        truth="Hidden",
        hit="the item that was hidden from the basket",
        given="In the basket",
        knows="The model also knows the rest of the basket and what that user did before it, but "
        "nothing newer about other users.",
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
