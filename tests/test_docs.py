"""The manual's studies are valid, its commands exist with those flags, and its links work."""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import recsys
from flows.commands.main import app
from recsys.config.yaml_text import parse_yaml
from recsys.study import build_study
from tests.conftest import REPOSITORY
from tools import reference

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
CHANGELOG = REPOSITORY / "CHANGELOG.md"


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def found(pattern, language):
    texts = [(page, text) for page in PAGES for text in blocks(page, language)]
    matches = [(page, one) for page, text in texts for one in re.findall(pattern, text)]
    return [pytest.param(one, id=page.name) for page, one in matches]


@pytest.mark.parametrize("text", found(r"(?s).+", "yaml"))
def test_a_study_is_valid(text, tmp_path):
    options = {"source": "ratings.csv"} | parse_yaml(text, "the page")
    assert build_study(options, tmp_path, "the page").model_fields_set == set(options)


@pytest.mark.parametrize("line", found(r"(?m)^(?:\$ |uv run )?recsys (.+)", r"\w*"))
def test_a_command_takes_these_arguments(line):
    command, arguments = typer.main.get_command(app), shlex.split(line, comments=True)
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    assert command.make_context(command.name, arguments).args == []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if ">>>" in page.read_text("utf-8")], ids=str
)
def test_the_python_sessions(page):
    assert not doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


def test_the_site_lists_every_page():
    site = (REPOSITORY / "mkdocs.yml").read_text("utf-8")
    names = [page.relative_to(REPOSITORY / "docs").as_posix() for page in PAGES[1:]]
    assert [name for name in names if f" {name}" not in site] == []


def test_the_generated_reference_is_up_to_date():
    pages = reference.pages()
    stale = [file.name for file, text in pages.items() if file.read_text("utf-8") != text]
    assert stale == [], "Run: uv run python tools/reference.py"


def test_the_library_has_a_row_for_every_public_name():
    rows = re.findall(
        r"(?m)^\| `(\w+)", (REPOSITORY / "docs/reference/library.md").read_text("utf-8")
    )
    assert [name for name in recsys.__all__ if name not in rows] == []


def test_the_tutorial_prints_what_it_shows(prefect_server, tmp_path, monkeypatch):
    page = REPOSITORY / "docs/tutorial/first-decision.md"
    monkeypatch.chdir(tmp_path)
    exec(blocks(page, "python")[0], {})
    for name, text in zip(("study.yaml", "policy.yaml"), blocks(page, "yaml"), strict=True):
        (tmp_path / name).write_text(text)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PREFECT_API_URL": prefect_server}
    for session in blocks(page, "console"):
        command, shown = session.removeprefix("$ ").split("\n", 1)
        printed = subprocess.check_output(shlex.split(command), env=env, text=True, timeout=600)
        assert figures(shown)
        assert [line for line in figures(shown) if line not in figures(printed)] == []


def figures(output):
    """Each line's words, but for the sentences and the report's path, which hold times."""
    lines = [line.split() for line in output.splitlines() if line.strip()]
    return [words for words in lines if not words[-1].endswith((".", ".html"))]
