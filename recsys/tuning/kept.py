"""Tuned values, kept from one night to the next."""

from pydantic import ValidationError

from recsys.store.saved_choices import SavedChoices
from recsys.tuning.tuned import Tuned


class SavedTuning:
    """Each search is filed under the end of the events that it saw.

    So a run at earlier dates neither uses what was tuned on its future, nor replaces it.
    """

    def __init__(self, memory: SavedChoices) -> None:
        self._memory = memory

    def usable_at(self, pivot: int) -> Tuned | None:
        """The latest search that saw nothing at or after the pivot."""
        searches = {
            int(end): one for end, one in self._memory.recall().items() if int(end) <= pivot
        }
        try:
            return Tuned.model_validate(searches[max(searches)]) if searches else None
        except ValidationError:
            return None

    def keep(self, tuned: Tuned, end: int) -> None:
        self._memory.keep({str(end): tuned.model_dump(mode="json")})
