"""Prefect blocks tell the team: `gates.notify` of failures, `schedule.notify` of every night."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from inspect import iscoroutine
from pathlib import Path
from typing import Any
from uuid import UUID

import httpx
from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import PrefectHTTPStatusError
from prefect.logging.loggers import flow_run_logger

from flows.server import internals
from recsys.config.redaction import text_without_secrets
from recsys.errors import RecsysError
from recsys.pipeline import progress
from recsys.store.keys import digest
from recsys.store.runs import Run, list_runs
from recsys.store.workspace import DEFAULT, Workspace
from recsys.study import Study, load_study

NIGHT = "RECSYS_NIGHT"
"""In a night's subflows, this environment variable holds the id of the night's flow run."""
RETRY_SECONDS = (1, 5, 20)
_LONGEST_WAIT = 60
_NOTIFY = re.compile(r"""#.*|\bnotify["']?:\s*["']?([a-z0-9-]+/[a-z0-9-]+)""")


def notify_of_gates(study: Study, subject: str, run: Run) -> None:
    """Say why the gates failed, in a message whose subject starts with the study's title."""
    body, night = _body(run, *run.manifest()["failed_gates"]), os.environ.get(NIGHT)
    progress.say(*_deliver("gates.notify", study.gates.notify, study.title, subject, body, night))


def notify_of_verdict(study: Study, run: Run, night: str, error: RecsysError | None) -> None:
    """Send the verdict of a night that has one, after the reason if the night failed."""
    subject = "the night failed" if error else "the night's verdict"
    body = _body(run, *([text_without_secrets(str(error))] if error else []))
    slug = study.schedule.notify
    progress.say(*_deliver("schedule.notify", slug, study.title, subject, body, night))


def _body(run: Run, *reasons: str) -> str:
    manifest = run.manifest()
    parts = (manifest.get(key, ()) for key in ("sentences", "gate_caveats", "export"))
    return "\n".join([*reasons, *filter(None, map(" ".join, parts)), f"Report: {run.report}"])


def notify_of_night(night: FlowRun, reason: str) -> None:
    """Say that a night failed, even if the reason is that its study cannot be read."""
    file = Path(night.parameters.get("study_file", ""))
    try:
        study = load_study(file)
        slugs, title = _named_by(study.record()), study.title
    except RecsysError:
        slugs, title = _named_in(file) or _last_used(night.parameters.get("out", DEFAULT)), None
    body = f"{text_without_secrets(reason)}\nRun: {night.name}"
    for option, slug in slugs:
        for problem in _deliver(option, slug, title, "the night failed", body, str(night.id)):
            flow_run_logger(night).error(problem)


def check_blocks(study: Study) -> Iterator[str]:
    """Give a note for each block that is missing, so that this is known before a night fails."""
    for option, slug in _named_by(study.record()):
        try:
            _block(slug)
        except Exception as error:
            yield (
                f"{option}: this Prefect server gives no notification block {slug} "
                f"({type(error).__name__}), so nobody is told of a failure. Save one under Blocks."
            )


def _deliver(
    option: str, slug: str | None, title: str | None, subject: str, body: str, night: str | None
) -> list[str]:
    """Send a block at most one message for a night. A failure gives a note, and never raises."""
    try:
        if slug:
            heading, claim = f"{title or 'recsys'}: {subject}", f"notified-{digest(slug)}"
            _retried(partial(_send_once, _block(slug), heading, body, night, claim))
    except Exception as error:
        # The error's text may hold the webhook's secret address.
        return [f"{option}: {slug} did not deliver ({type(error).__name__})."]
    return []


def _retried(send: Callable[[], None]) -> None:
    """Try again after any failure but a plain refusal. Most blocks do not give the status."""
    for pause in RETRY_SECONDS:
        try:
            return send()
        except httpx.HTTPStatusError as error:
            if error.response.status_code < 500 and error.response.status_code not in (408, 429):
                raise
            asked = error.response.headers.get("Retry-After", "")
            time.sleep(min(int(asked), _LONGEST_WAIT) if asked.isdecimal() else pause)
        except Exception:
            time.sleep(pause)
    return send()


def _send_once(
    block: NotificationBlock, subject: str, body: str, night: str | None, claim: str
) -> None:
    """Send unless the night has sent already. A failure gives the claim back, for a later try."""
    if night and not _is_first_message(night, claim):
        return
    try:
        _send(block, subject, body)
    except BaseException:
        if night:
            with get_client(sync_client=True) as client:
                client.delete_flow_run_input(UUID(night), claim)
        raise


def _is_first_message(night: str, claim: str) -> bool:
    """Claim the night's message. Several processes may try, and the server accepts only one."""
    try:
        with get_client(sync_client=True) as client:
            client.create_flow_run_input(UUID(night), claim, "true")
    except PrefectHTTPStatusError as error:
        return error.response.status_code != 409
    return True


def _named_by(options: dict[str, Any]) -> list[tuple[str, str]]:
    """List each option of a recorded study that names a block, with that block."""
    named = ((section, options[section].get("notify")) for section in ("gates", "schedule"))
    return [(f"{section}.notify", slug) for section, slug in named if slug]


def _named_in(file: Path) -> list[tuple[str, str]]:
    """Find the blocks' names in a study that does not validate, or even parse."""
    with suppress(OSError):
        text = file.read_text(encoding="utf-8", errors="replace")
        return [("notify", slug) for slug in _NOTIFY.findall(text) if slug]  # Not comments.
    return []


def _last_used(out: str) -> list[tuple[str, str]]:
    with suppress(RecsysError, LookupError):
        return _named_by(list_runs(Workspace.open(out))[-1].manifest()["study"])
    return []


def _send(block: NotificationBlock, subject: str, body: str) -> None:
    """Send and wait. Prefect's own blocks send at once, and others are asynchronous."""
    with block.raise_on_failure():
        if iscoroutine(sending := block.notify(body, subject)):
            internals.wait_for(sending)


def _block(slug: str) -> NotificationBlock:
    block = Block.load(slug)
    if not isinstance(block, NotificationBlock):
        raise TypeError(slug)
    return block
