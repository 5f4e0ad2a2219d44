"""Buying a run's trainings from Amazon Personalize, side by side.

They run in threads of the flow's own process, whatever the task runner. Ctrl-C and SIGTERM reach
only the main thread, which tells the others to stop and waits while they delete what they made.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import partial

from recsys.errors import ModelError, TransientError
from recsys.personalize.account import Account
from recsys.personalize.ledger import Ledger
from recsys.personalize.life_cycle import fulfil
from recsys.personalize.orders import Purchase
from recsys.personalize.polling import Interrupted, Polling
from recsys.pipeline import progress
from recsys.pipeline.job import Job

MOST_AT_ONCE = 10
Failures = dict[str, str]
"""Why a model failed, by its label."""


def run_life_cycles(
    job: Job, purchases: list[Purchase], ledger: Ledger, account: Account, failures: Failures
) -> None:
    """Add to `failures` the models that get no lists, or that leave something behind."""
    polling = Polling(account.poll_seconds, account.timeout_hours)

    def buy(purchase: Purchase) -> None:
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
