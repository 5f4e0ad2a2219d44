"""Bring a SensCritique folder up to date. The crawl keeps its own state, so a retry resumes it."""

from dataclasses import asdict

from recsys.display import markdown
from recsys.pipeline import progress
from recsys.senscritique import Scrape
from recsys.senscritique.crawl import ScrapeSummary, scrape
from tasks.task import attempt, leave_artifact


def collect(options: Scrape) -> ScrapeSummary:
    scraped: ScrapeSummary = attempt("scrape", lambda: scrape(options, progress.say))
    facts = {name.replace("_", " "): value for name, value in asdict(scraped).items()}
    leave_artifact(markdown.page("SensCritique", markdown.facts(facts)), "scrape")
    progress.say(str(scraped))
    return scraped
