"""The team is told of a failure through the Prefect block that `gates.notify` names."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from inspect import iscoroutine
from pathlib import Path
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
from recsys.store.runs import list_runs
from recsys.store.workspace import DEFAULT, Workspace
from recsys.study import Study, load_study

NIGHT = "RECSYS_NIGHT"
"""In a night's subflows, this environment variable holds the id of the night's flow run."""
RETRY_SECONDS = (1, 5, 20)
_LONGEST_WAIT = 60
_NOTIFY = re.compile(r"""^[^#\n]*\bnotify["']?:\s*["']?([a-z0-9-]+/[a-z0-9-]+)""", re.MULTILINE)


def notify(study: Study, subject: str, body: str) -> None:
    """Send a message whose subject starts with the study's title. It never raises."""
    progress.say(*_deliver(study.gates.notify, study.title, subject, body, os.environ.get(NIGHT)))


def notify_of_night(night: FlowRun, reason: str) -> None:
    """Say that a night failed, even if the reason is that its study cannot be read."""
    file = Path(night.parameters.get("study_file", ""))
    try:
        study = load_study(file)
        slug, title = study.gates.notify, study.title
    except RecsysError:
        slug, title = _named_in(file) or _last_used(night.parameters.get("out", DEFAULT)), None
    body = f"{text_without_secrets(reason)}\nRun: {night.name}"
    for problem in _deliver(slug, title, "the night failed", body, str(night.id)):
        flow_run_logger(night).error(problem)


def check_block(study: Study) -> list[str]:
    """Give a note if the block is missing, so that this is known before a night fails."""
    if slug := study.gates.notify:
        try:
            _block(slug)
        except Exception as error:
            return [
                f"gates.notify: this Prefect server gives no notification block {slug} "
                f"({type(error).__name__}), so nobody is told of a failure. Save one under Blocks."
            ]
    return []


def _deliver(
    slug: str | None, title: str | None, subject: str, body: str, night: str | None
) -> list[str]:
    """Send at most one message for a night, and return a note if it could not be delivered."""
    try:
        if slug:
            _retried(
                partial(_send_once, _block(slug), f"{title or 'recsys'}: {subject}", body, night)
            )
    except Exception as error:
        # The error's text may hold the webhook's secret address.
        return [f"gates.notify: {slug} did not deliver ({type(error).__name__})."]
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


def _send_once(block: NotificationBlock, subject: str, body: str, night: str | None) -> None:
    """Send unless the night has sent already. A failure gives the claim back, for a later try."""
    if night and not _is_first_message(night):
        return
    try:
        _send(block, subject, body)
    except BaseException:
        if night:
            with get_client(sync_client=True) as client:
                client.delete_flow_run_input(UUID(night), "notified")
        raise


def _is_first_message(night: str) -> bool:
    """Claim the night's message. Several processes may try, and the server accepts only one."""
    try:
        with get_client(sync_client=True) as client:
            client.create_flow_run_input(UUID(night), "notified", "true")
    except PrefectHTTPStatusError as error:
        return error.response.status_code != 409
    return True


def _named_in(file: Path) -> str | None:
    """Find the block's name in a study that does not validate, or even parse."""
    with suppress(OSError):
        if found := _NOTIFY.search(file.read_text(encoding="utf-8", errors="replace")):
            return found[1]
    return None


def _last_used(out: str) -> str | None:
    with suppress(RecsysError, LookupError):
        return list_runs(Workspace.open(out))[-1].manifest()["study"]["gates"]["notify"]
    return None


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
