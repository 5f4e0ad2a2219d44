"""The product as users get it: installed outside the checkout, run from a folder of their own."""

import html
import re
import shutil
import subprocess
import tomllib
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from flows.commands.main import app
from flows.server.running import summary_of
from recsys.store.runs import Run
from recsys.text import number

REPOSITORY = Path(__file__).parents[2]
UV = shutil.which("uv")
needs_uv = pytest.mark.skipif(UV is None, reason="uv is not installed")


def uv(*arguments, **options):
    subprocess.run([UV, "--quiet", *map(str, arguments)], check=True, timeout=900, **options)


def packaged(folder):
    files = (path for name in ("recsys", "tasks", "flows") for path in (folder / name).rglob("*"))
    return {p.relative_to(folder).as_posix() for p in files if p.is_file() and p.suffix != ".pyc"}


def test_the_version_is_that_of_the_project():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))["project"]
    done = CliRunner().invoke(app, ["--version"])
    assert (done.exit_code, done.output) == (0, f"recsys {project['version']}\n")


@needs_uv
@pytest.mark.slow
def test_the_demo_runs_from_a_wheel_with_no_extras_and_no_server(tmp_path):
    uv("build", "--wheel", "--out-dir", tmp_path, REPOSITORY)
    (wheel,) = tmp_path.glob("*.whl")
    assert packaged(REPOSITORY) <= set(zipfile.ZipFile(wheel).namelist())
    uv(
        "export",
        "--frozen",
        "--no-dev",
        "--no-emit-project",
        "-o",
        tmp_path / "locked.txt",
        cwd=REPOSITORY,
    )
    uv("venv", tmp_path / "venv", cwd=REPOSITORY)
    uv("pip", "install", "--python", tmp_path / "venv", "-r", tmp_path / "locked.txt", wheel)

    (tmp_path / "work" / "flows").mkdir(parents=True)
    for name in ("flows/__init__.py", "tasks.py"):
        (tmp_path / "work" / name).write_text("raise SystemExit('the wrong module')")
    line = [tmp_path / "venv/bin/recsys", "demo", "--set", "split.contexts=2"]
    done = subprocess.run(line, cwd=tmp_path / "work", capture_output=True, text=True, timeout=900)
    assert (done.returncode, done.stderr) == (0, "")
    (run,) = (tmp_path / "work/data/workspace/runs").iterdir()
    assert "simulated" in done.stdout and "simulated" in (run / "report.html").read_text()
    metrics = pd.read_parquet(run / "metrics.parquet")
    pooled = "context == 'all' and segment == 'all' and layout == 'top' and metric == 'ndcg'"
    ndcg = metrics.query(pooled).set_index("model").value
    assert ndcg.max() > ndcg["popular"] > ndcg["random"]
    check_the_tools_for_improving(run, ndcg)


def check_the_tools_for_improving(run, ndcg):
    """On the demo's run, which is too dear to make twice."""

    def said(*arguments):
        line = [*arguments, "--out", str(run.parents[1])]
        return CliRunner().invoke(app, line, catch_exceptions=False).output

    explained = said("explain", "ranker", "--against", "random")
    assert explained.startswith(f"ranker has ndcg {number(ndcg['ranker'])} and random has")
    assert "item category" in explained and "ranker won for user" in explained
    user = re.search(r"won for user (\S+)", explained)[1]
    assert "* " in said("explain", "ranker", "--against", "random", "--user", user)
    assert f"{ndcg['ranker']:.4f}" in said("runs", "--model", "ranker")
    assert said("runs", "latest", "latest").count("the same") == len(ndcg)
    assert f"| ranker | {ndcg['ranker']:.4f}".rstrip("0") in summary_of(Run(run))
    gains = pd.read_parquet(run / "online_test.parquet").set_index("weeks").smallest_change
    assert list(gains.index[:4]) == [1, 2, 3, 4] and gains.between(0.01, 1).all()
    summary = html.unescape(summary_of(Run(run)))
    assert '"favourite_genres" is better than "recent_popularity"' in summary


@needs_uv
@pytest.mark.slow
@pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="this is not a git checkout")
def test_a_git_url_installs_the_whole_product(tmp_path):
    uv(
        "pip",
        "install",
        "--no-deps",
        "--target",
        tmp_path,
        f"git+{REPOSITORY.as_uri()}",
        cwd=REPOSITORY,
    )
    line = ["git", "ls-tree", "-r", "--name-only", "HEAD", "recsys", "tasks", "flows"]
    assert packaged(tmp_path) == set(
        subprocess.check_output(line, cwd=REPOSITORY, text=True).split()
    )
    assert (tmp_path / "bin/recsys").exists()
