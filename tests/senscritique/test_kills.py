"""Real processes, killed with SIGKILL."""

import signal
import subprocess
import sys
import threading

import pytest

from recsys.errors import RecsysError
from tests.senscritique.conftest import Folder
from tests.senscritique.standin import Reply

pytestmark = pytest.mark.slow

SCRIPT = """
import os, signal, sys
from recsys.senscritique import Scrape, collection, crawl
import pyarrow.parquet as pq

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

{sabotage}
crawl.scrape(Scrape(usernames=["ada"], max_users=2, pause=0, out=sys.argv[1], endpoint=sys.argv[2]))
"""
MID_PAGE = """
kept = collection.StoredEntries.record
collection.StoredEntries.record = lambda self, p, n: die() if p.id == "25" else kept(self, p, n)
"""
MID_FILE = """
pq.write_table = lambda table, path: die(open(path, "wb", buffering=0).write(b"PAR1"))
"""


@pytest.fixture
def folder(tmp_path, site):
    site.join("ada", range(60), scouts=["bo"]).wish(99)
    site.join("bo", range(200, 220))
    return Folder(tmp_path / "scraped", site, clock=None)


def start(folder, sabotage=""):
    script = SCRIPT.format(sabotage=sabotage)
    return subprocess.Popen([sys.executable, "-c", script, folder.path, folder.site.url])


def kill_at(folder, request_number):
    def kill(request, reply):
        if len(folder.site.requests) == request_number:
            process.kill()
            return Reply(None)
        return None

    folder.site.mishap = kill
    process = start(folder)
    assert process.wait(120) == -signal.SIGKILL
    folder.site.mishap = lambda request, reply: None


def assert_complete(folder):
    members = folder.site.members
    expected = [(name, str(item)) for name in members for item in members[name].entries]
    assert folder.rows("user_id", "item_id") == sorted(expected)
    assert folder.rows("user_id", "scout_id", table="links") == [("ada", "bo")]


@pytest.mark.parametrize(
    ("request_number", "pages"), [(4, [36, 54, 0]), (8, [0]), (17, [])], ids=str
)
def test_a_killed_crawl_goes_on_from_where_it_was(site, folder, request_number, pages):
    kill_at(folder, request_number)
    folder.scrape(max_users=2)
    assert_complete(folder)
    assert site.offsets("ada") == pages


def test_entries_that_move_up_while_the_crawl_is_dead_are_not_skipped(site, folder):
    kill_at(folder, 4)
    ada = site.members["ada"]
    for product in (59, 58, 57):
        del ada.entries[product]
    ada.score(70)
    ada.score(3)
    folder.scrape(max_users=2)
    assert set(ada.entries) <= set(folder.item_ids())
    folder.scrape(max_users=2)
    assert_complete(folder)


@pytest.mark.parametrize("sabotage", [MID_PAGE, MID_FILE], ids=["mid page", "mid file"])
def test_a_kill_while_writing_leaves_nothing_half_done(folder, sabotage):
    assert start(folder, sabotage).wait(120) == -signal.SIGKILL
    assert folder.files() == {}
    folder.scrape(max_users=2)
    assert_complete(folder)
    assert {path.name for path in folder.path.glob(".*/*")} <= {"lock", "state.sqlite"}


def test_a_second_scrape_of_one_folder_is_refused(site, folder):
    began, may_go_on = threading.Event(), threading.Event()

    def hold(request, reply):
        began.set()
        may_go_on.wait(120)

    site.mishap = hold
    process = start(folder)
    try:
        assert began.wait(120)
        with pytest.raises(RecsysError, match="another scrape"):
            folder.scrape()
    finally:
        may_go_on.set()
    assert process.wait(120) == 0
    assert_complete(folder)
