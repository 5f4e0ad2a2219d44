"""The flow's last stage writes the advised model's lists, and only after a run that passed."""

import pandas as pd
import pytest

from recsys.errors import GateError, InputError, ModelError
from recsys.pipeline.stage import Job
from recsys.pipeline.stages.export import read_for_export
from recsys.store.runs import Run
from recsys.study import Study, build_study
from tests.logs import visits_log

STUDY = {
    "source": "log.csv",
    "split": {"window": "7d", "contexts": 1},
    "models": ["popular", "most_liked"],
    "layouts": {"top": 3},
    "archetypes": {"count": 0},
    "export": {"path": "out/lists.parquet"},
}
LATE = """
import pandas

class FailsOnTheWholeLog:
    def fit(self, data):
        self.counts = data.events.item_id.value_counts()
        assert data.pivot < pandas.Timestamp("{last}", tz="UTC")

    def score(self, user_ids):
        return self.counts
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    visits_log()[0].to_csv(folder / "log.csv", index=False)
    return folder


@pytest.fixture
def file(folder):
    """An earlier night's export is in place."""
    (folder / "out").mkdir(exist_ok=True)
    (folder / "out/lists.parquet").write_text("earlier")
    return folder / "out/lists.parquet"


@pytest.fixture
def evaluate(prefect_server, folder):
    from flows.evaluate import evaluate

    def run(changes, **flags):
        study = build_study(STUDY | changes, folder, "study")
        return evaluate(study, str(folder / "workspace"), **{"export": True} | flags)

    return run


def test_the_advised_model_is_shipped_and_skipped_gates_are_named(evaluate, file):
    run = evaluate({"gates": {"no_drop": True}})
    lists, manifest = pd.read_parquet(file), run.manifest()
    assert manifest["headline"]["outcome"] == "tie"
    assert set(lists.model) == {manifest["headline"]["meanwhile"]} and set(lists.run) == {run.id}
    assert len(lists) == 120 * 3
    assert "skipped, wholly or in part: no_drop." in manifest["export"][-1]


def test_a_product_page_ships_the_named_model_within_the_pool(evaluate, file):
    pool = [f"i{number}" for number in range(30)]
    models = [*STUDY["models"], {"name": "blend", "of": {"popular": 1, "most_liked": 1}}]
    changes = {"surface": "similar_items", "models": models, "pool": {"items": pool}}
    evaluate(changes | {"export": STUDY["export"] | {"model": "blend"}})
    lists = pd.read_parquet(file)
    assert set(lists.model) == {"blend"} and lists.given_item_id.nunique() == 90
    assert set(lists.item_id) <= set(pool)


@pytest.mark.parametrize("flags", [{"export": False}, {"trial": True}])
def test_a_plain_run_and_a_trial_ship_nothing(evaluate, file, flags):
    evaluate({}, **flags)
    assert file.read_text() == "earlier"


@pytest.mark.parametrize(
    ("changes", "kind", "message", "recorded"),
    [
        ({"gates": {"max_age": "2d"}}, GateError, "A gate failed", "because a gate failed"),
        (
            {"models": ["popular", {"name": "python", "path": "gone.py:Gone"}]},
            ModelError,
            "left out",
            "because a model failed",
        ),
    ],
)
def test_a_failed_run_leaves_the_last_export(evaluate, file, changes, kind, message, recorded):
    with pytest.raises(kind, match=message) as failure:
        evaluate(changes)
    assert file.read_text() == "earlier"
    assert recorded in Run(failure.value.run).manifest()["export"][0]


def test_an_export_that_fails_keeps_the_run_and_the_last_export(evaluate, file, folder):
    (folder / "late.py").write_text(LATE.format(last=visits_log()[0].timestamp.max()))
    late = {"name": "python", "label": "late", "path": "late.py:FailsOnTheWholeLog"}
    with pytest.raises(ModelError, match=r'^export: .*"late"') as failure:
        evaluate({"models": ["popular", late], "export": STUDY["export"] | {"model": "late"}})
    run = Run(failure.value.run)
    assert "The export failed" in run.manifest()["export"][0] and run.report.exists()
    assert [*file.parent.iterdir()] == [file] and file.read_text() == "earlier"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        *(
            ({"surface": surface}, "cannot be made in advance")
            for surface in ("next_item", "basket", "slate")
        ),
        ({"source": {"events": "log.csv", "columns": {"user_id": "none"}}}, "visits and no users"),
        ({"export": "log.csv"}, "would replace a file that the study reads"),
        ({"export": "log.csv/lists.csv"}, "cannot be written"),
        ({"export": "nowhere://lists.csv"}, "could not be written"),
        ({"export": "https://127.0.0.1/lists.csv"}, "can only be read"),
        (
            {
                "models": [{"name": "lists", "path": "theirs.csv"}],
                "export": {"path": "lists.csv", "model": "lists"},
            },
            "trained elsewhere",
        ),
    ],
)
def test_an_export_that_cannot_work_is_refused_before_the_run(folder, changes, message):
    study = build_study(STUDY | changes, folder, "study")
    with pytest.raises(InputError, match=f"^export: .*{message}"):
        read_for_export(Job(), study, study.export, is_night=False)
    read_for_export(night := Job(), study, study.export, is_night=True)
    assert message in night.notes[-1]


def test_the_flow_refuses_it_with_no_run(evaluate):
    with pytest.raises(InputError, match="cannot be made in advance") as failure:
        evaluate({"surface": "basket"})
    assert failure.value.run is None


def test_the_flag_needs_a_place(evaluate):
    with pytest.raises(InputError, match="export needs a place"):
        evaluate({"export": None})


def test_only_a_model_of_the_study_can_be_shipped():
    with pytest.raises(ValueError, match=r'export\.model "als" is not among the models'):
        Study(**STUDY | {"export": {"path": "lists.csv", "model": "als"}})
