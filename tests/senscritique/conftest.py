"""Every scrape in a test goes through `site`, which points the endpoint at the stand-in."""

import time

import pandas as pd
import pytest

from recsys.senscritique import Scrape
from recsys.senscritique.crawl import scrape
from recsys.senscritique.options import ENDPOINT_VARIABLE
from tests.senscritique.standin import Site


@pytest.fixture(autouse=True)
def site(monkeypatch):
    site = Site()
    monkeypatch.setenv(ENDPOINT_VARIABLE, site.url)
    yield site
    site.close()


class Clock:
    """Stands in for the `time` module: it moves only when someone sleeps."""

    strftime, localtime = time.strftime, time.localtime

    def __init__(self):
        self.now = pd.Timestamp("2024-03-01 02:00", tz="UTC").timestamp()

    def time(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in ("client", "collection", "crawl", "state"):
        monkeypatch.setattr(f"recsys.senscritique.{module}.time", clock)
    return clock


class Folder:
    def __init__(self, path, site, clock):
        self.path, self.site, self.clock, self.said = path, site, clock, []

    def scrape(self, *usernames, **options):
        self.site.requests.clear()
        options = {"usernames": usernames or ["ada"], "out": str(self.path), "pause": 0} | options
        return scrape(Scrape(**options, endpoint=self.site.url), self.said.append)

    def next_night(self, *usernames, **options):
        self.clock.sleep(86_400)
        return self.scrape(*usernames, **options)

    def table(self, name="events"):
        return pd.read_parquet(self.path / f"{name}.parquet")

    def rows(self, *columns, table="events"):
        """Plain tuples, with times as their UTC day and nulls as None."""
        frame = self.table(table)[list(columns)]
        for name in frame.select_dtypes("datetimetz"):
            frame[name] = frame[name].dt.strftime("%Y-%m-%d")
        frame = frame.astype(object).where(frame.notna(), None)
        return list(frame.itertuples(index=False, name=None))

    def item_ids(self):
        return sorted(self.table().item_id.astype(int))

    def files(self):
        return {path.name: path.read_bytes() for path in self.path.glob("*.parquet")}

    def mentions(self, text):
        """Whether any table, or any byte of the hidden state, has the text."""
        tables = [pd.read_parquet(path).to_csv().encode() for path in self.path.glob("*.parquet")]
        hidden = [path.read_bytes() for path in self.path.glob(".*/*")]
        return any(text.encode() in content for content in tables + hidden)


@pytest.fixture
def folder(tmp_path, site, clock):
    return Folder(tmp_path / "scraped", site, clock)
