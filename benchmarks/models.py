"""Fit plus recommend for each model that a peer has, on the same matrix and for the same users.

LOG is a folder with interactions.parquet (scores from 1 to 10). The context is its last week, with
only the likes and only users with a history. Each peer needs the Python of its own environment.
For `ease`, both sides get a log cut to the most liked items, since the peers have no cap.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from reference import last_weeks
from scipy.sparse import save_npz

from recsys.library.logs import log_from_frames
from recsys.models.builtin.als import Als
from recsys.models.builtin.ease import Ease
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.most_liked import MostLiked
from recsys.models.builtin.rp3beta import Rp3Beta
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.splits.context import context_between

MODELS = [MostLiked(period="all"), ItemKnn(), Rp3Beta(prune="columns"), Ease(), Als()]
PEERS = {
    "irspack": ["most_liked", "item_knn", "rp3beta", "ease", "als"],
    "implicit": ["item_knn", "als"],
    "rusket": ["item_knn", "als"],
    "rectools": ["most_liked", "item_knn", "ease", "als"],
}


def last_context(log, most_items=None):
    likes = pd.read_parquet(log / "interactions.parquet").query("rating > 5").drop(columns="rating")
    pivot = pd.Timestamp(last_weeks(log)[-1])
    if most_items:
        counts = likes.item_id[likes.timestamp < pivot].value_counts()
        likes = likes[likes.item_id.isin(counts.index[:most_items])]
    likes = likes[likes.user_id.isin(likes.user_id[likes.timestamp < pivot])]
    end = pivot + pd.Timedelta(days=7)
    return context_between(log_from_frames(likes), "last week", pivot.value, end.value, False)


def ndcg(lists, truth):
    rows = np.repeat(np.arange(len(lists)), lists.shape[1])
    hits = truth[rows, lists.ravel().clip(0)].reshape(lists.shape) * (lists >= 0)
    gains = 1 / np.log2(np.arange(lists.shape[1]) + 2)
    ideal = gains.cumsum()[np.minimum(np.diff(truth.indptr), len(gains)) - 1]
    return (hits @ gains / ideal).mean()


def in_common(ours, theirs):
    """The share of our lists' items that are in the peer's list for the same user."""
    return (ours[:, :, None] == theirs[:, None]).any(axis=2).mean()


def compare(model, context, pythons):
    recommend(model, context, Layouts())
    result = recommend(model, context, Layouts())
    ours, seconds = (
        result.lists.top,
        result.seconds["fit_seconds"] + result.seconds["recommend_seconds"],
    )
    yield model.name, "recsys", seconds, 1, ndcg(ours, context.truth), 1
    with tempfile.TemporaryDirectory() as scratch:
        save_npz(f"{scratch}/likes.npz", context.past.liked.matrix, compressed=False)
        np.save(f"{scratch}/users.npy", context.users)
        for peer, python in pythons.items():
            if model.name in PEERS[peer]:
                script = Path(__file__).parent / "peers/one_model.py"
                line = [python, script, peer, model.model_dump_json(), scratch]
                printed = subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout
                taken, theirs = (
                    json.loads(printed.splitlines()[-1]),
                    np.load(f"{scratch}/lists.npy"),
                )
                quality = ndcg(theirs, context.truth), in_common(ours, theirs)
                yield model.name, peer, taken, taken / seconds, *quality


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--models", default=",".join(model.name for model in MODELS))
    parser.add_argument("--ease-items", type=int, default=Ease().max_items)
    for peer in PEERS:
        parser.add_argument(f"--{peer}", metavar="PYTHON")
    given = parser.parse_args()
    pythons = {peer: python for peer in PEERS if (python := getattr(given, peer))}
    print(f"{'model':11}{'library':9}{'seconds':>9}{'÷ ours':>8}{'ndcg':>9}{'in common':>11}")
    for model in MODELS:
        if model.name in given.models.split(","):
            context = last_context(given.log, given.ease_items if model.name == "ease" else None)
            for row in compare(model, context, pythons):
                print("{:11}{:9}{:9.2f}{:8.1f}{:9.5f}{:11.2%}".format(*row), flush=True)


if __name__ == "__main__":
    main()
