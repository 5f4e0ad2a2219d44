"""From a changed model to its verdict, its explanation and a judged pull request."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from flows.commands.main import app
from recsys.errors import InputError
from tests.conftest import REPOSITORY
from tests.logs import random_log

PAGE = (REPOSITORY / "docs/how-to/pull-request.md").read_text("utf-8")
STUDY, JOB = (re.search(rf"(?s)```{kind}\n(.*?)```", PAGE)[1] for kind in ("yaml", "yml"))
GIT = """git init -q -b main . && git add . && git -c user.name=a -c user.email=a@example.com \
commit -qm first && git update-ref refs/remotes/origin/main main"""


@pytest.fixture(scope="module")
def tried(tmp_path_factory, prefect_server):
    """The manual's job on a harmless change and on a harmful one: statuses and summaries."""
    folder = tmp_path_factory.mktemp("repository")
    random_log(events=12_000, users=600)[0].to_csv(folder / "ratings.csv", index=False)
    model = Path(shutil.copy(REPOSITORY / "data/examples/my_model.py", folder))
    (folder / "pull-request.yaml").write_text(f"{STUDY}split: {{window: 5d, contexts: 2}}\n")
    steps = [one["run"] for one in yaml.safe_load(JOB)["jobs"]["judge"]["steps"] if "run" in one]
    summary = folder / "step_summary_1"
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PREFECT_API_URL": prefect_server,
        "GITHUB_BASE_REF": "main",
        "GITHUB_STEP_SUMMARY": str(summary),
    }

    def run(*lines):
        done = subprocess.run(" && ".join(lines), shell=True, cwd=folder, env=env, check=False)
        return done.returncode, summary.read_text()

    harmless = run(GIT, *steps[1:])
    model.write_text(model.read_text().replace("return self.data", "return -self.data"))
    return (
        folder / "data/workspace",
        harmless,
        run(f"{steps[-1]} --set models.change.params.damping=1"),
    )


def said(tried, *arguments):
    result = CliRunner().invoke(app, [*arguments, "--out", str(tried[0])], catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def test_the_job_passes_a_harmless_change_and_fails_a_harmful_one(tried):
    _, (passed, good), (failed, bad) = tried
    assert (passed, failed) == (0, 3)
    assert "**No gate failed.**" in good and "is ruled out" in good
    assert "**A gate failed.**" in bad and '"base" is the best model' in bad
    assert re.search(r"\| change \| 0\.\d+ \|.*\| worse", bad) and len(bad) < 2500


def test_one_model_is_followed_with_what_changed(tried):
    first, second = said(tried, "runs", "--model", "change").splitlines()[1:]
    assert float(first.split()[2]) > 2 * float(second.split()[2])
    assert second.strip().endswith("params.damping is new; my_model.py changed")
    assert said(tried, "runs", "--model", "base").strip().endswith("nothing")
    with pytest.raises(InputError, match='Did you mean "change"'):
        said(tried, "runs", "--model", "chnage")


def test_two_runs_give_each_model_a_verdict(tried):
    output = said(tried, "runs", "previous", "latest")
    assert "change: my_model.py changed" in output
    assert re.search(r"(?m)^base .* the same", output) and re.search(
        r"(?m)^change .* worse", output
    )


def test_a_model_with_no_verdict_is_named_with_the_cause(tried, tmp_path):
    with pytest.raises(InputError, match='Did you mean "change"'):
        said(tried, "runs", "previous", "latest", "--model", "chnage")
    cleaned = [shutil.copytree(tried[0], tmp_path / "workspace")]
    said(cleaned, "clean", "--keep", "0")
    assert "None for change: the runs share no context" in said(cleaned, "runs", "previous")


def test_a_stored_run_is_explained_and_its_hits_are_marked(tried, tmp_path):
    output = said(tried, "explain", "change", "--examples", "1")
    assert output.startswith("change has ndcg") and "item popularity" in output
    user, context = re.search(r"change lost for user (\w+) at (\S+)", output).groups()
    one = said(tried, "explain", "change", "--against", "base", "--user", user)
    assert set(re.findall(r"for user (\w+)", one)) == {user} and "weight" not in one

    def shown(table):
        picks = "--user", user, "--context", context, "--export", str(tmp_path / "shown.parquet")
        said(tried, "show", table, *picks)
        return pd.read_parquet(tmp_path / "shown.parquet")

    lists, truth = shown("lists"), set(shown("truth").item_id)
    assert list(lists.hit) == [item in truth for item in lists.item_id]
    lost = output.split("change lost")[1].split("\n\n")[0]
    assert set(re.findall(r"\* (\w+)", lost)) == set(lists.item_id[lists.hit]) != set()
