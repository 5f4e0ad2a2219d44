import pytest

from flows.commands.flags import study_from
from recsys.errors import InputError
from recsys.splits.split import Plan


@pytest.fixture
def study(tmp_path, monkeypatch):
    (tmp_path / "studies").mkdir()
    monkeypatch.chdir(tmp_path)

    def study(text, *settings, **flags):
        (tmp_path / "studies/study.yaml").write_text(f"source: a.csv\n{text}")
        return study_from("studies/study.yaml", settings=list(settings), **flags)

    return study


def test_a_section_of_one_word_takes_settings(study):
    assert study("split: random", "split.share=0.1").split.share == 0.1
    assert study("split: temporal", window="2d").split.window == "2d"


def test_another_kind_of_split_drops_the_options_of_the_files(study):
    dated = "split: {window: 7d, pivots: 2021-07-15}"
    assert study(dated, "split.by=age", "split.kind=stratified").split.by == ["age"]
    assert study(dated, "split.kind=temporal").split.pivots == ["2021-07-15"]


def test_a_path_in_a_flag_starts_from_the_current_folder(study, tmp_path):
    made = study("", "source.links=follows.csv", "split.kind=given", "split.test=test.csv")
    assert made.source.events == str(tmp_path / "studies/a.csv")
    assert made.source.links == str(tmp_path / "follows.csv")
    assert made.split.test == str(tmp_path / "test.csv")


def test_models_drop_only_the_files_baseline(study):
    assert study("baseline: popular", models="als, random,").baseline is None
    with pytest.raises(InputError, match='the baseline "asl" is not among'):
        study("", "baseline=asl", models="als,random")


def test_mistakes_name_the_cure(study):
    with pytest.raises(InputError, match=r"--set split\.kind=temporal"):
        study("split: random", pivots=["2021-07-15"])
    with pytest.raises(InputError, match=r'No model is called "asl"\. Did you mean "als"'):
        study("models: [als]", "models.asl.factors=8")
    with pytest.raises(InputError, match="Name an option too"):
        study("models: [als]", "models.als=8")


def test_a_setting_changes_one_model_and_leaves_the_rest(study, tmp_path):
    mine = "{name: python, label: v1.2, path: 'a.py:A', params: {damping: 1, deep: {size: 2}}}"
    changes = "models.als.factors=8", "models.v1.2.params.deep.size=3", "models.v1.2.path=b.py:B"
    als, first, own = study(f"models: [als, {{name: als, label: v1}}, {mine}]", *changes).models
    assert (als.factors, first.factors) == (8, 64)
    assert (own.params, own.path) == ({"damping": 1, "deep": {"size": 3}}, f"{tmp_path}/b.py:B")
    assert study("", "models.ease.max_items=9", models="popular,ease").models[1].max_items == 9


def test_a_setting_changes_one_of_the_default_models(study):
    plan = Plan(cuts=[], repeats=True)
    usual, changed = (
        study("", *one).with_plan(plan).models for one in ([], ["models.als.factors=8"])
    )
    assert [(one.title, one.factors) for one in changed if one not in usual] == [("als", 8)]
    assert [one.title for one in changed] == [one.title for one in usual]
