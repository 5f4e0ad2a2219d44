"""Lists are got from a trained solution version, by a batch job or from a campaign."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from recsys.personalize.aws import AwsClients, AwsRefusal, Polling, call
from recsys.personalize.export import stable_digest
from recsys.personalize.ledger import Resource
from recsys.personalize.model import MOST_RESULTS
from recsys.personalize.orders import PersonalizeOrder
from recsys.personalize.questions import CHUNK, Answer, answer, batches, read_line, write_questions
from recsys.personalize.resources import ResourceManager, seconds_taken, start_job

ROUNDS = 2
"""A question that fails is asked once more. Each round is billed, so their number is fixed."""
REQUESTS_AT_ONCE = 4
_ABSENT = "no readable line in the output"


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
            for start in range(0, len(missing), CHUNK):
                chunk = missing[start : start + CHUNK]
                replies = ask(resources.aws, str(campaign.arn), chunk, resources.polling)
                answers.add(f"{campaign.name}-{len(answers.parts())}", replies)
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
        return start_job(
            self._resources,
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


def ask(aws: AwsClients, campaign: str, questions: list[str], polling: Polling) -> Iterator[Answer]:
    """Yield a campaign's answer to each question, with the time that it took."""

    def request(asked: str) -> Answer:
        polling.pause()
        line, start = json.loads(asked), time.perf_counter()
        send = partial(call, aws.runtime, campaignArn=campaign, userId=line["userId"])
        try:
            if "itemList" in line:
                reply = send("get_personalized_ranking", inputList=line["itemList"])
                listed = reply["personalizedRanking"]
            else:
                listed = send("get_recommendations", numResults=MOST_RESULTS)["itemList"]
        except AwsRefusal as refusal:
            if refusal.code != "InvalidInputException":
                raise
            return answer(asked, [], str(refusal), time.perf_counter() - start)
        return answer(asked, [one["itemId"] for one in listed], None, time.perf_counter() - start)

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        for start in range(0, len(questions), CHUNK):
            chunk = questions[start : start + CHUNK]
            yield from pool.map(lambda asked: polling.retry(partial(request, asked)), chunk)


def _files(job: str) -> tuple[str, str]:
    """Return a job's input file and output folder, from the last two parts of its name."""
    folder = "-".join(job.split("-")[-2:])
    return f"batch/{folder}/input.json", f"output/{folder}/"
