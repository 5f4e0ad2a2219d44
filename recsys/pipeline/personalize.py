"""The lists of every `personalize` model: export, show the plan, buy what is due, deliver.

The stages here are free to compute again. What is paid for is kept apart, by the ledger.
"""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from recsys.errors import InputError, ModelError, TransientError
from recsys.models.external import FetchedLists
from recsys.models.model import Model
from recsys.personalize import delivery, own_metrics
from recsys.personalize.account import Account
from recsys.personalize.export import datasets_of, newcomers, training_key
from recsys.personalize.ledger import Ledger
from recsys.personalize.model import Personalize
from recsys.personalize.orders import Order, check_consent, plan_table, purchases_for
from recsys.personalize.polling import Polling
from recsys.personalize.questions import questions_for
from recsys.pipeline.evaluation import StandIns
from recsys.pipeline.job import Job
from recsys.pipeline.planning import ContextRef, Planned
from recsys.pipeline.purchases import Failures, run_life_cycles
from recsys.pipeline.result import Result
from recsys.pipeline.shared import CORES
from recsys.store.tables import Table


class Export(Result):
    interactions: Table | None = None
    items: Table | None = None
    users: Table | None = None
    questions: Table
    key: str
    """Of the training; empty for an existing campaign or file."""


class Delivered(Result):
    service_metrics: Table
    lists: Table
    seconds: dict[str, float]


@dataclass(frozen=True)
class AnswerFiles:
    """Where an order's lists are."""

    ledger: Ledger
    files: list[Path] | None
    """None for an existing campaign, which can change at any time."""

    def depends_on(self) -> list[Path] | None:
        return self.files


@dataclass(eq=False)
class Fetching:
    stand_ins: StandIns
    deliveries: list[Delivered] = field(default_factory=list)


def fetch_lists(job: Job, planned: Planned, stand_ins: StandIns, yes: bool) -> Fetching:
    """Add to the stand-ins what takes the place of each `personalize` model in each context."""
    assert job.workspace is not None
    ledger = Ledger(job.workspace.root)
    models = [model for model in planned.study.models if isinstance(model, Personalize)]
    failures, deliveries = Failures(), list[Delivered]()
    try:
        if orders := _orders(job, planned, models, stand_ins, failures):
            deliveries = _fulfil(job, orders, ledger, planned.study.personalize, yes, failures)
    finally:
        # Also when this run is refused, or no longer has the model whose run crashed.
        _warn_of(job, ledger.abandoned(), ledger)
    delivered = {(one.context, one.model): one for one in deliveries}
    fetched: StandIns = {
        (at.name, model.title): _fetched(model, delivered.get((at.name, model.title)), failures)
        for at in planned.contexts
        for model in models
    }
    return Fetching(stand_ins | fetched, deliveries)


def _orders(
    job: Job, planned: Planned, models: list[Personalize], stand_ins: StandIns, failures: Failures
) -> list[Order]:
    orders, study = [], planned.study
    for context in planned.contexts:
        for model in models:
            listed = model.candidate_model(study.models)
            candidates = listed and stand_ins.get((context.name, listed.title), listed)
            spare = study.personalize.spare_users if model.trains else None
            try:
                exported = job.run(export, context, model, candidates, spare)
            except ModelError as error:
                failures.setdefault(model.title, str(error))
            except InputError as error:
                raise InputError(f'Model "{model.title}" at {context.name}: {error}') from None
            else:
                orders.append(Order(context.name, model, exported.key, exported.tables))
    return [order for order in orders if order.model.title not in failures]


def _fulfil(
    job: Job, orders: list[Order], ledger: Ledger, account: Account, yes: bool, failures: Failures
) -> list[Delivered]:
    def deliver_all(some: list[Order]) -> list[Delivered]:
        delivered = []
        for order in (order for order in some if order.model.title not in failures):
            try:
                delivered.append(job.run(deliver, order, _answers(job, order, ledger), account))
            except (ModelError, TransientError) as error:
                failures[order.model.title] = str(error)
        return delivered

    # A file that cannot be read should stop the run before anything is paid for.
    from_files = deliver_all([order for order in orders if order.model.batch_output])
    purchases = purchases_for(orders, ledger)
    job.show("personalize plan", "The plan for Amazon Personalize", plan_table(orders, purchases))
    _warn_of(job, ledger.abandoned() - {purchase.key for purchase in purchases}, ledger)
    check_consent(purchases, account, yes)
    run_life_cycles(job, purchases, ledger, account, failures)
    return from_files + deliver_all([order for order in orders if not order.model.batch_output])


def _answers(job: Job, order: Order, ledger: Ledger) -> AnswerFiles:
    if (location := order.model.batch_output) and job.workspace:
        find = partial(delivery.output_files, location, job.workspace.downloads)
        return AnswerFiles(ledger, job.attempt(f"find the lists of {order.model.title}", find))
    if order.model.campaign_arn:
        return AnswerFiles(ledger, None)
    bought = [*order.answers(ledger).parts(), *ledger.results(order.key).glob("*.json")]
    return AnswerFiles(ledger, bought)


def _warn_of(job: Job, leftovers: set[str], ledger: Ledger) -> None:
    if leftovers:
        command = ledger.cleanup_command
        job.say(f"Some resources are left at AWS, and may still bill. `{command}` deletes them.")


def _fetched(model: Personalize, delivered: Delivered | None, failures: Failures) -> FetchedLists:
    if delivered is None or model.title in failures:
        return FetchedLists(label=model.title, failure=failures[model.title])
    lists, seconds = delivered.lists, delivered.seconds
    return FetchedLists(label=model.title, rerank=model.rerank, lists=lists, seconds=seconds)


def export(
    context: ContextRef, model: Personalize, candidates: Model | None, spare: int | None
) -> Export:
    with CORES:
        made, datasets = context.load(), {}
        if model.trains:
            datasets = datasets_of(made.past, model.user_features, model.learn_from)
        questions = questions_for(made, candidates, model.candidate_count, spare)
    return Export(
        context=made.name,
        model=model.title,
        **{name: Table(table) for name, table in datasets.items()},
        questions=Table(questions),
        key=training_key(datasets, model.solution_request) if datasets else "",
        notes=[f'Model "{model.title}" at {made.name}: {one}' for one in newcomers(made, datasets)],
    )


def deliver(order: Order, answers: AnswerFiles, account: Account) -> Delivered:
    title = order.model.title
    if answers.files is None:
        got = delivery.from_campaign(order, Polling(account.poll_seconds, account.timeout_hours))
    elif order.model.batch_output:
        got = delivery.from_files(answers.files)
    else:
        got = delivery.from_purchase(order, answers.ledger)
    return Delivered(
        context=order.context,
        model=title,
        service_metrics=Table(own_metrics.tidy(got.training, order.context, title)),
        lists=Table(got.lists),
        seconds=got.seconds,
        notes=[f'Model "{title}" at {order.context}: {note}' for note in got.notes],
    )
