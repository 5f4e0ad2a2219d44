"""The library's life cycle with no Prefect around it."""

from functools import cache

from recsys.models.builtin.popular import Popular
from recsys.personalize.aws import Polling
from recsys.personalize.export import datasets_of, training_key
from recsys.personalize.ledger import Ledger
from recsys.personalize.life_cycle import fulfil
from recsys.personalize.model import Account, Personalize
from recsys.personalize.orders import PersonalizeOrder, purchases_for
from recsys.personalize.questions import questions_for
from recsys.store.tables import Table
from tests.logs import context_of, random_log

ROLE = "arn:aws:iam::123456789012:role/personalize"


@cache
def small_context(pivot=32, days=4):
    events, items = random_log(events=4500, users=60, items=600)
    return context_of(events, pivot, items, days=days)


@cache
def order_for(context=None, spare=1000, **options):
    context, model = context or small_context(), Personalize(**options)
    datasets = datasets_of(context.past, model.user_features, model.learn_from)
    questions = questions_for(context, Popular() if model.ranks else None, 30, spare)
    key, tables = (
        training_key(datasets, model.solution_request),
        datasets | {"questions": questions},
    )
    return PersonalizeOrder(
        context.name, model, key, {name: Table(one) for name, one in tables.items()}
    )


class Shop:
    def __init__(self, workspace, bucket):
        self.ledger, self.polling = Ledger(workspace), Polling(0.001, 0.02)
        self.account = Account(bucket=bucket, role_arn=ROLE, poll_seconds=0.001)

    def buy(self, *orders, run_step=lambda name, work: work()):
        for purchase in purchases_for(list(orders), self.ledger):
            fulfil(purchase, self.ledger, self.account, self.polling, run_step)
