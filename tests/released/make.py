"""Write this folder's archives from invented data, with a checkout of the release (9f63016):

    PYTHONPATH=RELEASE RELEASE/.venv/bin/python tests/released/make.py /srv/recsys

The folder that is named must not exist. Its path stays in the archives, and it is removed.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import chdir, closing, suppress
from pathlib import Path

import pandas as pd

from tests.logs import day, random_log
from tests.senscritique.standin import Reply, Site

# A source is known by its absolute path. A relative database and a module let the folder move.
ENVIRONMENT = {"RECSYS_DATABASE_URL": "sqlite:///shop.db"}
STUDY = """\
source:
  query: select * from events
  items_query: select * from items
  stale_after_days: 0
  max_rejected: 0.1
split: {contexts: 3}
models:
  - popular
  - {name: rp3beta, label: tuned, tune: {trials: 3}}
  - {name: python, label: mine, path: "my_model:MyModel", depends_on: []}
gates: {floors: [{at_least: 0.001}], no_drop: true}
"""
SCRAPED_STUDY = ["scraped", "--pivot", "2021-08-08", "--window", "1d", "--models", "popular"]


def add_events(database, before):
    """Move the events before a day's number into the table that the study reads."""
    with closing(sqlite3.connect(database)) as connection, connection:
        until = [str(day(before))]
        connection.execute("insert into events select * from later where timestamp < ?", until)
        connection.execute("delete from later where timestamp < ?", until)


def add_members(site):
    days = pd.date_range("2021-07-01", periods=45, tz="Europe/Paris").tz_convert("UTC")
    for shift, name in enumerate(["ada", "bo", "cy"]):
        member = site.join(name, scouts=["cy"] if name == "ada" else [])
        for number, date in enumerate(days):
            member.score(number + shift, 4 + number % 7, date.isoformat())
        member.wish(90)
        member.score(91, None)
        member.score(92, date=None, text="Beau")


def recsys(*arguments):
    line = [Path(sys.executable).with_name("recsys"), *arguments]
    environment = os.environ | ENVIRONMENT | {"PYTHONPATH": str(Path("lib").resolve())}
    return subprocess.check_output(line, env=environment, text=True)


def write_shop():
    """Alone, the first 75 days choose ten points and a week, and all 144 five stars and a month."""
    events, items = random_log(events=2400, users=60, items=150, days=144)
    events["timestamp"] = [day(0.06 * row) for row in range(len(events))]
    stays_high = events.index % events.timestamp.lt(day(75)).map({True: 4, False: 16}) == 0
    events["rating"] = events.rating.where(stays_high, events.rating.clip(upper=5))
    with closing(sqlite3.connect("shop.db")) as connection:
        for name, table in {"events": events[:0], "later": events, "items": items}.items():
            table.to_sql(name, connection, index=False)


def make_workspace():
    import recsys as release

    write_shop()
    Path("study.yaml").write_text(STUDY)
    Path("lib").mkdir()
    shutil.copy(Path(release.__file__).parents[1] / "data/examples/my_model.py", "lib")
    for before in (54, 75):
        add_events("shop.db", before)
        recsys("evaluate", "study.yaml")
    Path("expected/runs.txt").write_text(recsys("runs"))
    Path("expected/changes.txt").write_text(recsys("runs", "previous", "latest"))
    for table in recsys("show").split():
        recsys("show", table, "--export", f"expected/tables/{table}.parquet")
    for model in ("tuned", "mine"):
        recsys("recommend", "--model", model, "--all", f"expected/{model}.parquet")


def make_scraped():
    """A crawl in March 2024, which an outage stops in the middle of the last member."""
    from unittest.mock import patch

    from recsys.errors import RecsysError
    from recsys.senscritique import Scrape, crawl
    from tests.senscritique.conftest import Clock

    def outage(request, reply):
        return Reply(503) if request.get("username") == "cy" and request.get("offset") else None

    clock = Clock()
    for module in ("collection", "connection", "crawl", "entries", "links", "state"):
        patch(f"recsys.senscritique.{module}.time", clock).start()
    with closing(Site()) as site:
        add_members(site)
        options = {"usernames": list(site.members), "pause": 0, "endpoint": site.url}
        crawl.scrape(Scrape(out="expected/whole", **options))
        site.mishap = outage
        with suppress(RecsysError):
            crawl.scrape(Scrape(out="scraped", **options))
    recsys("evaluate", *SCRAPED_STUDY)
    recsys("show", "events", "--export", "expected/events.parquet")
    shutil.rmtree("data")


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if "__pycache__" in member.name else member


if __name__ == "__main__":
    here, folder = Path(__file__).parent.resolve(), Path(sys.argv[1])
    for name, make in {"workspace": make_workspace, "scraped": make_scraped}.items():
        folder.mkdir()
        with chdir(folder):
            Path("expected").mkdir()
            make()
        with tarfile.open(here / f"{name}.tar.xz", "w:xz") as archive:
            archive.add(folder, ".", filter=anonymous)
        shutil.rmtree(folder)
