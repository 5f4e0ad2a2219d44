"""RecPack's STAN on a sample of the next-item requests: sessions.py LOG PIVOT REQUESTS

It prints its seconds for the fit and for one request. Reading and imports are not counted.
"""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd
from recpack.algorithms.stan import STAN
from recpack.matrix import InteractionMatrix

TOP = 20


def main():
    folder, pivot, count = sys.argv[1:]
    log = pd.read_parquet(f"{folder}/events.parquet").sort_values("timestamp")
    session, item = (pd.factorize(log[name])[0] for name in ("session_id", "item_id"))
    seconds = (log.timestamp - log.timestamp.min()).dt.total_seconds() + 1
    events = pd.DataFrame({"session": session, "item": item, "time": seconds})
    train, test = events[log.timestamp < pivot], events[log.timestamp >= pivot]
    asked = test[test.session.duplicated()].sample(int(count), random_state=0)
    asked["request"] = session.max() + 1 + np.arange(len(asked))
    known = test.merge(asked, on="session", suffixes=("", "_asked")).query("time < time_asked")
    shape = int(asked.request.max()) + 1, int(item.max()) + 1

    def matrix(rows, owner):
        return InteractionMatrix(rows[[owner, "item", "time"]], "item", owner, "time", shape)

    model = STAN(K=500, interaction_decay=1 / 2.5, session_decay=0, distance_from_match_decay=1 / 5)
    start = time.perf_counter()
    model.fit(matrix(train, "session"))
    fitted = time.perf_counter()
    scores = model.predict(matrix(known, "request"))[asked.request.to_numpy()].toarray()
    top = np.argpartition(-scores, TOP)[:, :TOP]
    figures = {
        "fit": fitted - start,
        "request": (time.perf_counter() - fitted) / len(asked),
        "hit_ratio": (top == asked.item.to_numpy()[:, None]).any(axis=1).mean(),
    }
    print("\n" + json.dumps(figures))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
