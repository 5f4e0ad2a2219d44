import pandas as pd

from recsys.store.history import earlier_metrics, protocol
from recsys.store.runs import publish
from recsys.store.workspace import Workspace


def manifest(number, neighbours=10, **changes):
    study = {
        "source": {"events": "log.csv"},
        "like_above": 5,
        "split": {"kind": "temporal", "window": "7d", "contexts": number},
        "models": [{"name": "popular"}, {"name": "item_knn", "neighbours": neighbours}],
        "title": f"Night {number}",
    }
    return {"id": f"2021070{number}", "study": study | changes, "stages": []}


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


def test_only_earlier_comparable_runs_and_unchanged_models_are_read(tmp_path):
    workspace = Workspace.create(tmp_path)
    night(workspace, 1, neighbours=5)
    night(workspace, 2, like_above=3)
    night(workspace, 3).file("metrics").write_bytes(b"damaged")
    night(workspace, 4)
    night(workspace, 6)
    found = earlier_metrics(workspace, manifest(5), metric="a")
    assert found[["run", "model", "value"]].to_numpy().tolist() == [
        ["20210701", "popular", 0.1],
        ["20210704", "popular", 0.4],
        ["20210704", "item_knn", 0.4],
    ]
    assert set(earlier_metrics(workspace, manifest(5), runs=1).run) == {"20210704"}
    assert earlier_metrics(workspace, manifest(1)).empty
