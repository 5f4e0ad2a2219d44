"""What a run needs from the service, what of that must be paid for, and whether it may be."""

from dataclasses import dataclass, field

import pandas as pd

from recsys.errors import InputError
from recsys.personalize.account import Account
from recsys.personalize.answers import AnswerStore
from recsys.personalize.export import lasting_digest
from recsys.personalize.ledger import Ledger
from recsys.personalize.model import Personalize
from recsys.store.tables import Table


@dataclass(frozen=True, eq=False)
class Order:
    """One model in one context."""

    context: str
    model: Personalize
    key: str
    """Of the training; empty for an existing campaign or file."""
    tables: dict[str, Table]
    """The data sets to train on, and the `questions`."""

    @property
    def datasets(self) -> list[str]:
        return [name for name in self.tables if name != "questions"]

    def table(self, name: str) -> pd.DataFrame:
        return self.tables[name].frame()

    def upload(self, name: str) -> pd.DataFrame:
        """Some recipes bill for every event that is uploaded, whether they learn from it or not."""
        table = self.table(name)
        likes_only = name == "interactions" and self.model.learn_from == "likes"
        return table[table.EVENT_TYPE == "like"] if likes_only else table

    def answers(self, ledger: Ledger) -> AnswerStore:
        """A batch job and a campaign that are set up alike give the same lists."""
        return AnswerStore(ledger.results(self.key) / lasting_digest(self.model.inference_config))

    def is_filled(self, ledger: Ledger) -> bool:
        questions = self.table("questions")
        return not self.answers(ledger).unanswered(questions.question[questions.tested])


@dataclass(eq=False)
class Purchase:
    """The orders that one training serves."""

    key: str
    orders: list[Order] = field(default_factory=list)
    due: list[Order] = field(default_factory=list)
    """Those whose lists are not in the workspace yet."""
    unfinished: bool = False
    """Another run has begun it."""

    @property
    def title(self) -> str:
        return f"{self.orders[0].model.title} at {self.orders[0].context}"


def purchases_for(orders: list[Order], ledger: Ledger) -> list[Purchase]:
    purchases, begun = dict[str, Purchase](), ledger.open_keys()
    for order in (order for order in orders if order.model.trains):
        purchase = purchases.setdefault(
            order.key, Purchase(order.key, unfinished=order.key in begun)
        )
        purchase.orders.append(order)
        if not order.is_filled(ledger):
            purchase.due.append(order)
    return list(purchases.values())


def plan_table(orders: list[Order], purchases: list[Purchase]) -> pd.DataFrame:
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


def check_consent(purchases: list[Purchase], account: Account, yes: bool) -> None:
    """A training that is resumed counts too: only the service knows how far it got."""
    if not (count := sum(bool(purchase.due) for purchase in purchases)):
        return
    unset = [f"personalize.{name}" for name in ("bucket", "role_arn") if not getattr(account, name)]
    problems = []
    if not yes and count > (account.max_trainings or 0):
        most = account.max_trainings
        limit = "" if most is None else f", and max_trainings is {most}"
        problems.append(
            f"This plan needs {count} training{'s' * (count > 1)} that AWS bills for{limit}. "
            f"To agree, run again with --yes, or set personalize.max_trainings to {count}."
        )
    if unset:
        problems.append(
            f"Amazon Personalize needs {' and '.join(unset)} in the study. "
            "`recsys personalize policies` prints the permissions that go with them."
        )
    if problems:
        raise InputError(" ".join([*problems, "This run created nothing."]))


def _action(order: Order, purchase: Purchase | None) -> str:
    if purchase is None:
        return "ask the existing campaign" if order.model.campaign_arn else "read the file"
    if order not in purchase.due:
        return "reuse (paid for already)"
    training = "resume training" if purchase.unfinished else "train"
    if order is not purchase.due[0]:
        training = "share a training"
    return f"{training}, then a {order.model.inference.replace('batch', 'batch job')}"
