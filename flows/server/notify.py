"""Telling the team of a failure, through the Prefect block that `gates.notify` names."""

from inspect import iscoroutine

from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block

from flows.server import internals
from recsys.study import Study
from tasks import progress


def notify(study: Study, subject: str, body: str) -> None:
    """Send a message whose subject starts with the study's title. It never raises."""
    if slug := study.gates.notify:
        try:
            _send(_block(slug), f"{study.title or 'recsys'}: {subject}", body)
        except Exception as error:
            # The error's text may hold the webhook's secret address.
            progress.say(f"gates.notify: {slug} did not deliver ({type(error).__name__}).")


def check_block(study: Study) -> list[str]:
    """Notes that say on a good night, too, that a failure would reach nobody."""
    if slug := study.gates.notify:
        try:
            _block(slug)
        except Exception as error:
            return [
                f"gates.notify: this Prefect server gives no notification block {slug} "
                f"({type(error).__name__}), so nobody is told of a failure. Save one under Blocks."
            ]
    return []


def _send(block: NotificationBlock, subject: str, body: str) -> None:
    """Prefect's own blocks send at once; the interface that others follow is asynchronous."""
    with block.raise_on_failure():
        if iscoroutine(sending := block.notify(body, subject)):
            internals.wait_for(sending)


def _block(slug: str) -> NotificationBlock:
    block = Block.load(slug)
    if not isinstance(block, NotificationBlock):
        raise TypeError(slug)
    return block
