import pandas as pd

from recsys.history.protocol import comparable_runs, metrics_of, protocol, protocol_changes
from recsys.ingest.source import Source, origin
from recsys.store.runs import publish
from recsys.store.workspace import Workspace


def run_id(number):
    return f"2021070{number}T030000.000000Z-abcd"


def manifest(number, neighbours=10, **changes):
    study = {
        "source": {"events": "log.csv"},
        "like_above": 5,
        "split": {"kind": "temporal", "window": "7d", "contexts": number},
        "models": [{"name": "popular"}, {"name": "item_knn", "neighbours": neighbours}],
        "title": f"Night {number}",
    }
    log = {"name": "shop", "reading": "as it is"}
    return {"id": run_id(number), "log": log, "study": study | changes, "stages": []}


def night(workspace, number, **changes):
    metrics = pd.DataFrame({"model": ["popular", "item_knn"] * 2, "metric": list("aabb")}).assign(
        context="all", layout="top", segment="all", value=number / 10, low=0.0, high=1.0, users=9
    )
    return publish(workspace, manifest(number, **changes), {"metrics": metrics}, "")


def test_the_protocol_ignores_which_contexts_were_chosen_but_not_their_length():
    assert protocol(manifest(1)) == protocol(manifest(2, neighbours=5))
    assert protocol(manifest(1)) != protocol(manifest(1, like_above=6))
    assert protocol(manifest(1)) != protocol(
        manifest(1, split={"kind": "temporal", "window": "1d"})
    )


def test_the_protocol_ignores_what_leaves_the_top_list_alone():
    other = manifest(1, segments={"most_values": 3}, layouts={"per_category": 2, "top": 10})
    assert protocol_changes(manifest(1), other) == ["layouts.top"]


def test_a_baskets_value_recall_is_not_compared_with_what_that_name_meant_before():
    def changes(**options):
        old = manifest(1, source={"events": "log.csv", "value": "price"}, **options)
        return protocol_changes(old, old | {"value_share": True})

    assert changes(surface="basket", metric="value_recall@5") == ["the definition of value_recall"]
    assert changes(surface="basket", metric="value") == changes(metric="value_recall") == []


def test_only_earlier_comparable_runs_are_read(tmp_path):
    workspace = Workspace.create(tmp_path)
    night(workspace, 1, neighbours=5)
    night(workspace, 2, like_above=3)
    night(workspace, 3).file("metrics").write_bytes(b"damaged")
    night(workspace, 4)
    night(workspace, 6)
    runs = (run for run, _ in comparable_runs(workspace, manifest(5)))
    found = metrics_of(runs, metric="b", model="item_knn")
    assert found[["run", "value"]].to_numpy().tolist() == [[run_id(1), 0.1], [run_id(4), 0.4]]
    assert not [*comparable_runs(workspace, manifest(1))]


def place_of(**source):
    return origin(Source(**source))


def test_a_urls_query_tells_places_apart_and_its_signature_does_not():
    shop = place_of(events="https://h/export?shop=1")
    assert shop != place_of(events="https://h/export?shop=2")
    for signature in ("token=a", "X-Amz-Date=2&X-Amz-Signature=b", "sv=1&se=2&sig=c", "api_key=d"):
        assert shop == place_of(events=f"https://ada:new@h/export?{signature}&shop=1")


def test_a_querys_database_tells_places_apart_and_its_password_does_not(monkeypatch):
    def at(url):
        monkeypatch.setenv("RECSYS_DATABASE_URL", url)
        return place_of(query="select * from events")

    assert at("postgresql://u:a@h/live") == at("postgresql://u:b@h/live")
    assert at("postgresql://u:a@h/live") != at("postgresql://u:a@h/staging")
