"""Get the lists of every `personalize` model: export, show the plan, buy what is due, deliver.

The stages here are free to compute again. What is paid for is kept apart, by the ledger.
"""

from pathlib import Path

from prefect.states import State

from recsys.errors import InputError, ModelError, TransientError
from recsys.models.model import Model
from recsys.personalize import delivery, own_metrics
from recsys.personalize.delivery import Delivery, Fetched
from recsys.personalize.export import datasets_of, newcomers, training_key
from recsys.personalize.ledger import Ledger
from recsys.personalize.model import Personalize
from recsys.personalize.orders import Order, Purchase, check_consent, plan_table, purchases_for
from recsys.personalize.polling import Polling
from recsys.personalize.questions import questions_for
from recsys.store.files import file_digest
from recsys.store.stages import Output, Stage
from tasks import markdown, progress
from tasks.loading import CORES, ContextRef
from tasks.personalize_cycles import run_life_cycles
from tasks.results import Results
from tasks.stage import Job, leave_artifact, run_stage, stage_task

Failures = dict[str, str]
"""Why a model failed, by its label."""


def fetch_lists(job: Job, results: Results, yes: bool) -> dict[tuple[str, str], Model]:
    """By context and label, the model to recommend with in place of each `personalize` model."""
    models = [model for model in job.study.models if isinstance(model, Personalize)]
    ledger = Ledger(job.workspace.root)
    try:
        return _fetch(job, results, models, ledger, yes) if models else {}
    finally:
        # Also when this run is refused, or no longer has the model whose run crashed.
        _warn_of(ledger.abandoned(), ledger, results)


def _fetch(
    job: Job, results: Results, models: list[Personalize], ledger: Ledger, yes: bool
) -> dict[tuple[str, str], Model]:
    failures = Failures()
    orders = _orders(job, results, models, failures)
    # A file that cannot be read should stop the run before anything is paid for.
    files = [order for order in orders if order.model.batch_output]
    stages = _deliveries(job, results, files, failures)
    purchases = purchases_for(orders, ledger)
    _show_plan(orders, purchases)
    _warn_of(ledger.abandoned() - {purchase.key for purchase in purchases}, ledger, results)
    check_consent(purchases, job.study.personalize, yes)
    run_life_cycles(purchases, ledger, job.study.personalize, failures)
    stages |= _deliveries(job, results, [one for one in orders if one not in files], failures)
    return {
        (context.name, model.title): _fetched(
            model, stages.get((context.name, model.title)), failures
        )
        for context in results.contexts
        for model in models
    }


@stage_task("export for {model.title} at {context.name}")
def export(
    job: Job, context: ContextRef, model: Personalize, candidates: Model | None
) -> State[Stage]:
    spare = job.study.personalize.spare_users if model.trains else None

    def compute() -> Output:
        with CORES:
            made, datasets = context.load(), {}
            if model.trains:
                datasets = datasets_of(made.past, model.user_features, model.learn_from)
            questions = questions_for(made, candidates, model.candidate_count, spare)
        tables = datasets | {"questions": questions}
        key = training_key(datasets, model.solution_request) if datasets else ""
        rows = markdown.facts({name: len(table) for name, table in tables.items()})
        artifact = markdown.page(f"Export for {model.title} at {made.name}", rows)
        notes = [
            f'Model "{model.title}" at {made.name}: {note}' for note in newcomers(made, datasets)
        ]
        return Output({**tables}, artifact, {"key": key, "datasets": [*datasets]}, notes)

    files = candidates.depends_on() if candidates else []
    inputs = (
        context.digest,
        model,
        spare,
        candidates,
        job.run_id if files is None else _digests(files),
    )
    return run_stage(job, "export", "personalize", inputs, compute, context.name, model.title)


@stage_task("fetch the lists of {order.model.title} at {order.context}")
def deliver(job: Job, order: Order) -> State[Stage]:
    model, ledger, account = order.model, Ledger(job.workspace.root), job.study.personalize
    if model.batch_output:
        files = delivery.output_files(model.batch_output, job.workspace.downloads)
    else:
        files = [*order.answers(ledger).parts(), *ledger.results(order.key).glob("*.json")]

    def compute() -> Output:
        if model.batch_output:
            return _output(order, delivery.from_files(files))
        if model.campaign_arn:
            polling = Polling(account.poll_seconds, account.timeout_hours)
            return _output(order, delivery.from_campaign(order, polling))
        return _output(order, delivery.from_purchase(order, ledger))

    # An existing campaign can change at any time.
    source = job.run_id if model.campaign_arn else _digests(files)
    inputs = order.context, model, order.export, source
    return run_stage(job, "personalize", "personalize", inputs, compute, order.context, model.title)


def _orders(
    job: Job, results: Results, models: list[Personalize], failures: Failures
) -> list[Order]:
    orders = []
    for context in results.contexts:
        for model in models:
            listed = model.candidate_model(job.study.models)
            candidates = listed and results.stand_ins.get((context.name, listed.title), listed)
            try:
                stage = results.add(export.submit(job, context, model, candidates).result())
            except ModelError as error:
                failures.setdefault(model.title, str(error))
            except InputError as error:
                raise InputError(f'Model "{model.title}" at {context.name}: {error}') from None
            else:
                key, datasets = stage.facts["key"], stage.facts["datasets"]
                orders.append(Order(context.name, model, key, datasets, stage.frame, stage.digest))
    return [order for order in orders if order.model.title not in failures]


def _show_plan(orders: list[Order], purchases: list[Purchase]) -> None:
    if orders:
        plan, title = plan_table(orders, purchases), "The plan for Amazon Personalize"
        progress.say(f"{title}:")
        progress.show(plan)
        leave_artifact(markdown.page(title, markdown.table(plan, len(plan))), "personalize plan")


def _warn_of(leftovers: set[str], ledger: Ledger, results: Results) -> None:
    if leftovers:
        command = ledger.cleanup_command
        results.say(
            f"Some resources are left at AWS, and may still bill. `{command}` deletes them."
        )


def _deliveries(
    job: Job, results: Results, orders: list[Order], failures: Failures
) -> dict[tuple[str, str], Stage]:
    stages = {}
    for order in (order for order in orders if order.model.title not in failures):
        try:
            stage = deliver.submit(job, order).result()
            stages[order.context, order.model.title] = results.add(stage)
        except (ModelError, TransientError) as error:
            failures[order.model.title] = str(error)
    return stages


def _output(order: Order, delivered: Delivery) -> Output:
    title = order.model.title
    metrics = own_metrics.tidy(delivered.training, order.context, title)
    notes = [f'Model "{title}" at {order.context}: {note}' for note in delivered.notes]
    blocks = [markdown.facts(delivered.seconds)]
    if len(metrics):
        table = markdown.table(metrics[["metric", "value"]], len(metrics))
        blocks += [markdown.text(own_metrics.caption(metrics)), table]
    return Output(
        {"service_metrics": metrics, "lists": delivered.lists},
        markdown.page(f"{title} at {order.context}", *blocks, notes=notes),
        {"seconds": delivered.seconds, "billed_hours": delivered.training.get("billed_hours")},
        notes,
    )


def _fetched(model: Personalize, stage: Stage | None, failures: Failures) -> Fetched:
    if stage is None or model.title in failures:
        return Fetched(label=model.title, failure=failures[model.title])
    lists, seconds = stage.file("lists"), stage.facts["seconds"]
    return Fetched(label=model.title, rerank=model.rerank, lists=lists, seconds=seconds)


def _digests(files: list[Path]) -> list[str]:
    return [file_digest(file) for file in files]
