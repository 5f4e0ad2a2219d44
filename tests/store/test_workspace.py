"""A workspace may be a folder that has the user's own files, as with `--out .`."""

import json

import pytest

from recsys.errors import InputError
from recsys.store.retention import Retention, clean
from recsys.store.runs import list_runs
from recsys.store.served import password, serving
from recsys.store.workspace import Workspace


def test_a_folder_of_the_users_is_never_taken_over(tmp_path):
    (tmp_path / "server").mkdir(mode=0o750)
    (tmp_path / "server/address").write_text("mine")
    with pytest.raises(InputError, match="not write"), serving(Workspace.create(tmp_path), "here"):
        pass
    assert [file.read_text() for file in (tmp_path / "server").iterdir()] == ["mine"]
    assert (tmp_path / "server").stat().st_mode & 0o777 == 0o750


def test_a_folder_that_was_claimed_can_be_used_again(tmp_path):
    workspace, passwords = Workspace.create(tmp_path), set()
    for _ in range(2):
        with serving(workspace, "here"):
            passwords.add(password(workspace))
    assert len(passwords) == 1


def test_another_tools_runs_and_locks_are_left_alone(tmp_path):
    theirs = ["runs/1/manifest.json", "runs/1/report.html", "runs/2/manifest.json"]
    files = [tmp_path / name for name in (*theirs, "locks/run-backup.lock")]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"format_version": 7}))
    workspace = Workspace.create(tmp_path)
    assert not list_runs(workspace)
    assert len(clean(workspace, Retention(runs=0, hours=0, reports=1))) == 0
    assert all(file.read_text() for file in files)
