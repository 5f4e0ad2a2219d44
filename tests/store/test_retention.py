import json
import os
import shutil

import pandas as pd
import pytest

from recsys.errors import InputError
from recsys.store import stages
from recsys.store.keys import digest
from recsys.store.locks import in_use
from recsys.store.retention import Retention, clean
from recsys.store.runs import list_runs, new_run_id, publish, stage_entry
from recsys.store.tables import Table
from recsys.store.workspace import MARKER, Workspace

TABLE = pd.DataFrame({"value": [1.0]})
ONE = Retention(runs=1, hours=0)


@pytest.fixture
def workspace(tmp_path):
    return Workspace.create(tmp_path / "out")


def stage(workspace, key, name="split"):
    folder = workspace.stage(name, digest(key))
    return stages.save(folder, {"truth": Table(TABLE)}, {}, [], "")


def run(workspace, *used, inputs=()):
    manifest = {
        "id": new_run_id(),
        "study": {"source": {"events": "log.csv"}},
        "inputs": dict.fromkeys(map(str, inputs), ""),
        "stages": [stage_entry(one) for one in used],
    }
    return publish(workspace, manifest, {"metrics": TABLE}, "report")


def write(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("text")
    return path


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file() and path.parent.name != "locks"}


def test_only_what_no_kept_run_needs_is_removed(workspace):
    old, both, new = (stage(workspace, key) for key in "abc")
    run(workspace, old, both)
    run(workspace, both, new)
    before, doomed = files(workspace.root), files(old.folder)
    size = sum(file.stat().st_size for file in doomed)
    assert sum(clean(workspace, ONE, dry_run=True)) == size and files(workspace.root) == before
    assert len(clean(workspace, ONE)) == len(doomed)
    assert files(workspace.root) == before - doomed and not old.folder.exists()


def test_metrics_costly_results_and_the_users_files_always_stay(workspace, tmp_path):
    old = stage(workspace, "a")
    run(workspace, old)
    outside = stage(Workspace.create(tmp_path / "other"), "b")
    workspace.stage("split", digest("link")).symlink_to(outside.folder)
    (workspace.stages / "linked").symlink_to(outside.folder.parent)
    doomed = files(old.folder)
    for name in ("mine.parquet", ".mine.tmp", "notes/truth.parquet"):
        write(old.folder / name)
    for name in (
        "stages/split/mine/truth.parquet",
        f"downloads/{digest('a')}/mine.csv",
        "downloads/ml-100k/.u.data.version",
        "drafts/mine/report.html",
        "memory/tuned.json",
        "personalize/ledger.json",
        "senscritique/events.parquet",
    ):
        write(workspace.root / name)
    before = files(tmp_path)
    clean(workspace, Retention(runs=0, hours=0))
    assert files(tmp_path) == before - doomed and stages.find(outside.folder)


def test_leftovers_old_downloads_and_old_reports_go(workspace):
    copies = [write(workspace.downloads / digest(key) / "log.csv") for key in "ab"]
    seals = [write(copy.with_name(".log.csv.version")) for copy in copies]
    first, _ = run(workspace, inputs=copies[:1]), run(workspace, inputs=copies[1:])
    unfinished = stage(workspace, "a").folder
    (unfinished / stages.RECORD).unlink()
    leftovers = [
        write(workspace.downloads / digest("query") / "events.parquet"),
        write(workspace.drafts / new_run_id() / "metrics.parquet"),
        write(workspace.memory / f".{digest('a')}.tmp"),
        write(unfinished / f".{digest('b')}.tmp"),
    ]
    kept = files(workspace.root) - {
        copies[0],
        seals[0],
        first.report,
        *leftovers,
        *files(unfinished),
    }
    clean(workspace, Retention(runs=1, hours=0, reports=1))
    assert files(workspace.root) == kept


def test_a_killed_runs_stages_stay_for_a_while(workspace):
    recent, stale = stage(workspace, "a"), stage(workspace, "b")
    os.utime(stale.folder, (0, 0))
    clean(workspace, Retention())
    assert stages.find(recent.folder) and not stale.folder.exists()


def test_nothing_is_removed_under_a_running_run(workspace):
    with in_use(workspace, new_run_id()):
        made = stage(workspace, "a")
        assert clean(workspace, ONE) is None and stages.find(made.folder)
    assert len(clean(workspace, ONE)) == 3


def test_a_moved_workspace_keeps_what_its_runs_need(workspace, tmp_path):
    run(
        workspace,
        stage(workspace, "a"),
        inputs=[write(workspace.downloads / digest("a") / "events.parquet")],
    )
    moved = Workspace.open(shutil.move(workspace.root, tmp_path / "moved"))
    assert len(clean(moved, ONE)) == 0


@pytest.mark.parametrize("newer", [MARKER, "runs/*/manifest.json"])
def test_a_newer_format_is_refused_and_left_whole(workspace, newer):
    run(workspace, stage(workspace, "a"))
    (file,) = workspace.root.glob(newer)
    file.write_text(json.dumps({"format_version": 2}))
    before = files(workspace.root)
    with pytest.raises(InputError, match="format version 2, and this recsys reads up to 1"):
        clean(Workspace.open(workspace.root), Retention(runs=0, hours=0))
    assert files(workspace.root) == before and list_runs(workspace)


def test_a_folder_that_is_no_workspace_is_refused(tmp_path):
    with pytest.raises(InputError, match="is not a workspace"):
        Workspace.open(tmp_path)
    assert not list(tmp_path.iterdir())
