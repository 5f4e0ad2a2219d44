import re

import pytest

from flows.commands.flags import study_from
from recsys.errors import InputError
from recsys.splits.split import Plan
from recsys.study import load_study

CLEAN = "title: Café\nsource: ratings.csv\nsplit:\n  pivots: [2021-07-15]\nmodels:\n- popular\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "study.yaml").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return load_study(tmp_path / "study.yaml")

    return load


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-8"])
def test_a_study_as_editors_save_it(encoding, load, tmp_path):
    study = load(f"\n{CLEAN}\n\n".replace("\n", "\r\n").encode(encoding))
    assert study == load(CLEAN)
    assert (study.title, study.source.events) == ("Café", str(tmp_path / "ratings.csv"))


@pytest.mark.parametrize("title", ["Goë Fötö-Moçsösü", "蚌燎韭骇"])
def test_an_encoding_is_never_guessed(title, load):
    assert load(f"source: a.csv\ntitle: {title}").title == title
    with pytest.raises(InputError, match="Save it as plain text in UTF-8"):
        load(CLEAN.encode("cp1252"))


def test_ids_stay_as_they_are_written(load):
    study = load("source: {events: a.csv, exclude_items: [007, no, 12:30, 1_000, 1.10, 7, 1e5]}")
    assert study.source.exclude_items == ["007", "no", "12:30", "1_000", "1.10", "7", "1e5"]


def test_an_empty_section_means_its_defaults(load):
    assert load("source: a.csv\nsplit:\nmodels:\nlayouts:\n") == load("source: a.csv")


def test_anchors_work(load):
    study = load(
        "source: a\nmodels:\n- &als {name: als, epochs: 3}\n- {<<: *als, label: b, factors: 8}"
    )
    assert [(model.epochs, model.factors) for model in study.models] == [(3, 64), (3, 8)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("like_abov: 3", 'unknown key "like_abov". Did you mean "like_above"?'),
        ("models: [{name: item_knn, neighbors: 5}]", 'Did you mean "neighbours"?'),
        ("models: [item-knn]", 'unknown model "item-knn". Did you mean "item_knn"?'),
        ("models: [als, als]", '2 models are called "als"'),
        ("models: [als]\nbaseline: popular", 'the baseline "popular" is not among the models'),
        ("metric: ndgc", 'Did you mean "ndcg"?'),
        ("metric: coverage", "cannot decide"),
        ("split: {kind: randon}", 'Did you mean "random"?'),
        ("split: {window: 7}", 'split.window: "7" is not a length of time'),
        ("split: {pivots: [03/04/2021]}", "Write 2021-07-15"),
        ("layouts: {top: 10000000}", "layouts.top: Input should be less than or equal to 1000"),
        ("source: b.csv", 'line 2: the key "source" appears twice'),
        ("title:\xa0Films\nmetric: ndcg", "no-break spaces"),
        ("split:\n\twindow: 7d", "Indent with spaces"),
        ("title: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        pytest.param(BOMB, "limit of 100,000 values", id="aliases"),
        ("title: &a [*a]", "limit of 100,000 values"),
        pytest.param("title: " + "[" * 5000, "limit of 20 levels", id="nesting"),
        pytest.param("#" * 2**20, "limit of 1 MiB", id="size"),
    ],
)
def test_a_mistake_is_named(text, message, load):
    with pytest.raises(InputError, match=re.escape(message)):
        load(f"source: a.csv\n{text}")


@pytest.mark.parametrize(
    ("models", "baseline"), [("[als, popular]", "popular"), ("[als, random]", "als")]
)
def test_the_default_baseline(models, baseline, load):
    study = load(f"source: a.csv\nmodels: {models}")
    assert study.with_plan(Plan(cuts=[], repeats=False)).baseline == baseline


def test_flags_override_the_file(load, tmp_path, monkeypatch):
    load(
        "source: a.csv\nsplit: {pivots: [2021-07-15]}\nmodels: [{name: als,label: mine,epochs: 2}]"
    )
    monkeypatch.chdir(tmp_path.parent)
    settings = ["layouts.top=10", "source.date_format=%d/%m/%Y"]
    study = study_from(
        str(tmp_path / "study.yaml"), "i.csv", None, "mine,random", None, "2d", 3, settings
    )
    assert study.source.items == str(tmp_path.parent / "i.csv")
    assert [model.title for model in study.models] == ["mine", "random"] and study.models[
        0
    ].epochs == 2
    assert (study.split.pivots, study.split.contexts, study.split.window) == ([], 3, "2d")
    assert (study.layouts.top, study.source.date_format) == (10, "%d/%m/%Y")
