"""Orders say what a run needs from the service, and purchases which of it must be paid for."""

from dataclasses import dataclass

import pandas as pd

from recsys.errors import InputError
from recsys.personalize.export import stable_digest
from recsys.personalize.ledger import Ledger
from recsys.personalize.model import Account, Personalize
from recsys.personalize.questions import AnswerStore
from recsys.store.tables import Table


@dataclass(frozen=True, eq=False)
class PersonalizeOrder:
    """An order asks for the lists of one `personalize` model in one context."""

    context: str
    model: Personalize
    key: str
    """The training has this key, which is empty for an existing campaign or file."""
    tables: dict[str, Table]
    """The tables are the data sets to train on, and the `questions`."""

    @property
    def datasets(self) -> list[str]:
        """Return the names of the data sets to upload."""
        return [name for name in self.tables if name != "questions"]

    def table(self, name: str) -> pd.DataFrame:
        return self.tables[name].frame()

    def upload(self, name: str) -> pd.DataFrame:
        """Return the rows to upload. Some recipes bill for every event, even if unused."""
        table = self.table(name)
        likes_only = name == "interactions" and self.model.learn_from == "likes"
        return table[table.EVENT_TYPE == "like"] if likes_only else table

    def answers(self, ledger: Ledger) -> AnswerStore:
        """Return the store of the lists, which is the same for a batch job and a campaign."""
        return AnswerStore(ledger.results(self.key) / stable_digest(self.model.inference_config))

    def is_filled(self, ledger: Ledger) -> bool:
        """Return whether every test user has a stored answer."""
        questions = self.table("questions")
        return not self.answers(ledger).unanswered(questions.question[questions.tested])


@dataclass(eq=False)
class TrainingPurchase:
    """A purchase is one training, with all the orders that it serves."""

    key: str
    orders: list[PersonalizeOrder]
    due: list[PersonalizeOrder]
    """The lists of these orders are not in the workspace yet."""
    unfinished: bool
    """Another run has begun this training, and its entry in the ledger is still open."""

    @property
    def title(self) -> str:
        return f"{self.orders[0].model.title} at {self.orders[0].context}"


def purchases_for(orders: list[PersonalizeOrder], ledger: Ledger) -> list[TrainingPurchase]:
    """Group the orders that need a training by that training's key."""
    purchases, begun = [], ledger.open_keys()
    for key in dict.fromkeys(order.key for order in orders if order.model.trains):
        served = [order for order in orders if order.key == key]
        due = [order for order in served if not order.is_filled(ledger)]
        purchases.append(TrainingPurchase(key, served, due, unfinished=key in begun))
    return purchases


def plan_table(orders: list[PersonalizeOrder], purchases: list[TrainingPurchase]) -> pd.DataFrame:
    """Return the plan that the user agrees to, with one row for each order."""
    by_key = {purchase.key: purchase for purchase in purchases}
    rows = [
        {
            "context": order.context,
            "model": order.model.title,
            "recipe": order.model.recipe if order.model.trains else "",
            "events": len(order.upload("interactions")) if order.model.trains else None,
            "lists": order.table("questions").question.nunique(),
            "action": _action(order, by_key.get(order.key)),
        }
        for order in orders
    ]
    return pd.DataFrame(rows).astype({"events": "Int64"})


def check_consent(purchases: list[TrainingPurchase], account: Account, yes: bool) -> None:
    """Stop unless the user has agreed to pay for the trainings that are due.

    A training that is resumed counts too, because only the service knows how far it got.
    """
    if not (count := sum(bool(purchase.due) for purchase in purchases)):
        return
    unset = [f"personalize.{name}" for name in ("bucket", "role_arn") if not getattr(account, name)]
    problems = []
    if not yes and count > (account.max_trainings or 0):
        most = account.max_trainings
        limit = "" if most is None else f", and max_trainings is {most}"
        problems.append(
            f"This plan needs {count} training{'s' * (count > 1)} that AWS bills for{limit}. "
            f"To agree, set personalize.max_trainings to {count}, or run again with --yes, which "
            "is the switch yes in the form."
        )
    if unset:
        problems.append(
            f"Amazon Personalize needs {' and '.join(unset)} in the study. "
            "`recsys personalize policies` prints the permissions that go with them."
        )
    if problems:
        raise InputError(" ".join([*problems, "This run created nothing."]))


def _action(order: PersonalizeOrder, purchase: TrainingPurchase | None) -> str:
    if purchase is None:
        return "ask the existing campaign" if order.model.campaign_arn else "read the file"
    if order not in purchase.due:
        return "reuse (paid for already)"
    training = "resume training" if purchase.unfinished else "train"
    if order is not purchase.due[0]:
        training = "share a training"
    return f"{training}, then a {order.model.inference.replace('batch', 'batch job')}"
