"""The examples and the formulas in the manual's pages on models."""

import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from flows.commands.main import app
from recsys.models.registry import MODELS
from recsys.study import build_study
from tests.logs import context_of, random_log
from tests.models.fitted import tops_of


def page(name):
    return (Path(__file__).parents[2] / f"docs/{name}.md").read_text(encoding="utf-8")


def blocks(language, names=("concepts/models", "how-to/own-model", "reference/python-models")):
    return re.findall(rf"```{language}\n(.*?)```", "".join(map(page, names)), re.DOTALL)


def test_every_model_has_a_formula_or_a_page():
    names = [kind.model_fields["name"].default for kind in MODELS]
    defined = re.findall(r"(?m)(?:^\| |\*\*)`(\w+)`", page("reference/formulas"))
    assert set(names) - set(defined) == {"ranker", "python", "lists", "blend", "switch"}


@pytest.mark.slow
def test_the_studies_and_the_notebook_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    random_log()[0].to_csv("ratings.csv", index=False)
    (tmp_path / "my_model.py").write_text(blocks("python")[0])
    (tmp_path / "model-env").symlink_to(sys.prefix)
    context, lists, notebook = context_of(random_log()[0], 30), {}, {}
    for text in blocks("yaml"):
        study = build_study(yaml.safe_load(text), tmp_path, "docs")
        lists |= {model.title: tops_of(model, context) for model in study.models}
    exec("".join(blocks("python")), notebook)
    assert tops_of(notebook["mine"], context) == lists["mine"] != lists["popular"]


def test_the_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for table, file in zip(random_log(), ("ratings.csv", "films.csv"), strict=True):
        table.to_csv(file, index=False)
    for line in blocks("sh", ["how-to/recommend"])[0].splitlines():
        result = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
        assert "\nModel: " in result.output
    assert pd.read_parquet("lists.parquet").user_id.nunique() == 120
