"""RecTools' side of ../score.py. A metric has our name if it is defined as ours is."""

import json
import sys
from pathlib import Path

import pandas as pd
from rectools import metrics

folder, k = Path(sys.argv[1]), int(sys.argv[2])
lists, truth, train, items = (
    pd.read_parquet(folder / f"{name}.parquet") for name in ("lists", "truth", "train", "items")
)
distance = metrics.PairwiseHammingDistanceCalculator(
    items.set_index("item_id").genres.str.get_dummies()
)
wanted = {
    "ndcg": metrics.NDCG(k, divide_by_achievable=True),
    "hit_ratio": metrics.HitRate(k),
    "precision": metrics.Precision(k),
    "recall": metrics.Recall(k),
    "mrr": metrics.MRR(k),
    "map_trec": metrics.MAP(k),
    "self_information": metrics.MeanInvUserFreq(k),
    "pairwise_distance": metrics.IntraListDiversity(k, distance),
    "their_coverage": metrics.CatalogCoverage(k),
    "their_serendipity": metrics.Serendipity(k),
}
values = metrics.calc_metrics(wanted, lists, truth, train, train.item_id.unique())
print(json.dumps({name: float(value) for name, value in values.items()}))
