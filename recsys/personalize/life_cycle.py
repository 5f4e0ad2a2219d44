"""One training, from the upload to the deletion of everything. Each step can be run again."""

from collections.abc import Callable
from functools import partial

from recsys.errors import ModelError, TransientError
from recsys.personalize import own_metrics
from recsys.personalize.account import Account
from recsys.personalize.bucket import Bucket
from recsys.personalize.export import schema_of, write_csv
from recsys.personalize.inference import Inference
from recsys.personalize.ledger import Ledger, LedgerEntry, Resource
from recsys.personalize.orders import Order, Purchase
from recsys.personalize.polling import Polling
from recsys.personalize.quota import claim_group, start_job
from recsys.personalize.resources import Resources
from recsys.personalize.service import Service
from recsys.personalize.teardown import tear_down

RunStep = Callable[[str, Callable[[], None]], None]
"""Carries out a named step. A flow makes each one a task."""


def fulfil(
    purchase: Purchase, ledger: Ledger, account: Account, polling: Polling, run_step: RunStep
) -> None:
    """Buy the lists that are due, unless another run does so first, and leave nothing at AWS."""
    lock = polling.until(lambda: ledger.try_lock(purchase.key), "another run of this training")
    try:
        due = [order for order in purchase.due if not order.is_filled(ledger)]
        entry = ledger.read(purchase.key)
        if entry and (entry.closing or not due):
            _delete(ledger, entry, polling, run_step)
            entry = None
        if due:
            _buy(due, ledger, entry, account, polling, run_step)
    finally:
        lock.release()


def _buy(
    due: list[Order],
    ledger: Ledger,
    entry: LedgerEntry | None,
    account: Account,
    polling: Polling,
    run_step: RunStep,
) -> None:
    polling.pause()
    service = Service(entry.region if entry else account.region)
    entry = entry or LedgerEntry(
        key=due[0].key, region=service.region, bucket=str(account.bucket), prefix=account.prefix
    )
    Bucket(service, entry, polling).check()
    ledger.write(entry)
    failure = ""
    try:
        for name, step in LifeCycle(Resources(service, ledger, entry, polling), account, due).all():
            polling.pause()
            run_step(name, step)
    except (ModelError, TransientError) as error:
        failure = f"{error} "
        raise
    finally:
        _delete(ledger, entry, polling, run_step, failure, service)


def _delete(
    ledger: Ledger,
    entry: LedgerEntry,
    polling: Polling,
    run_step: RunStep,
    failure: str = "",
    service: Service | None = None,
) -> None:
    try:
        work = partial(tear_down, service or Service(entry.region), ledger, entry, polling)
        if polling.stop.is_set():
            work()  # The flow is ending, and may start no more tasks.
        else:
            run_step("delete", work)
    except (ModelError, TransientError) as error:
        resume = "" if entry.closing else ", or run the study again to keep what was paid for"
        raise ModelError(
            f"{failure}The resources named {entry.name} in {entry.region} could not all be "
            f"deleted, and may still bill: {error} "
            f"Run `{ledger.cleanup_command}`{resume}."
        ) from error


class LifeCycle:
    def __init__(self, resources: Resources, account: Account, orders: list[Order]) -> None:
        self._resources, self._account, self._orders = resources, account, orders
        self._bucket = Bucket(resources.service, resources.entry, resources.polling)
        self._order = orders[0]

    def all(self) -> list[tuple[str, Callable[[], None]]]:
        return [
            ("upload", self._upload),
            ("dataset group", self._group),
            ("schemas and datasets", self._datasets),
            ("imports", self._imports),
            ("solution", self._solution),
            ("training", self._version),
            *((one.model.inference, partial(self._infer, one)) for one in self._orders),
        ]

    def _upload(self) -> None:
        # The group comes after the uploads, so with one on record they are whole.
        if not self._resources.entry.resources:
            for name in self._order.datasets:
                self._bucket.upload(f"{name}.csv", partial(write_csv, self._order.upload(name)))

    def _group(self) -> None:
        self._resources.active(claim_group(self._resources, self._account.group_quota))

    def _datasets(self) -> None:
        for dataset in [self._dataset(name) for name in self._order.datasets]:
            self._resources.active(dataset)

    def _dataset(self, name: str) -> Resource:
        ensure = self._resources.ensure
        schema = ensure("schema", name, schema=schema_of(name, self._order.table(name)))
        group = self._only("dataset_group").arn
        return ensure(
            "dataset", name, datasetGroupArn=group, schemaArn=schema.arn, datasetType=name.title()
        )

    def _imports(self) -> None:
        jobs = [
            start_job(
                self._resources,
                "dataset_import_job",
                name,
                datasetArn=self._dataset(name).arn,
                dataSource={"dataLocation": self._bucket.address(f"{name}.csv")},
                roleArn=self._account.role_arn,
            )
            for name in self._order.datasets
        ]
        for job in jobs:
            self._resources.active(job)

    def _solution(self) -> None:
        solution = self._resources.ensure(
            "solution",
            datasetGroupArn=self._only("dataset_group").arn,
            performAutoTraining=False,
            **self._order.model.solution_request,
        )
        self._resources.active(solution)

    def _version(self) -> None:
        version = self._resources.ensure("solution_version", solutionArn=self._only("solution").arn)
        own_metrics.keep(self._resources, version, self._resources.active(version))

    def _infer(self, order: Order) -> None:
        answers = order.answers(self._resources.ledger)
        inference = Inference(self._resources, order.model, answers)
        version, questions = self._only("solution_version"), list(order.table("questions").question)
        if order.model.inference == "batch":
            inference.by_batch(version, str(self._account.role_arn), questions)
        else:
            inference.by_campaign(version, questions)

    def _only(self, kind: str) -> Resource:
        (resource,) = self._resources.entry.of_kind(kind)
        return resource
