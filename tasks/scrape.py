"""Bring a SensCritique folder up to date. The crawl keeps its own state, so a retry resumes it."""

from dataclasses import asdict

from recsys.sources.senscritique import Scrape
from recsys.sources.senscritique.crawl import Scraped, scrape
from tasks import markdown, progress
from tasks.stage import leave_artifact, stage_task


@stage_task("scrape")
def collect(options: Scrape) -> Scraped:
    scraped = scrape(options, progress.say)
    facts = {name.replace("_", " "): value for name, value in asdict(scraped).items()}
    leave_artifact(markdown.page("SensCritique", markdown.facts(facts)), "scrape")
    progress.say(str(scraped))
    return scraped
