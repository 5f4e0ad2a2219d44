"""This flow collects a log from SensCritique."""

from prefect import flow

from recsys.senscritique import Scrape
from recsys.senscritique.crawl import ScrapeSummary
from tasks.scrape import collect


@flow
def scrape(options: Scrape) -> ScrapeSummary:
    """Collect public profiles from SensCritique into a folder that can be evaluated.

    Args:
        options: Whom to collect, where to, and how gently.
    """
    # Not submitted to a thread, where Ctrl-C could not end an hour's wait for the site.
    return collect(options)
