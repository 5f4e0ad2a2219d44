import pytest

from flows.commands.flags import study_from
from recsys.errors import InputError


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
    with pytest.raises(InputError, match="Set the whole of it, as in"):
        study("models: [als]", "models.als.factors=8")
