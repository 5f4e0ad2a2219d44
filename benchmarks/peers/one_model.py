"""One model in a peer library: one_model.py PEER OPTIONS FOLDER

It reads likes.npz and users.npy, writes lists.npy, and prints the seconds of fit plus recommend.
Imports and the conversion to the library's own data types are not timed.
"""

import json
import os
import sys
import time
import warnings

import numpy as np
from scipy.sparse import csr_matrix, load_npz
from threadpoolctl import threadpool_limits

TOP, BLOCK, THREADS = 25, 128, len(os.sched_getaffinity(0))


def with_irspack(model, likes, users):
    import irspack
    from irspack.utils._util_cpp import retrieve_recommend_from_score_f32 as top_of

    threads = {"n_threads": THREADS}
    make = {
        "most_liked": lambda: irspack.TopPopRecommender(likes),
        "item_knn": lambda: irspack.CosineKNNRecommender(
            likes, normalize=True, top_k=model["neighbours"], **threads
        ),
        "rp3beta": lambda: irspack.RP3betaRecommender(
            likes, beta=model["beta"], top_k=model["neighbours"], **threads
        ),
        "ease": lambda: irspack.DenseSLIMRecommender(likes, reg=model["regularisation"]),
        "als": lambda: irspack.IALSRecommender(
            likes,
            model["factors"],
            alpha0=model["unobserved_weight"],
            reg=model["regularisation"],
            train_epochs=model["epochs"],
            **threads,
        ),
    }[model["name"]]

    def run():
        fitted, lists = make().learn(), []
        for start in range(0, len(users), BLOCK):
            scores = fitted.get_score_remove_seen(users[start : start + BLOCK])
            lists += top_of(np.ascontiguousarray(scores, np.float32), [], TOP, THREADS)
        return [[item for item, _ in pairs] for pairs in lists]

    return run


def confidence_and_penalty(model, likes):
    """Our ALS options in the form of Hu et al. (2008), which has one penalty for every vector.

    Scaling one side up and the other down changes no score, so the geometric mean of our two
    penalties serves for both.
    """
    confidence = 1 / model["unobserved_weight"]
    users, items = (np.count_nonzero(likes.getnnz(axis)) for axis in (1, 0))
    sides = (items + confidence * likes.nnz / users) * (users + confidence * likes.nnz / items)
    return confidence, model["regularisation"] * sides**0.5


def implicit_model(model, likes):
    from implicit.als import AlternatingLeastSquares
    from implicit.nearest_neighbours import CosineRecommender

    if model["name"] == "item_knn":
        # It counts an item among its own neighbours.
        return CosineRecommender(model["neighbours"] + 1, THREADS)
    confidence, penalty = confidence_and_penalty(model, likes)
    return AlternatingLeastSquares(
        model["factors"],
        penalty,
        confidence,
        iterations=model["epochs"],
        random_state=1,
        num_threads=THREADS,
    )


def with_implicit(model, likes, users):
    fitted = implicit_model(model, likes)

    def run():
        fitted.fit(likes, show_progress=False)
        return fitted.recommend(users, likes[users], N=TOP)[0]

    return run


def with_rusket(model, likes, users):
    import rusket

    def als():
        confidence, penalty = confidence_and_penalty(model, likes)
        options = model["factors"], penalty, confidence, model["epochs"]
        fitted, seen = rusket.ALS(*options, cg_iters=3, use_cuda=False).fit(likes), likes[users]
        # Its public batch call would list for every user, and not only for the tested ones.
        user, item, _ = rusket._rusket.als_recommend_all(
            fitted.user_factors[users],
            fitted.item_factors,
            TOP,
            seen.indptr.astype(np.int64),
            seen.indices,
            0.0,
            np.zeros(len(users), np.float32),
            np.zeros(likes.shape[1], np.float32),
        )
        return item[np.argsort(user, kind="stable")].reshape(len(users), TOP)

    def item_knn():
        # Its own "cosine" normalises the users. Counts of unit columns give the items' cosine.
        unit = likes.copy()
        unit.data /= np.sqrt(likes.getnnz(0))[likes.indices]
        fitted = rusket.ItemKNN("count", model["neighbours"], use_cuda=False).fit(unit)
        fitted._fit_data = likes.data
        return [fitted.recommend_items(user, TOP)[0] for user in users.tolist()]

    return {"als": als, "item_knn": item_knn}[model["name"]]


def with_rectools(model, likes, users):
    import pandas as pd
    from rectools import models
    from rectools.dataset import Dataset

    user, item = likes.nonzero()
    events = {"user_id": user, "item_id": item, "weight": 1.0, "datetime": pd.Timestamp(0)}
    data = Dataset.construct(pd.DataFrame(events))
    fitted = {
        "most_liked": lambda: models.PopularModel(popularity="n_interactions"),
        "item_knn": lambda: models.ImplicitItemKNNWrapperModel(implicit_model(model, likes)),
        "ease": lambda: models.EASEModel(model["regularisation"], recommend_n_threads=THREADS),
        "als": lambda: models.ImplicitALSWrapperModel(implicit_model(model, likes)),
    }[model["name"]]()

    def run():
        shown = fitted.fit(data).recommend(users, data, TOP, filter_viewed=True)
        lists = np.full((len(users), TOP), -1)
        lists[np.searchsorted(users, shown.user_id), shown["rank"] - 1] = shown.item_id
        return lists

    return run


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peer, options, folder = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
    prepare = globals()[f"with_{peer}"]
    matrix = csr_matrix(load_npz(f"{folder}/likes.npz"))
    job = prepare(options, matrix, np.load(f"{folder}/users.npy"))
    # These libraries ask for one BLAS thread beside their own threads; `ease` is all BLAS.
    with threadpool_limits(THREADS if options["name"] == "ease" else 1, "blas"):
        begun = time.perf_counter()
        given = job()
        seconds = time.perf_counter() - begun
    np.save(f"{folder}/lists.npy", [[*one, *[-1] * (TOP - len(one))] for one in given])
    print(f"\n{seconds}")
