"""These stages get the lists of every `personalize` model: export, buy what is due, deliver.

The stages are free to compute again. What is paid for is kept apart, by the ledger.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from recsys.display import markdown
from recsys.errors import InputError, ModelError, TransientError
from recsys.models.external import FetchedLists
from recsys.models.model import Model
from recsys.personalize import delivery, service_metrics
from recsys.personalize.aws import Interrupted, Polling
from recsys.personalize.export import cold_user_notes, datasets_of, training_key
from recsys.personalize.ledger import Ledger
from recsys.personalize.life_cycle import fulfil
from recsys.personalize.model import Account, Personalize
from recsys.personalize.orders import (
    PersonalizeOrder,
    TrainingPurchase,
    check_consent,
    plan_table,
    purchases_for,
)
from recsys.personalize.questions import questions_for
from recsys.pipeline import progress
from recsys.pipeline.resources import CORES
from recsys.pipeline.stage import Job, Result, stage
from recsys.pipeline.stages.backtest import durations
from recsys.pipeline.stages.plan import ContextRef, PlannedStudy
from recsys.store.tables import Table

MOST_AT_ONCE = 10
Failures = dict[str, str]
"""This maps the label of each model that failed to the reason."""


class PersonalizeExport(Result):
    """An export holds the data sets that Amazon Personalize trains on, and what it is asked."""

    interactions: Table | None = None
    items: Table | None = None
    users: Table | None = None
    questions: Table
    key: str
    """The key names the training. It is empty for an existing campaign or file."""

    def artifact(self) -> str:
        rows = {name: len(one.arrow()) for name, one in self.tables.items()}
        return markdown.page(f"Export for {self.model} at {self.context}", markdown.facts(rows))


class PersonalizeLists(Result):
    """Amazon Personalize gave these lists and metrics for one model in one context."""

    service_metrics: Table
    lists: Table
    seconds: dict[str, float]

    def artifact(self) -> str:
        blocks = [markdown.facts(durations(self.seconds))]
        if len(metrics := self.service_metrics.frame()):
            blocks.append(markdown.text(service_metrics.caption(metrics)))
            blocks.append(markdown.table(metrics[["metric", "value"]], 50))
        return markdown.page(f"{self.model} at {self.context}", *blocks, notes=self.notes)


@dataclass(frozen=True)
class AnswerFiles:
    """These files hold an order's lists, so their content is part of the stage's key."""

    ledger: Ledger
    files: list[Path] | None
    """This is None for an existing campaign, which can change at any time."""

    def depends_on(self) -> list[Path] | None:
        return self.files


def fetch_lists(
    job: Job, planned: PlannedStudy, yes: bool
) -> tuple[PlannedStudy, list[PersonalizeLists]]:
    """Put fetched lists in the place of each `personalize` model. This needs a workspace."""
    if job.workspace is None:
        return planned, []
    ledger = Ledger(job.workspace.root)
    models = [model for model in planned.study.models if isinstance(model, Personalize)]
    failures, deliveries = Failures(), list[PersonalizeLists]()
    try:
        if orders := _orders(job, planned, models, failures):
            deliveries = _fulfil(job, orders, ledger, planned.study.personalize, yes, failures)
    finally:
        # Also when this run is refused, or no longer has the model whose run crashed.
        _warn_of(job, ledger.abandoned(), ledger)
    delivered = {(one.context, one.model): one for one in deliveries}
    fetched = {
        (at.name, model.title): _fetched(model, delivered.get((at.name, model.title)), failures)
        for at in planned.contexts
        for model in models
    }
    return replace(planned, overrides=planned.overrides | fetched), deliveries


def _orders(
    job: Job, planned: PlannedStudy, models: list[Personalize], failures: Failures
) -> list[PersonalizeOrder]:
    orders, study = [], planned.study
    for context in planned.contexts:
        for model in models:
            listed = model.candidate_model(study.models)
            candidates = listed and planned.model_in(context, listed)
            spare = study.personalize.spare_users if model.trains else None
            try:
                exported = job.run(export, context, model, candidates, spare)
            except ModelError as error:
                failures.setdefault(model.title, str(error))
            except InputError as error:
                raise InputError(f'Model "{model.title}" at {context.name}: {error}') from None
            else:
                orders.append(PersonalizeOrder(context.name, model, exported.key, exported.tables))
    return [order for order in orders if order.model.title not in failures]


def _fulfil(
    job: Job,
    orders: list[PersonalizeOrder],
    ledger: Ledger,
    account: Account,
    yes: bool,
    failures: Failures,
) -> list[PersonalizeLists]:
    def deliver_all(some: list[PersonalizeOrder]) -> list[PersonalizeLists]:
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
    _buy_trainings(job, purchases, ledger, account, failures)
    return from_files + deliver_all([order for order in orders if not order.model.batch_output])


def _answers(job: Job, order: PersonalizeOrder, ledger: Ledger) -> AnswerFiles:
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


def _fetched(
    model: Personalize, delivered: PersonalizeLists | None, failures: Failures
) -> FetchedLists:
    if delivered is None or model.title in failures:
        return FetchedLists(label=model.title, failure=failures[model.title])
    lists, seconds = delivered.lists, delivered.seconds
    return FetchedLists(label=model.title, rerank=model.rerank, lists=lists, seconds=seconds)


@stage("export", "export for {model.title} at {context.name}")
def export(
    context: ContextRef, model: Personalize, candidates: Model | None, spare: int | None
) -> PersonalizeExport:
    with CORES:
        made, datasets = context.load(), {}
        if model.trains:
            datasets = datasets_of(made.past, model.user_features, model.learn_from)
        questions = questions_for(made, candidates, model.candidate_count, spare)
    return PersonalizeExport(
        context=made.name,
        model=model.title,
        **{name: Table(table) for name, table in datasets.items()},
        questions=Table(questions),
        key=training_key(datasets, model.solution_request) if datasets else "",
        notes=[
            f'Model "{model.title}" at {made.name}: {one}'
            for one in cold_user_notes(made, datasets)
        ],
    )


@stage("personalize", "fetch the lists of {order.model.title} at {order.context}")
def deliver(order: PersonalizeOrder, answers: AnswerFiles, account: Account) -> PersonalizeLists:
    title = order.model.title
    if answers.files is None:
        got = delivery.from_campaign(order, Polling(account.poll_seconds, account.timeout_hours))
    elif order.model.batch_output:
        got = delivery.from_files(answers.files)
    else:
        got = delivery.from_purchase(order, answers.ledger)
    return PersonalizeLists(
        context=order.context,
        model=title,
        service_metrics=Table(service_metrics.metrics_table(got.training, order.context, title)),
        lists=Table(got.lists),
        seconds=got.seconds,
        notes=[f'Model "{title}" at {order.context}: {note}' for note in got.notes],
    )


def _buy_trainings(
    job: Job,
    purchases: list[TrainingPurchase],
    ledger: Ledger,
    account: Account,
    failures: Failures,
) -> None:
    """Buy side by side, and add to `failures` each model that gets no lists or leaves resources.

    The trainings run in threads of the flow's own process, whatever the task runner. Ctrl-C and
    SIGTERM reach only the main thread, which tells the others to stop and waits while they delete
    what they made.
    """
    polling = Polling(account.poll_seconds, account.timeout_hours)

    def buy(purchase: TrainingPurchase) -> None:
        # A model that has failed at one pivot is left out of the results: pay no more for it.
        purchase.due = [order for order in purchase.due if order.model.title not in failures]

        def step(name: str, work: Callable[[], None]) -> None:
            job.attempt(f"{name} for {purchase.title}", work)

        try:
            fulfil(purchase, ledger, account, polling, step)
        except (ModelError, TransientError) as error:
            if polling.stop.is_set() and not isinstance(error, Interrupted):
                progress.say(f"{purchase.title}: {error}")
            for order in purchase.due or purchase.orders:
                failures.setdefault(order.model.title, str(error))

    # What an earlier run began holds a place in the quota, so it is finished first.
    begun = [purchase for purchase in purchases if purchase.unfinished]
    new = [purchase for purchase in purchases if purchase.due and not purchase.unfinished]
    for wave in (begun, new):
        _side_by_side([partial(buy, one) for one in wave], account.group_quota, polling)


def _side_by_side(buys: list[Callable[[], None]], quota: int, polling: Polling) -> None:
    with ThreadPoolExecutor(min(quota, MOST_AT_ONCE)) as pool:
        futures = []
        try:
            for buy in buys:
                futures.append(pool.submit(copy_context().run, buy))
            wait(futures)
        except BaseException:
            try:
                polling.stop.set()
                progress.say(
                    "Deleting what was created at AWS, which can take many minutes. If you "
                    "interrupt this too, run `recsys personalize cleanup` later."
                )
                wait(futures)
            finally:
                polling.abandon.set()
            raise
    for future in futures:
        future.result()
