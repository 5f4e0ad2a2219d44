"""The how-to that goes from a verdict through the export to the readout does what it shows."""

import shlex

import pandas as pd

from recsys.store.runs import find_run
from recsys.store.workspace import DEFAULT, Workspace
from tests.conftest import REPOSITORY
from tests.test_docs import blocks


def test_the_how_to_closes_the_loop(served_command, tmp_path, monkeypatch):
    def run(line):
        done = served_command(*shlex.split(line)[1:], cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    page = REPOSITORY / "docs/how-to/ab-test.md"
    study, plan = blocks(page, "yaml")
    monkeypatch.chdir(tmp_path)
    exec(blocks(REPOSITORY / "docs/tutorial/first-decision.md", "python")[0], {})
    (tmp_path / "study.yaml").write_text(study)
    run(*blocks(page, "sh"))
    exported, judged = pd.read_parquet("for_site.parquet"), find_run(Workspace(tmp_path / DEFAULT))
    assert set(exported.model) == {"item_knn"} and set(exported.run) == {judged.id}

    exec(*blocks(page, "python"), {})
    (tmp_path / "study.yaml").write_text(study + plan)
    for session in blocks(page, "console"):
        command, *shown = session.removeprefix("$ ").splitlines()
        printed = [line.split() for line in run(command).splitlines()]
        assert [line for line in shown if line != "..." and line.split() not in printed] == []
    assert shown[-2].endswith("The offline verdict and the A/B test agree.")
