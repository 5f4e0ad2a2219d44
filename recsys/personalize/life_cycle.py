"""A training goes from the upload, through inference, to the deletion of all that it made at AWS.

Each step can be run again and creates nothing twice, so a run that was killed is resumed by
starting from the first step.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from recsys.errors import ModelError, TransientError
from recsys.personalize.aws import AwsClients, Polling
from recsys.personalize.export import schema_of, stable_digest, write_csv
from recsys.personalize.ledger import Ledger, LedgerEntry, Resource
from recsys.personalize.model import MOST_RESULTS, Account
from recsys.personalize.orders import PersonalizeOrder, TrainingPurchase
from recsys.personalize.questions import Answer, answer, ask, batches, read_line, write_questions
from recsys.personalize.resources import ResourceManager, seconds_taken
from recsys.personalize.service_metrics import save_summary

RunStep = Callable[[str, Callable[[], None]], None]
"""A function of this type carries out a named step. A flow makes each step a task."""
ROUNDS = 2
"""A question that fails is asked once more. Each round is billed, so their number is fixed."""
_ABSENT = "no readable line in the output"


def fulfil(
    purchase: TrainingPurchase,
    ledger: Ledger,
    account: Account,
    polling: Polling,
    run_step: RunStep,
) -> None:
    """Buy the lists that are due, unless another run does so first, and leave nothing at AWS."""
    key = purchase.key
    with polling.until(lambda: ledger.try_lock(key), "another run of this training"):
        due = [order for order in purchase.due if not order.is_filled(ledger)]
        entry = ledger.read(key)
        if entry and (entry.closing or not due):
            with _warning_of_the_bill(ledger, entry):
                _delete(ResourceManager(AwsClients(entry.region), ledger, entry, polling), run_step)
            entry = None
        if due:
            polling.pause()
            aws = AwsClients(entry.region if entry else account.region)
            entry = entry or LedgerEntry(
                key=key, region=aws.region, bucket=str(account.bucket), prefix=account.prefix
            )
            _buy(ResourceManager(aws, ledger, entry, polling), account, due, run_step)


def _buy(
    resources: ResourceManager, account: Account, due: list[PersonalizeOrder], run_step: RunStep
) -> None:
    resources.bucket.check()
    resources.ledger.write(resources.entry)
    training, failure = TrainingSteps(resources, account, due[0]), ""
    steps: list[tuple[str, Callable[[], None]]] = [
        ("upload", training.upload),
        ("dataset group", training.create_group),
        ("schemas and datasets", training.create_datasets),
        ("imports", training.import_datasets),
        ("solution", training.create_solution),
        ("training", training.train),
        *((order.model.inference, partial(training.infer, order)) for order in due),
    ]
    try:
        for name, step in steps:
            resources.polling.pause()
            run_step(name, step)
    except (ModelError, TransientError) as error:
        failure = f"{error} "
        raise
    finally:
        with _warning_of_the_bill(resources.ledger, resources.entry, failure):
            _delete(resources, run_step)


def _delete(resources: ResourceManager, run_step: RunStep) -> None:
    if resources.polling.stop.is_set():
        resources.tear_down()  # The flow is ending, and may start no more tasks.
    else:
        run_step("delete", resources.tear_down)


@contextmanager
def _warning_of_the_bill(ledger: Ledger, entry: LedgerEntry, failure: str = "") -> Iterator[None]:
    """If a deletion fails, or cannot even sign in, say what is left and how to delete it."""
    try:
        yield
    except (ModelError, TransientError) as error:
        resume = "" if entry.closing else ", or run the study again to keep what was paid for"
        raise ModelError(
            f"{failure}The resources named {entry.name} in {entry.region} could not all be "
            f"deleted, and may still bill: {error} "
            f"Run `{ledger.cleanup_command}`{resume}."
        ) from error


@dataclass(frozen=True)
class TrainingSteps:
    """Each public method is one step of a training, and returns when the service has done it."""

    resources: ResourceManager
    account: Account
    order: PersonalizeOrder
    """This order gives the uploads and the recipe, which all orders of a training share."""

    def upload(self) -> None:
        # The group comes after the uploads, so with one on record they are whole.
        if not self.resources.entry.resources:
            for name in self.order.datasets:
                write = partial(write_csv, self.order.upload(name))
                self.resources.bucket.upload(f"{name}.csv", write)

    def create_group(self) -> None:
        self.resources.active(self.resources.claim_group(self.account.group_quota))

    def create_datasets(self) -> None:
        for dataset in [self._dataset(name) for name in self.order.datasets]:
            self.resources.active(dataset)

    def import_datasets(self) -> None:
        for job in [self._import_job(name) for name in self.order.datasets]:
            self.resources.active(job)

    def create_solution(self) -> None:
        group, request = self._arn("dataset_group"), self.order.model.solution_request
        solution = self.resources.ensure(
            "solution", datasetGroupArn=group, performAutoTraining=False, **request
        )
        self.resources.active(solution)

    def train(self) -> None:
        version = self.resources.ensure("solution_version", solutionArn=self._arn("solution"))
        save_summary(self.resources, version, self.resources.active(version))

    def infer(self, order: PersonalizeOrder) -> None:
        inference = Inference(self.resources, order, self._arn("solution_version"))
        if order.model.inference == "batch":
            inference.by_batch(str(self.account.role_arn))
        else:
            inference.by_campaign()

    def _dataset(self, name: str) -> Resource:
        ensure, group = self.resources.ensure, self._arn("dataset_group")
        schema = ensure("schema", name, schema=schema_of(name, self.order.table(name)))
        return ensure(
            "dataset", name, datasetGroupArn=group, schemaArn=schema.arn, datasetType=name.title()
        )

    def _import_job(self, name: str) -> Resource:
        return self.resources.start_job(
            "dataset_import_job",
            name,
            datasetArn=self._dataset(name).arn,
            dataSource={"dataLocation": self.resources.bucket.address(f"{name}.csv")},
            roleArn=self.account.role_arn,
        )

    def _arn(self, kind: str) -> str:
        (resource,) = self.resources.entry.of_kind(kind)
        return str(resource.arn)


class Inference:
    """An inference asks an order's unanswered questions, and stores the answers as they come."""

    def __init__(
        self, resources: ResourceManager, order: PersonalizeOrder, version_arn: str
    ) -> None:
        self._resources, self._model, self._version_arn = resources, order.model, version_arn
        self._questions = list(order.table("questions").question)
        self._answers = order.answers(resources.ledger)
        self._tag = self._answers.folder.name[:8]
        self._bucket = resources.ignoring_stop().bucket

    def by_batch(self, role: str) -> None:
        """Collect the jobs that an earlier run began, then start jobs for what is missing."""
        for job in self._resources.entry.of_kind("batch_inference_job"):
            ours = job.name.split("-")[-2] == self._tag
            if ours and not self._answers.has(job.name) and self._resources.describe(job):
                self._answers.add(job.name, self._collect(job))
        for _ in range(ROUNDS):
            for batch in batches(self._unanswered()):
                job = self._start(role, batch)
                self._answers.add(job.name, self._collect(job))

    def by_campaign(self) -> None:
        """Create a campaign, ask it, and delete it at once, because it bills while it is idle."""
        resources, answers = self._resources, self._answers
        if not self._unanswered():
            return
        campaign = resources.ensure(
            "campaign",
            self._tag,
            solutionVersionArn=self._version_arn,
            minProvisionedTPS=1,
            campaignConfig=self._model.inference_config,
        )
        resources.active(campaign)
        for _ in range(ROUNDS):
            missing = self._unanswered()
            for chunk in ask(resources.aws, str(campaign.arn), missing, resources.polling):
                answers.add(f"{campaign.name}-{len(answers.parts())}", chunk)
        resources.delete(campaign)
        resources.entry.resources.remove(campaign)
        resources.ledger.write(resources.entry)

    def _unanswered(self) -> list[str]:
        return self._answers.unanswered(self._questions, ROUNDS)

    def _start(self, role: str, questions: list[str]) -> Resource:
        suffix = f"{self._tag}-{stable_digest(questions, len(self._answers.parts()))[:12]}"
        source, target = _files(suffix)
        self._bucket.upload(source, partial(write_questions, questions))
        # The service bills for users, not for items, so the longest lists cost nothing more.
        length = {} if self._model.ranks else {"numResults": MOST_RESULTS}
        config = self._model.inference_config
        return self._resources.start_job(
            "batch_inference_job",
            suffix,
            solutionVersionArn=self._version_arn,
            roleArn=role,
            jobInput={"s3DataSource": {"path": self._bucket.address(source)}},
            jobOutput={"s3DataDestination": {"path": self._bucket.address(target)}},
            **length,
            **({"batchInferenceJobConfig": config} if config else {}),
        )

    def _collect(self, job: Resource) -> Iterator[Answer]:
        """Wait for a job, and yield one answer for each line of its input.

        A job cannot be stopped, so even an interrupted run waits, and keeps what it has paid for.
        """
        seconds = seconds_taken(self._resources.ignoring_stop().active(job))
        source, target = _files(job.name)
        absent = (
            answer(line.decode().rstrip(), [], _ABSENT) for line in self._bucket.lines(source)
        )
        waiting = {one["question"]: one for one in absent}
        share = {"seconds": seconds and seconds / len(waiting)}
        # One unreadable line must not cost the other lists, and the training with them.
        for one in filter(None, map(read_line, self._bucket.lines(f"{target}input.json.out"))):
            if waiting.pop(one["question"], None):
                yield one | share
        yield from (one | share for one in waiting.values())


def _files(job: str) -> tuple[str, str]:
    """Return a job's input file and output folder, from the last two parts of its name."""
    folder = "-".join(job.split("-")[-2:])
    return f"batch/{folder}/input.json", f"output/{folder}/"


def clean_up(ledger: Ledger, polling: Polling) -> Iterator[tuple[str, bool]]:
    """Delete what crashed runs left. Yield a sentence on each entry, and whether it went wrong."""
    for key in ledger.open_keys():
        if (lock := ledger.try_lock(key)) is None:
            yield f"Kept {key}: a run is using it.", False
            continue
        try:
            with lock:
                if entry := ledger.read(key):
                    ResourceManager(AwsClients(entry.region), ledger, entry, polling).tear_down()
                    yield f"Deleted {entry.name}, with its files in s3://{entry.bucket}.", False
        except (ModelError, TransientError) as error:
            yield f"Could not delete {key}: {error}", True
