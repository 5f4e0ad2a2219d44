"""Getting lists from a trained version, by a batch job or from a campaign."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from recsys.personalize.answers import CHUNK, Answer, AnswerStore, answer, read_line
from recsys.personalize.bucket import Bucket
from recsys.personalize.export import lasting_digest
from recsys.personalize.ledger import Resource
from recsys.personalize.model import MOST_RESULTS, Personalize
from recsys.personalize.polling import Polling
from recsys.personalize.questions import batches, write_questions
from recsys.personalize.quota import start_job
from recsys.personalize.resources import Resources, seconds_taken
from recsys.personalize.service import Refusal, Service, call
from recsys.personalize.teardown import delete

TRIES = 2
"""A question that fails is asked once more while the version exists."""
REQUESTS_AT_ONCE = 4
_ABSENT = "no readable line in the output"


class Inference:
    def __init__(self, resources: Resources, model: Personalize, answers: AnswerStore) -> None:
        self._resources, self._model, self._answers = resources, model, answers
        self._tag = answers.folder.name[:8]
        self._to_the_end = resources.polling.to_the_end()
        self._bucket = Bucket(resources.service, resources.entry, self._to_the_end)

    def by_batch(self, version: Resource, role: str, questions: list[str]) -> None:
        for job in self._resources.entry.of_kind("batch_inference_job"):
            ours = job.name.split("-")[-2] == self._tag
            if ours and not self._answers.has(job.name) and self._resources.describe(job):
                self._collect(job)
        for missing in self._rounds(questions):
            for batch in batches(missing):
                self._collect(self._start(version, role, batch))

    def by_campaign(self, version: Resource, questions: list[str]) -> None:
        resources, answers = self._resources, self._answers
        if not answers.unanswered(questions, TRIES):
            return
        campaign = resources.ensure(
            "campaign",
            self._tag,
            solutionVersionArn=version.arn,
            minProvisionedTPS=1,
            campaignConfig=self._model.inference_config,
        )
        resources.active(campaign)
        for missing in self._rounds(questions):
            for start in range(0, len(missing), CHUNK):
                chunk = missing[start : start + CHUNK]
                replies = ask(resources.service, str(campaign.arn), chunk, resources.polling)
                answers.add(f"{campaign.name}-{len(answers.parts())}", replies)
        delete(resources, campaign)
        resources.entry.resources.remove(campaign)
        resources.ledger.write(resources.entry)

    def _rounds(self, questions: list[str]) -> Iterator[list[str]]:
        """What is still to be asked. Each round is billed, so their number is fixed."""
        for _ in range(TRIES):
            if missing := self._answers.unanswered(questions, TRIES):
                yield missing

    def _start(self, version: Resource, role: str, questions: list[str]) -> Resource:
        suffix = f"{self._tag}-{lasting_digest(questions, len(self._answers.parts()))[:12]}"
        source, target = _files(f"{self._resources.entry.name}-{suffix}")
        self._bucket.upload(source, partial(write_questions, questions))
        # The service bills for users, not for items, so the longest lists cost nothing more.
        length = {} if self._model.ranks else {"numResults": MOST_RESULTS}
        config = self._model.inference_config
        return start_job(
            self._resources,
            "batch_inference_job",
            suffix,
            solutionVersionArn=version.arn,
            roleArn=role,
            jobInput={"s3DataSource": {"path": self._bucket.address(source)}},
            jobOutput={"s3DataDestination": {"path": self._bucket.address(target)}},
            **length,
            **({"batchInferenceJobConfig": config} if config else {}),
        )

    def _collect(self, job: Resource) -> None:
        """A job cannot be stopped, so even an interrupted run keeps what it has paid for."""
        seconds = seconds_taken(self._resources.active(job, self._to_the_end))
        self._answers.add(job.name, self._read(job, seconds))

    def _read(self, job: Resource, seconds: float | None) -> Iterator[Answer]:
        source, target = _files(job.name)
        with self._bucket.lines(source) as lines:
            absent = (answer(line.decode().rstrip(), [], _ABSENT) for line in lines)
            waiting = {one["question"]: one for one in absent}
        share = {"seconds": seconds and seconds / len(waiting)}
        with self._bucket.lines(f"{target}input.json.out") as lines:
            # One unreadable line must not cost the other lists, and the training with them.
            for one in filter(None, map(read_line, lines)):
                if waiting.pop(one["question"], None):
                    yield one | share
        yield from (one | share for one in waiting.values())


def ask(
    service: Service, campaign: str, questions: list[str], polling: Polling
) -> Iterator[Answer]:
    """A campaign's answers, with the time that each took."""

    def request(asked: str) -> Answer:
        polling.pause()
        line, start = json.loads(asked), time.perf_counter()
        send = partial(call, service.runtime, campaignArn=campaign, userId=line["userId"])
        try:
            if "itemList" in line:
                reply = send("get_personalized_ranking", inputList=line["itemList"])
                listed = reply["personalizedRanking"]
            else:
                listed = send("get_recommendations", numResults=MOST_RESULTS)["itemList"]
        except Refusal as refusal:
            if refusal.code != "InvalidInputException":
                raise
            return answer(asked, [], str(refusal), time.perf_counter() - start)
        return answer(asked, [one["itemId"] for one in listed], None, time.perf_counter() - start)

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        for start in range(0, len(questions), CHUNK):
            chunk = questions[start : start + CHUNK]
            yield from pool.map(lambda asked: polling.retry(partial(request, asked)), chunk)


def _files(job: str) -> tuple[str, str]:
    """The job's input file and its output folder."""
    folder = "-".join(job.split("-")[-2:])
    return f"batch/{folder}/input.json", f"output/{folder}/"
