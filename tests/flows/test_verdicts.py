"""Verdicts and gates through the flow, with the studies that the docs show."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import pytest
import yaml

from recsys.errors import GateError
from recsys.store.runs import list_runs
from recsys.store.workspace import Workspace
from recsys.study import build_study
from tests.statistics.studies import GENRES, three_tastes

DOCS = Path(__file__).parents[2] / "docs/concepts"


@pytest.fixture
def webhook(prefect_server):
    """The messages that the block `custom-webhook/team` delivers, on loopback."""
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, message = f"http://127.0.0.1:{server.server_port}", {"text": "{{subject}}: {{body}}"}
        block = CustomWebhookNotificationBlock(name="team", url=url, json_data=message)
        block.save("team", overwrite=True)
        yield received
        server.shutdown()


def test_a_night_with_verdicts_archetypes_personas_and_a_failed_gate(run_study, tmp_path, webhook):
    events, items = three_tastes()
    events.to_csv(tmp_path / "events.csv", index=False)
    items.to_csv(tmp_path / "items.csv", index=False)
    study = {
        "source": {"events": "events.csv", "items": "items.csv"},
        "like_above": 5,
        "split": {"pivots": ["2021-07-15", "2021-07-17", "2021-07-19"], "window": "2d"},
        "layouts": {"top": 10},
        "models": ["popular", "item_knn"],
        "gates": {"not_worse": "segments", "no_drop": True, "notify": "custom-webhook/team"},
    }
    passed = run_study(**study)
    overall = passed.frame("comparisons").query("metric == 'ndcg' and segment == 'all'")
    assert list(overall.verdict[overall.layout == "top"]) == ["better"]
    assert list(passed.frame("gates").status) == ["passed", "skipped"] and not webhook
    pages = passed.frame("archetype_pages").query("model == 'item_knn' and layout == 'top'")
    assert set(pages.archetype) == {f"Fans of {genre}" for genre in GENRES}
    assert (pages.archetype == "Fans of " + pages.item_id.str.split().str[0]).all()
    assert 0 < pages.hit.sum() < len(pages)
    assert set(passed.frame("archetype_metrics").users) == {3 * 30}
    for table in passed.folder.glob("*.parquet"):
        assert " person " not in pd.read_parquet(table).to_csv()

    study["personas"] = [{"name": "Sleuth", "likes": ["Crime 0", "Crime 1"]}]
    study["gates"] |= {"max_age": "2d"}
    with pytest.raises(GateError, match=r"The last event is .* days old, and the limit is 2d"):
        run_study(**study)
    failed = list_runs(Workspace.create(tmp_path / "workspace"))[-1]
    assert failed.id > passed.id and "the limit is 2d" in failed.report.read_text()
    (message,) = webhook
    assert message["text"].startswith("recsys: a gate failed: The last event is")
    pd.testing.assert_frame_equal(failed.frame("metrics"), passed.frame("metrics"))
    top = failed.frame("persona_pages").query("model == 'item_knn' and layout == 'top'")
    assert len(top) == 10 and top.item_id.str.startswith("Crime").all()


@pytest.mark.parametrize("page", ["verdicts.md", "gates.md"])
def test_the_docs_show_valid_studies(page, tmp_path):
    examples = re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert examples
    for options in map(yaml.safe_load, examples):
        study = build_study({"source": {"events": "events.csv"}, **options}, tmp_path, page)
        assert study.model_fields_set >= {*options}


def test_a_run_whose_only_model_fails_has_a_report_and_fails_its_gates(run_study, tmp_path):
    three_tastes()[0].to_csv(tmp_path / "events.csv", index=False)
    (tmp_path / "mine.py").write_text("class Mine: ...\n")
    with pytest.raises(GateError, match="mine has no value for ndcg"):
        run_study(
            source={"events": "events.csv"},
            like_above=5,
            split="random",
            models=[{"name": "python", "path": "mine.py:Mine", "label": "mine"}],
            gates={"floors": [{"at_least": 0}]},
        )
    (run,) = list_runs(Workspace.create(tmp_path / "workspace"))
    assert run.frame("metrics").empty and "There is no verdict" in run.report.read_text()
