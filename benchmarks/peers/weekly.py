"""The reference job in a peer library: weekly.py irspack|rectools LOG PIVOT...

The peers read only the likes, test only users with a history, and make only the top 25.
"""

import json
import sys
import warnings

import numpy as np
import pandas as pd

TOP, NEIGHBOURS, FACTORS, EPOCHS, THREADS = 25, 100, 64, 10, 2


def with_irspack(train, test, items):
    import irspack
    from scipy.sparse import csr_matrix

    tested = test.user_id.unique()
    users = pd.Index(np.r_[tested, np.setdiff1d(train.user_id.unique(), tested)])
    columns = pd.Index(items.item_id)

    def matrix(rows, height):
        at = users.get_indexer(rows.user_id), columns.get_indexer(rows.item_id)
        return csr_matrix((np.ones(len(rows), np.float32), at), (height, len(columns)))

    likes = matrix(train, len(users))
    judge = irspack.Evaluator(matrix(test, len(tested)), cutoff=TOP, n_threads=THREADS)
    models = {
        "most_liked": irspack.TopPopRecommender(likes),
        "item_knn": irspack.CosineKNNRecommender(
            likes, normalize=True, top_k=NEIGHBOURS, n_threads=THREADS
        ),
        "als": irspack.IALSRecommender(
            likes, FACTORS, alpha0=0.1, reg=1e-3, train_epochs=EPOCHS, n_threads=THREADS
        ),
    }
    for name, model in models.items():
        score = judge.get_score(model.learn())
        yield name, {"hit_ratio": score["hit"], "ndcg": score["ndcg"]}


def with_rectools(train, test, items):
    from implicit.als import AlternatingLeastSquares
    from implicit.nearest_neighbours import CosineRecommender
    from rectools import metrics, models
    from rectools.dataset import Dataset

    train = train.rename(columns={"timestamp": "datetime"}).assign(weight=1.0)
    genres = items.set_index("item_id").genres.str.get_dummies("|")
    wanted = {
        "hit_ratio": metrics.HitRate(TOP),
        "ndcg": metrics.NDCG(TOP, divide_by_achievable=True),
        "diversity": metrics.IntraListDiversity(
            TOP, metrics.PairwiseHammingDistanceCalculator(genres)
        ),
    }
    for name in (
        "Precision",
        "Recall",
        "MAP",
        "MRR",
        "CatalogCoverage",
        "MeanInvUserFreq",
        "Serendipity",
    ):
        wanted[name] = getattr(metrics, name)(TOP)
    als = AlternatingLeastSquares(
        FACTORS, 0.05, 10, iterations=EPOCHS, random_state=1, num_threads=THREADS
    )
    candidates = {
        "most_liked": models.PopularModel(),
        "item_knn": models.ImplicitItemKNNWrapperModel(CosineRecommender(NEIGHBOURS, THREADS)),
        "als": models.ImplicitALSWrapperModel(als),
    }
    data = Dataset.construct(train)
    for name, model in candidates.items():
        lists = model.fit(data).recommend(test.user_id.unique(), data, TOP, filter_viewed=True)
        score = metrics.calc_metrics(wanted, lists, test, train, train.item_id.unique())
        yield name, {key: float(score[key]) for key in ("hit_ratio", "ndcg")}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peer, folder, *pivots = sys.argv[1:]
    log = (
        pd.read_parquet(f"{folder}/interactions.parquet").query("rating > 5").drop(columns="rating")
    )
    catalogue = pd.read_parquet(f"{folder}/items.parquet")
    for pivot in map(pd.Timestamp, pivots):
        before = log[log.timestamp < pivot]
        week = log[log.timestamp.between(pivot, pivot + pd.Timedelta(days=7), inclusive="left")]
        run = {"irspack": with_irspack, "rectools": with_rectools}[peer]
        quality = dict(run(before, week[week.user_id.isin(before.user_id.unique())], catalogue))
    print("\n" + json.dumps(quality))
