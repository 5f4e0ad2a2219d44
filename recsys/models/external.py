"""Some models are trained, or make their lists, outside the pipeline."""

from collections.abc import Iterable
from typing import ClassVar

from pydantic import ConfigDict, Field

from recsys.errors import InputError, ModelError
from recsys.models.list_scorers import ListScorer
from recsys.models.model import Model
from recsys.periods import Moment, instant
from recsys.ranking.scorer import Scorer
from recsys.splits.split import SplitPoint
from recsys.store.tables import Table
from recsys.training.data import Training


class ExternalModel(Model):
    """An external model may know more than the training events that it is given."""

    trained_until: Moment | None = None
    """It learnt only from events before this moment. Earlier pivots are refused."""

    fits_here: ClassVar[bool] = False

    def check_contexts(self, cuts: list[SplitPoint], zone: str) -> None:
        if self.trained_until is None:
            return
        until = instant(self.trained_until, zone)
        if early := [cut.name for cut in cuts if cut.pivot is None or cut.pivot < until]:
            raise InputError(
                f'Model "{self.title}" was trained until {self.trained_until}, so it may have seen '
                f"the test events of {', '.join(early[:10])}. Test at pivots from then on, or "
                "train it for each context on what `recsys split` exports."
            )


class FetchedLists(Model):
    """Fetched lists take the place of a service's model in one context, once they are here."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    name: str = "fetched"
    lists: Table | None = None
    seconds: dict[str, float] = Field({})
    failure: str = ""

    def fit(self, past: Training) -> Scorer:
        if self.lists is None:
            raise ModelError(self.failure)
        lists = self.lists.frame()
        scorer = ListScorer(past, lists.user_id, lists.item_id)
        scorer.seconds = self.seconds
        return scorer


def check_contexts(models: Iterable[Model], cuts: list[SplitPoint], zone: str) -> None:
    """Refuse, before any model is fitted, the contexts that one of them may have seen."""
    for model in models:
        model.check_contexts(cuts, zone)
