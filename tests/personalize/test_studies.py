"""Whole runs, through Prefect."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest
import yaml

from recsys.config.yaml_text import read_options
from recsys.errors import InputError, ModelError, RecsysError
from recsys.personalize.aws import TRIES
from recsys.personalize.ledger import LedgerEntry
from recsys.pipeline import progress
from recsys.store import stages
from recsys.store.runs import list_runs
from recsys.store.workspace import DEFAULT, Workspace
from recsys.study import build_study
from tests.conftest import REPOSITORY
from tests.logs import random_log
from tests.personalize.shop import ROLE, order_for, small_context
from tests.personalize.standin import Fault


@pytest.fixture
def study(aws, tmp_path):
    events, items = random_log(events=4500, users=60, items=600)
    events.to_csv(tmp_path / "events.csv", index=False)
    items.to_csv(tmp_path / "items.csv", index=False)
    return {
        "source": {"events": "events.csv", "items": "items.csv"},
        "split": {"pivots": ["2021-08-02"], "window": "4d"},
        "repeats": False,
        "models": ["popular", "personalize"],
        "personalize": {"bucket": aws.bucket, "role_arn": ROLE, "poll_seconds": 0.001},
    }


def allowed(study, count):
    return study | {"personalize": study["personalize"] | {"max_trainings": count}}


def values(run, model, layout="top"):
    rows = run.frame("metrics").query("context == 'all' and segment == 'all'")
    return rows[(rows.model == model) & (rows.layout == layout)].set_index("metric").value


def stage(run, name, model):
    stages = run.manifest()["stages"]
    return next(one for one in stages if (one["name"], one["model"]) == (name, model))


def test_the_three_experiments_reach_a_report(aws, study, run_study, shared):
    shipped = read_options(REPOSITORY / "data" / "personalize.yaml")
    for model in shipped["models"][1:]:
        model |= {"windows": 1, "trees": 10} if model["name"] == "ranker" else {}
    local = {"source": str(shared / "data" / "ml-100k")}
    run = run_study(**shipped | local | {"personalize": allowed(study, 3)["personalize"]})

    assert (aws.created["SolutionVersion"], aws.created["Dataset"], aws.left()) == (3, 8, [])
    page = run.report.read_text()
    for features in ("metadata", "pca", "none"):
        for label in (f"personalize_{features}", f"ranker_{features}"):
            assert label in page
            assert values(run, label)[["ndcg@5", "diversity", "novelty", "serendipity"]].min() > 0
            assert values(run, label, "per_category")["hit_ratio"] > 0
    assert values(run, "personalize_pca")["fit_seconds"] == 2100
    own = pd.read_parquet(stage(run, "personalize", "personalize_pca")["path"])
    assert own.set_index("metric").value.to_dict() == {"coverage": 0.25, "precision_at_5": 0.125}
    assert not own.from_aws.any()
    assert "These numbers came from 127.0.0.1, which is not Amazon Personalize" in page
    assert "test users have no training event, so the service is not told" in page
    assert len(run.frame("service_metrics")) == 3 * 2


def test_consent_is_needed_once_and_outlives_the_stages(aws, study, run_study, tmp_path):
    ranking = {"recipe": "aws-personalized-ranking", "candidates": "popular", "label": "reranked"}
    study["models"].append({"name": "personalize", **ranking})
    with pytest.raises(InputError, match=r"needs 2 trainings.*max_trainings is 1"):
        run_study(**allowed(study, 1))
    assert not aws.calls and aws.left() == []

    throttled = iter(range(2 * TRIES))

    def outlast_the_quick_tries(operation):
        if operation == "CreateBatchInferenceJob" and next(throttled, None) is not None:
            raise Fault("Throttling")

    aws.before = outlast_the_quick_tries
    first = run_study(**allowed(study, 2))
    assert aws.created["SolutionVersion"] == aws.created["BatchInferenceJob"] == 2
    lists = pd.read_parquet(stage(first, "recommend", "personalize")["path"])
    calls = aws.calls.total()
    shutil.rmtree(tmp_path / "workspace" / "stages")
    wider = {"split": study["split"] | {"window": "8d"}, "layouts": {"top": 40}}
    run_study(**study | wider | {"models": ["personalize"]})

    assert aws.calls.total() == calls
    context = small_context()
    row, user = context.users[0], context.user_ids[0]
    history = set(context.past.items.item_id.iloc[context.past.hidden[[row]].indices])
    model = next(one[0] for one in aws.data.values() if isinstance(one, tuple))
    assert history & set(model.order(user)[:25])
    top = lists[(lists.user_id == user) & (lists.layout == "top")].item_id
    assert list(top) == [item for item in model.order(user) if item not in history][:25]
    assert values(first, "reranked")["ndcg"] != values(first, "popular")["ndcg"]


def test_a_run_that_is_refused_still_warns_of_what_a_crash_left(
    aws, shop, study, run_study, monkeypatch
):
    said = []
    monkeypatch.setattr(progress, "say", lambda *notes, tone="plain": said.extend(notes))
    place = {"region": "eu-west-1", "bucket": aws.bucket, "prefix": "recsys"}
    with pytest.raises(InputError, match="--yes"):
        run_study(**study)
    assert not any("may still bill" in note for note in said)
    (export,) = (shop.ledger.workspace / "stages" / "export").glob("*")
    shop.ledger.write(LedgerEntry(key=stages.find(export).facts["key"], **place))
    with pytest.raises(InputError, match="--yes"):
        run_study(**study)
    assert f"may still bill. `{shop.ledger.cleanup_command}`" in said[-1]


def test_a_failed_import_fails_that_model_alone_and_pays_no_more(aws, study, run_study, tmp_path):
    aws.fails = lambda resource: resource["kind"] == "DatasetImportJob" and "Row 7 is wrong"
    study["split"]["pivots"].append("2021-08-06")
    study["personalize"]["group_quota"] = 1
    with pytest.raises(ModelError, match="left out of the results: personalize"):
        run_study(**allowed(study, 2))

    (run,) = list_runs(Workspace(tmp_path / "workspace"))
    assert set(run.frame("metrics").model) == {"popular"}
    assert "Row 7 is wrong" in stage(run, "recommend", "personalize")["notes"][0]
    assert (aws.created["DatasetGroup"], aws.left()) == (1, [])


def test_an_existing_campaign_and_its_batch_output_score_alike(
    aws, shop, study, run_study, tmp_path
):
    def keep_everything(name, work):
        return None if name == "delete" else work()

    shop.buy(order_for(spare=None), run_step=keep_everything)
    version = {"solutionVersionArn": aws.of_kind("SolutionVersion")[0]["arn"]}
    arn = aws.handle("CreateCampaign", {"name": "live", **version})["campaignArn"]
    aws.resources[arn]["status"] = "ACTIVE"
    (tmp_path / "output").mkdir()
    for key in (key for key in aws.left() if "/output/" in key):
        aws.s3.download_file(aws.bucket, key, tmp_path / "output" / Path(key).name)
    before, outside = aws.left(), {"name": "personalize", "trained_until": "2021-08-02"}
    study["models"] = [
        outside | {"campaign_arn": arn, "label": "campaign"},
        outside | {"batch_output": "output", "label": "file"},
    ]
    run = run_study(out="other", **study)

    from_file, from_campaign = values(run, "file"), values(run, "campaign")
    assert from_file["ndcg"] == from_campaign["ndcg"] > 0
    assert "fit_seconds" not in from_campaign and "recommend_seconds" not in from_file
    assert aws.left() == before
    with pytest.raises(InputError, match="was trained until 2021-08-02"):
        run_study(out="other", **study | {"split": {"pivots": ["2021-08-01"], "window": "4d"}})


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_deletes_everything(aws, study, run_study, prefect_server, tmp_path, sent):
    with pytest.raises(InputError, match="--yes"):
        run_study(out=DEFAULT, **study)
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    training, aws.stuck = threading.Event(), {"SolutionVersion"}
    aws.after = lambda operation: operation == "DescribeSolutionVersion" and training.set()
    with subprocess.Popen(
        [Path(sys.executable).with_name("recsys"), "evaluate", "study.yaml", "--yes"],
        cwd=tmp_path,
        env=os.environ | {"PREFECT_API_URL": prefect_server},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        started = training.wait(180)
        process.send_signal(sent)
        said = process.communicate(timeout=180)[0]

    assert started and process.returncode != 0, said
    assert "train, then a batch job" in said and "Traceback" not in said
    assert (aws.calls["StopSolutionVersionCreation"], aws.left()) == (1, [])


def test_a_night_that_passes_its_limit_deletes_everything(
    aws, study, prefect_server, tmp_path, monkeypatch
):
    from flows.nightly import nightly

    (tmp_path / "study.yaml").write_text(json.dumps(allowed(study, 1)))
    aws.stuck = {"SolutionVersion"}
    monkeypatch.setattr(
        "recsys.processes.supervisor.monotonic", lambda: 1e6 * aws.calls["DescribeSolutionVersion"]
    )
    with pytest.raises(RecsysError, match="time limit"):
        nightly(str(tmp_path / "study.yaml"), str(tmp_path / "out"))
    assert (aws.calls["StopSolutionVersionCreation"], aws.left()) == (1, [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_output": "job.out"}, "needs trained_until"),
        ({"campaign_arn": "arn:aws:personalize:eu-west-1:1:campaign/a"}, "needs trained_until"),
        ({"recipe": "aws-personalized-ranking"}, "set candidates"),
        ({"candidates": "popular"}, "goes with a ranking recipe"),
        ({"tune": {"trials": 2}}, "each trial would be billed"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        build_study({"source": ".", "models": [{"name": "personalize", **options}]}, Path(), "it")


def test_the_manuals_examples_are_valid_studies():
    page = (REPOSITORY / "docs/how-to/personalize.md").read_text()
    examples = [yaml.safe_load(one) for one in re.findall("```yaml\n(.*?)```", page, re.DOTALL)]
    studies = [build_study({"source": "."} | one, Path(), "docs") for one in examples]
    assert [study.models[-1].name for study in studies] == ["personalize"] * 3
