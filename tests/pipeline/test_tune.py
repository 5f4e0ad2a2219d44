import re

import pytest
import yaml

from recsys.errors import ModelError
from recsys.store.runs import Run
from recsys.study import Study
from tests.conftest import REPOSITORY
from tests.logs import day, random_log

EVENTS, _ = random_log()


@pytest.fixture
def night(run_study, tmp_path):
    """Run a study with one tuned model at one day's number, and give the manifest."""

    def run(pivot=30, trials=2, events=EVENTS, **options):
        events.to_csv(tmp_path / "events.csv", index=False)
        model = {"name": "rp3beta", "neighbours": 300, "tune": {"trials": trials}}
        split = {"window": "3d", "pivots": [str(day(pivot).date())]}
        study = {"source": "events.csv", "repeats": False, "split": split, "models": [model]}
        return run_study(**study | options).manifest()

    return run


def stages(manifest, name, key="status"):
    return [stage[key] for stage in manifest["stages"] if stage["name"] == name]


def choices(manifest):
    return [note for note in manifest["notes"] if " is tuned " in note]


def test_trials_are_cached_and_later_nights_keep_the_choice_until_asked(night):
    first = night()
    assert stages(first, "trial") == ["computed"] * 2
    longer = night(trials=4)
    assert stages(longer, "trial") == ["cached"] * 2 + ["computed"] * 2
    (model,) = longer["study"]["models"]
    assert model["tune"] is None and model["neighbours"] == 300
    assert f"beta {model['beta']}, the best" in choices(longer)[0]

    later = night(33, trials=4)
    assert stages(later, "trial") == [] and later["study"]["models"] == [model]
    assert choices(later) == choices(longer)
    assert "2021-07-25, 2021-07-28, 2021-07-31," in choices(night(33, 4, retune=True))[0]
    assert "2021-07-16, 2021-07-19, 2021-07-22," in choices(night(24))[0]


def test_editing_events_after_the_first_pivot_changes_no_choice(night):
    edited = EVENTS.assign(item_id=EVENTS.item_id.where(EVENTS.timestamp < day(30), "i70"))
    assert choices(night(events=edited, out="other")) == choices(night()) != []


def test_each_fold_has_its_own_search_and_is_evaluated_with_its_values(night):
    split = {"kind": "random", "folds": 2}
    manifest = night(split=split, trials=4, metric="self_information")
    assert stages(manifest, "tune", "context") == ["fold-1", "fold-2"]
    note = choices(manifest)[1]
    values = re.search(r"half_life (?P<half_life>\w+), beta (?P<beta>[\d.]+),", note).groupdict()
    assert values != {"half_life": "none", "beta": "0.3"}
    given = {name: value for name, value in values.items() if value != "none"}
    plain = night(split=split, models=[{"name": "rp3beta", "neighbours": 300, **given}])
    assert stages(plain, "recommend")[1] == "cached"


def test_a_model_whose_tuning_fails_fails_alone(night, tmp_path):
    models = ["popular", {"name": "rp3beta", "tune": {"trials": 1}}]
    with pytest.raises(ModelError, match="left out of the results: rp3beta"):
        night(pivot=8, models=models, split={"window": "14d", "pivots": ["2021-07-09"]})
    run = Run(next((tmp_path / "workspace/runs").iterdir()))
    assert stages(run.manifest(), "tune") == ["failed"]
    assert set(run.frame("metrics").model) == {"popular"}


def test_the_manuals_examples_are_valid_studies():
    for page in ("how-to/tuning", "concepts/ranker"):
        text = (REPOSITORY / f"docs/{page}.md").read_text()
        example = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)[0]
        assert len(Study.model_validate(yaml.safe_load(example)).models) > 1
